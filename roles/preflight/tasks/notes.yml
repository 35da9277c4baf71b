---
- name: Say what is left to you
  ansible.builtin.debug:
    msg: "{{ __rdmakit_notes }}"
  when: __rdmakit_notes | length > 0
