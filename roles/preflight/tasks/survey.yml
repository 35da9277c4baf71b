---
- name: Work out what the node needs
  rdmakit.stack.survey:
  tags: always
