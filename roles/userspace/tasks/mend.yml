---
- name: Move misplaced files home, or into the quarantine
  rdmakit.stack.relocate:
    moves: "{{ __rdmakit_plan.userspace.moves }}"
    quarantine: "{{ __rdmakit_plan.quarantine }}"
  when: __rdmakit_plan.userspace.moves | length > 0
  register: __rdmakit_moved

- name: Say what was moved  # noqa: no-handler
  ansible.builtin.debug:
    msg: "{{ __rdmakit_moved.moved }}"
  when: __rdmakit_moved is changed

- name: Let all users read the stack's files
  ansible.builtin.file:
    path: "{{ item }}"
    mode: o+rX
  loop: "{{ __rdmakit_plan.userspace.open_up }}"
  register: __rdmakit_opened

- name: Install damaged packages again  # noqa: command-instead-of-module (the apt module cannot reinstall)
  ansible.builtin.command:
    argv: "{{ __rdmakit_reinstall + __rdmakit_plan.userspace.reinstall }}"
  environment:
    DEBIAN_FRONTEND: noninteractive
  when: __rdmakit_plan.userspace.reinstall | length > 0
  changed_when: true
  register: __rdmakit_reinstalled

- name: Rebuild the loader's cache
  ansible.builtin.command: ldconfig
  when: __rdmakit_plan.userspace.ldconfig
  changed_when: true
  register: __rdmakit_linked

- name: Survey the mended node
  rdmakit.stack.survey:
  when: __rdmakit_opened is changed or __rdmakit_reinstalled is changed or __rdmakit_linked is changed
