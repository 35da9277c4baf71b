---
- name: Validate the variables
  ansible.builtin.import_tasks: validate.yml

- name: Survey the node
  ansible.builtin.import_tasks: survey.yml

- name: Refuse what cannot be done on this node
  ansible.builtin.fail:
    msg: "{{ __rdmakit_plan.refusals | join(' ') }}"
  when: __rdmakit_plan.refusals | length > 0
  any_errors_fatal: true
  tags: always
