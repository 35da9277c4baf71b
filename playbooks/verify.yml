---
- name: Prove that RDMA works, without installing anything
  hosts: "{{ 'rdmakit_nodes' if 'rdmakit_nodes' in groups | default({}) else 'all' }}"
  become: true
  gather_facts: false
  roles:
    - role: rdmakit.stack.verify
      tags: verify
