---
- name: Remove what rdmakit added, and put back what it set aside
  hosts: "{{ 'rdmakit_nodes' if 'rdmakit_nodes' in groups | default({}) else 'all' }}"
  become: true
  gather_facts: false
  roles:
    - role: rdmakit.stack.uninstall
      tags: uninstall
