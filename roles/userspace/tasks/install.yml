---
# The subnet_manager role uses this too. __rdmakit_packages is what to install.

# A bare node may have no package lists, and check mode must not fetch them.
- name: Show the packages that would be installed
  ansible.builtin.debug:
    msg: "{{ __rdmakit_packages }}"
  when: ansible_check_mode and __rdmakit_packages | length > 0
  changed_when: true

- name: Note which packages the node has, for uninstall
  rdmakit.stack.files:
    content: "{{ {__rdmakit_plan.ledger.path: __rdmakit_plan.ledger.opened | string} }}"
  when: not ansible_check_mode and __rdmakit_packages | length > 0
  diff: false

- name: Install packages with apt
  ansible.builtin.apt:
    name: "{{ __rdmakit_packages }}"
    install_recommends: false
    fail_on_autoremove: true
    allow_downgrade: "{{ __rdmakit_plan.userspace.pins | length > 0 }}"
    update_cache: true
    policy_rc_d: "{{ 101 if __rdmakit_values.image_kernel else omit }}"  # No service starts in an image.
  when: not ansible_check_mode and __rdmakit_packages | length > 0 and __rdmakit_plan.family == 'debian'

- name: Install packages with dnf
  ansible.builtin.dnf:
    name: "{{ __rdmakit_packages }}"
    install_weak_deps: false
    use_backend: dnf4  # As in releases 8 to 10. Finding that out would cost a round trip.
    allow_downgrade: "{{ __rdmakit_plan.userspace.pins | length > 0 }}"
  when: not ansible_check_mode and __rdmakit_packages | length > 0 and __rdmakit_plan.family == 'el'

- name: Survey the node with its new packages
  rdmakit.stack.survey:
  when: not ansible_check_mode and (__rdmakit_packages | length > 0 or __rdmakit_plan.userspace.finish_dpkg)

- name: Note which packages were added
  rdmakit.stack.files:
    content: "{{ {__rdmakit_plan.ledger.path: __rdmakit_plan.ledger.closed | string} }}"
  when: __rdmakit_plan.ledger.is_open
  diff: false
