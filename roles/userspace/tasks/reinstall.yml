---
- name: Reinstall the damaged packages
  ansible.builtin.command:
    argv: "{{ __rdmakit_commands[__rdmakit_plan.family].reinstall + __rdmakit_plan.userspace.reinstall }}"
  environment: "{{ __rdmakit_environment }}"
  changed_when: true
  register: __rdmakit_reinstalled
