---
- name: Install the RDMA stack on the nodes that need no turn of their own
  hosts: &nodes "{{ ['rdmakit_nodes', 'rdmakit_subnet_managers'] | select('in', groups) | list if 'rdmakit_nodes' in groups | default({}) else 'all' }}"
  become: true
  gather_facts: false
  vars:
    __rdmakit_turn: planning
  # Only Ansible knows which roles the tags let run, since a playbook that imports this one can add its own.
  pre_tasks:
    - name: Note that the userspace role runs
      ansible.builtin.set_fact:
        __rdmakit_runs_userspace: true
      tags: userspace
    - name: Note that the network role runs
      ansible.builtin.set_fact:
        __rdmakit_runs_network: true
      tags: network
    - name: Note that the firmware role runs
      ansible.builtin.set_fact:
        __rdmakit_runs_firmware: true
      tags: firmware
    - name: Note that the qos role runs
      ansible.builtin.set_fact:
        __rdmakit_runs_qos: true
      tags: qos
  roles:
    - role: rdmakit.stack.preflight
    - role: rdmakit.stack.drain
      tags: always
    # The packages come first: their udev rules name a device when it appears, now as at every later boot.
    - &userspace {role: rdmakit.stack.userspace, tags: userspace}
    - &drivers {role: rdmakit.stack.drivers, tags: drivers}
    - &modules {role: rdmakit.stack.modules, tags: modules}
    - &firmware {role: rdmakit.stack.firmware, tags: firmware}
    - &limits {role: rdmakit.stack.limits, tags: limits}
    - &network {role: rdmakit.stack.network, tags: network}
    - &qos {role: rdmakit.stack.qos, tags: qos}
    - &subnet_manager {role: rdmakit.stack.subnet_manager, tags: subnet_manager}
    - &verifier {role: rdmakit.stack.verifier, tags: verifier}
  post_tasks:
    - name: Note that the node can be another's partner
      ansible.builtin.set_fact:
        __rdmakit_converged: true
      tags: always

- name: Install it on the canary
  hosts: "{{ groups['__rdmakit_site_canary'] | default('!all') if groups is defined else '!all' }}"
  become: true
  gather_facts: false
  pre_tasks: &drain
    - name: Drain
      ansible.builtin.import_role:
        name: rdmakit.stack.drain
        tasks_from: begin.yml
      tags: always
  roles: &roles [*userspace, *drivers, *modules, *firmware, *limits, *network, *qos, *subnet_manager, *verifier]
  post_tasks: &resume
    - name: Resume
      ansible.builtin.import_role:
        name: rdmakit.stack.drain
        tasks_from: end.yml
      tags: always

# A group lists its hosts as their answers came. `groups.all` has the inventory's order.
- name: Install it on the subnet managers and the nodes that an earlier run left, one by one
  hosts: "{{ groups.all | select('in', groups['__rdmakit_site_alone']) | list if '__rdmakit_site_alone' in groups | default({}) else '!all' }}"
  serial: 1
  become: true
  gather_facts: false
  pre_tasks: *drain
  roles: *roles
  post_tasks: *resume

- name: Install it on the other nodes that are drained, in batches
  hosts: "{{ groups.all | select('in', groups['__rdmakit_site_batches']) | list if '__rdmakit_site_batches' in groups | default({}) else '!all' }}"
  serial: >-
    {{ hostvars[groups['__rdmakit_site_batches'][0]].__rdmakit_values.upgrade_batch | default('1')
    if '__rdmakit_site_batches' in groups | default({}) else 1 }}
  become: true
  gather_facts: false
  pre_tasks: *drain
  roles: *roles
  post_tasks: *resume

- name: Prove that RDMA works
  hosts: *nodes
  become: true
  gather_facts: false
  roles:
    # Check mode installs nothing, and an image does not run, so there would be nothing to prove.
    # __rdmakit_values cannot tell: the role's first task overwrites it, also when it is skipped.
    - role: rdmakit.stack.verify
      tags: verify
      when: not ansible_check_mode and not rdmakit_image_kernel | default('')
