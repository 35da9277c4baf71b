---
- name: Run the subnet manager
  ansible.builtin.import_tasks: run.yml
  when: __rdmakit_values.manages_subnet

- name: Stop our subnet manager on a host that has left the group
  when: not __rdmakit_values.manages_subnet and __rdmakit_plan.subnet_manager.ours_is_here
  block:
    - name: Stop opensm
      ansible.builtin.systemd_service:
        name: rdmakit-opensm.service
        state: stopped
        enabled: false

    # The drop-in stays, since the package's own unit would start at the next boot.
    - name: Remove its configuration
      rdmakit.stack.files:
        owned: "{{ __rdmakit_plan.subnet_manager.owned }}"
