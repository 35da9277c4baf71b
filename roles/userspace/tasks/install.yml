---
- name: Finish an install that was interrupted
  ansible.builtin.command: dpkg --configure --pending
  environment:
    DEBIAN_FRONTEND: noninteractive
  when: __rdmakit_plan.userspace.finish_dpkg
  changed_when: true
  failed_when: false  # A half-unpacked package cannot be configured. apt mends that, or says why not.

# A bare node may have no package lists, and check mode must not fetch them.
- name: Show the packages that would be installed
  ansible.builtin.debug:
    msg: "{{ __rdmakit_plan.userspace.install }}"
  when: ansible_check_mode and __rdmakit_plan.userspace.install | length > 0
  changed_when: true

- name: Install the missing packages
  when: not ansible_check_mode and __rdmakit_plan.userspace.install | length > 0
  block:
    - name: Install packages without starting their services
      ansible.builtin.apt:
        name: "{{ __rdmakit_plan.userspace.install }}"
        install_recommends: false
        fail_on_autoremove: true
        update_cache: true
        policy_rc_d: 101

    - name: Survey the node with its new packages
      rdmakit.stack.survey:
