---
# The program is the firewall's own: nft, iptables or firewall-cmd.
- name: Add the rules that are missing now, then delete those of ours that are no longer wanted
  ansible.builtin.command:
    argv: "{{ item }}"
    removes: /
  loop: "{{ ansible_facts.__rdmakit_plan.network.firewall.commands }}"

- name: Enable the unit
  ansible.builtin.command:
    argv: [systemctl, enable, rdmakit-firewall.service]
    removes: /
  when: ansible_facts.__rdmakit_plan.network.firewall.at_boot | length > 0 and not ansible_facts.__rdmakit_plan.network.firewall_is_enabled

- name: Disable the unit, whose file is gone
  ansible.builtin.file:
    path: /etc/systemd/system/multi-user.target.wants/rdmakit-firewall.service
    state: absent
  when: ansible_facts.__rdmakit_plan.network.firewall.at_boot | length == 0

- name: Have systemd read the change, or the old rules would come back with the firewall
  ansible.builtin.systemd_service:
    daemon_reload: true
  when:
    - >-
      ansible_facts.__rdmakit_plan.network.firewall.at_boot | length == 0
      or ansible_facts.__rdmakit_plan.network.firewall.commands | length > 0
      or '/etc/systemd/system/rdmakit-firewall.service' in __rdmakit_network_files.paths
    - not __rdmakit_values.image_kernel
