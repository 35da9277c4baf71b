---
# Before the install too: a package would overwrite a hand-made file in its place.
- name: Mend the files that are there
  ansible.builtin.import_tasks: mend.yml

- name: Install the packages
  ansible.builtin.import_tasks: install.yml

# Installing, or mending one fault, can uncover another.
- name: Mend what is left
  ansible.builtin.import_tasks: mend.yml
  when: not ansible_check_mode

- name: Report
  ansible.builtin.import_role:
    name: rdmakit.stack.preflight
    tasks_from: notes.yml
  vars:
    __rdmakit_notes: "{{ __rdmakit_plan.userspace.notes }}"
