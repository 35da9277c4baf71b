---
- name: Reinstall the damaged packages
  ansible.builtin.command:
    argv: "{{ __rdmakit_commands[__rdmakit_plan.family].reinstall + __rdmakit_plan.userspace.reinstall }}"
    removes: /
  environment: "{{ __rdmakit_environment }}"
  register: __rdmakit_reinstalled
