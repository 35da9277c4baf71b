---
# The preflight could not judge an interface that was yet to appear.
- name: Refuse what cannot be done on this node
  ansible.builtin.fail:
    msg: "{{ __rdmakit_plan.network.refusals | join(' ') }}"
  when: __rdmakit_plan.network.refusals | length > 0

- name: Write the configuration
  rdmakit.stack.files:
    content: "{{ __rdmakit_plan.network.files }}"
  when: __rdmakit_plan.network.files | length > 0

- name: Write the configuration that only root may read
  rdmakit.stack.files:
    content: "{{ __rdmakit_plan.network.private_files }}"
    private: true
  when: __rdmakit_plan.network.private_files | length > 0

- name: Put it in force
  ansible.builtin.command:
    argv: "{{ item }}"
    removes: /
  loop: "{{ __rdmakit_plan.network.commands }}"

- name: Wait for the interfaces
  ansible.builtin.command:
    argv: "{{ item }}"
  loop: "{{ __rdmakit_plan.network.waits }}"
  changed_when: false
  failed_when: false  # If one stays down, the verification says why.
