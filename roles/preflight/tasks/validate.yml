---
- name: Validate the variables of all roles
  rdmakit.stack.validate:
  any_errors_fatal: true
  tags: always
