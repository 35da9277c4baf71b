---
- name: Finish an install that was interrupted
  ansible.builtin.import_tasks: resume.yml
  when: __rdmakit_plan.userspace.finish_dpkg

# Before the install too: a package would overwrite a hand-made file in its place.
- name: Mend the files that are there
  ansible.builtin.import_tasks: mend.yml

- name: Pin versions against later upgrades
  rdmakit.stack.files:
    content: "{{ __rdmakit_plan.userspace.pin_files }}"
  when: __rdmakit_plan.userspace.pin_files | length > 0

- name: Install the packages
  ansible.builtin.import_tasks: install.yml
  vars:
    __rdmakit_packages: "{{ __rdmakit_plan.userspace.install }}"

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
