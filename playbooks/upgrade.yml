---
- name: Plan the upgrade, and set the packages for a rollback aside
  hosts: "{{ ['rdmakit_nodes', 'rdmakit_subnet_managers'] | select('in', groups) | list if 'rdmakit_nodes' in groups | default({}) else 'all' }}"
  become: true
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Plan
      ansible.builtin.import_role:
        name: rdmakit.stack.upgrade
        tasks_from: plan.yml

- name: Upgrade the canary
  hosts: "{{ groups['__rdmakit_canary'] | default('!all') if groups is defined else '!all' }}"
  become: true
  gather_facts: false
  roles:
    - rdmakit.stack.upgrade

# A group lists its hosts as their answers came. `groups.all` has the inventory's order.
- name: Upgrade the subnet managers and the nodes that an earlier run left, one by one
  hosts: "{{ groups.all | select('in', groups['__rdmakit_alone']) | list if '__rdmakit_alone' in groups | default({}) else '!all' }}"
  serial: 1
  become: true
  gather_facts: false
  roles:
    - rdmakit.stack.upgrade

- name: Upgrade the rest, in batches
  hosts: "{{ groups.all | select('in', groups['__rdmakit_batches']) | list if '__rdmakit_batches' in groups | default({}) else '!all' }}"
  serial: "{{ hostvars[groups['__rdmakit_batches'][0]].__rdmakit_values.upgrade_batch | default('1') if '__rdmakit_batches' in groups | default({}) else 1 }}"
  become: true
  gather_facts: false
  roles:
    - rdmakit.stack.upgrade
