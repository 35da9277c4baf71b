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

- name: Install damaged packages again
  when: __rdmakit_plan.userspace.reinstall | length > 0
  block:
    - name: Reinstall from the package lists that the node has
      ansible.builtin.import_tasks: reinstall.yml
  rescue:
    - name: Refresh the package lists
      ansible.builtin.command:
        argv: "{{ __rdmakit_commands[__rdmakit_plan.family].refresh }}"
        removes: /

    - name: Reinstall from the new lists
      ansible.builtin.import_tasks: reinstall.yml

- name: Rebuild the loader's cache
  ansible.builtin.command:
    argv: [ldconfig]
    removes: /
  when: __rdmakit_plan.userspace.ldconfig
  register: __rdmakit_linked

- name: Survey the mended node
  rdmakit.stack.survey:
  when: __rdmakit_opened is changed or __rdmakit_reinstalled is changed or __rdmakit_linked is changed
