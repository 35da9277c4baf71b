---
- name: Configure the packages that were left unpacked
  ansible.builtin.command:
    argv: [dpkg, --configure, --pending]
    removes: /
  environment: "{{ __rdmakit_environment }}"
  failed_when: false  # One that is half unpacked, or lacks a dependency, is for apt.

- name: Find the packages that were left half unpacked
  ansible.builtin.command:
    argv: [dpkg-query, --show, '--showformat=${db:Status-Eflag} ${Package}\n']
  changed_when: false
  register: __rdmakit_states

- name: Let apt unpack those again, and finish the rest
  ansible.builtin.command:
    argv: "{{ __rdmakit_commands.debian.reinstall + ['--fix-broken'] + __rdmakit_half_unpacked }}"
    removes: /
  vars:
    __rdmakit_half_unpacked: "{{ __rdmakit_states.stdout | default('') | regex_findall('(?m)^reinstreq (.+)$') }}"
  environment: "{{ __rdmakit_environment }}"
