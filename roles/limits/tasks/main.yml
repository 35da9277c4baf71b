---
- name: Read the variables
  ansible.builtin.import_role:
    name: rdmakit.stack.preflight
    tasks_from: begin.yml

- name: Set the memlock limit for logins and for each named unit, and access to the devices at boot
  rdmakit.stack.files:
    content: "{{ __rdmakit_rules | combine(__rdmakit_logins, __rdmakit_drop_ins) }}"
    owned:
      - /etc/systemd/system/*.d/zzzz-rdmakit-memlock.conf
  vars:
    __rdmakit_rules:
      /etc/udev/rules.d/90-rdmakit-access.rules: "{{ lookup('ansible.builtin.template', 'access.rules.j2') }}"
    __rdmakit_logins: "{{ {ansible_facts.__rdmakit_plan.limits.limits_file: lookup('ansible.builtin.template', 'limits.conf.j2')} }}"
    __rdmakit_drop_ins: "{{ dict(ansible_facts.__rdmakit_plan.limits.drop_ins | product([lookup('ansible.builtin.template', 'memlock.conf.j2')])) }}"
  register: __rdmakit_limit_files

# Not a handler: the verification needs it, and a run that was cut short must make up for it.
- name: Have systemd read the drop-ins
  ansible.builtin.systemd_service:
    daemon_reload: true
  when:
    - __rdmakit_limit_files.paths | select('match', '/etc/systemd/') | list | length > 0 or ansible_facts.__rdmakit_plan.limits.reload
    - not __rdmakit_values.image_kernel

- name: Raise the limit of running units without restarting them
  ansible.builtin.command:
    argv: [prlimit, "--pid={{ item }}", "--memlock={{ ansible_facts.__rdmakit_plan.limits.unit_limit }}"]
    removes: /
  loop: "{{ ansible_facts.__rdmakit_plan.limits.raise_pids }}"

- name: Mend the device nodes
  rdmakit.stack.device_nodes:
    nodes: "{{ ansible_facts.__rdmakit_plan.limits.nodes }}"
    open_folder: "{{ ansible_facts.__rdmakit_plan.limits.open_folder }}"
  when: ansible_facts.__rdmakit_plan.limits.nodes | length > 0 or ansible_facts.__rdmakit_plan.limits.open_folder

- name: Report
  ansible.builtin.import_role:
    name: rdmakit.stack.preflight
    tasks_from: notes.yml
  vars:
    __rdmakit_notes: "{{ ansible_facts.__rdmakit_plan.limits.notes }}"
