---
# __rdmakit_before is the plan from before the packages came. Of those it had, __rdmakit_restore get their versions back.
- name: Work out which packages came since
  rdmakit.stack.revert:
    before: "{{ __rdmakit_before.versions }}"
    restore: "{{ __rdmakit_restore | default([]) }}"
  register: __rdmakit_revert

- name: Take them away again
  ansible.builtin.command:
    argv: "{{ item }}"
    removes: /
  loop: "{{ __rdmakit_revert.commands }}"
  environment: "{{ __rdmakit_environment }}"

- name: Survey the node without them
  rdmakit.stack.survey:

- name: Note which packages are left
  rdmakit.stack.files:
    content: "{{ {__rdmakit_plan.ledger.path: __rdmakit_plan.ledger.closed | string} }}"
  diff: false
