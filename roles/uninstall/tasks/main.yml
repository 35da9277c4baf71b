---
- name: Validate the variables
  ansible.builtin.import_role:
    name: rdmakit.stack.preflight
    tasks_from: validate.yml

- name: Work out what rdmakit added
  rdmakit.stack.survey:
    uninstall: true

- name: Refuse a node that is in use
  ansible.builtin.fail:
    msg: "{{ __rdmakit_plan.refusals | join(' ') }}"
  when: __rdmakit_plan.refusals | length > 0

- name: Stop our units
  ansible.builtin.systemd_service:
    name: "{{ item }}"
    state: "{{ omit if item == 'rdmakit-ready.service' else 'stopped' }}"  # That would stop the units behind it.
    enabled: false
  loop: "{{ __rdmakit_plan.uninstall.units }}"

- name: Remove the vendor's repository
  when: __rdmakit_plan.uninstall.repository | length > 0
  block:
    - name: Remove its files
      rdmakit.stack.files:
        content: "{{ dict(__rdmakit_plan.uninstall.repository | product([''])) }}"
      diff: false

    - name: Stop holding off the distribution's packages in dnf
      ansible.builtin.blockinfile:
        path: /etc/dnf/dnf.conf
        marker: "# {mark} rdmakit"
        state: absent
      when: __rdmakit_plan.family == 'el'

- name: Remove the source build
  rdmakit.stack.overlay:
    manifest: "{{ __rdmakit_plan.uninstall.manifest }}"
  when: __rdmakit_plan.uninstall.manifest | length > 0

- name: Remove the packages that were added, and put back those that were replaced
  ansible.builtin.command:
    argv: "{{ item }}"
    removes: /
  loop: "{{ __rdmakit_plan.uninstall.commands }}"
  environment:
    DEBIAN_FRONTEND: noninteractive

- name: Put back the files that were moved
  rdmakit.stack.relocate:
    put_back: true
    quarantine: "{{ __rdmakit_plan.quarantine }}"
  register: __rdmakit_moved

- name: Rebuild the loader's cache  # noqa: no-handler
  ansible.builtin.command:
    argv: [ldconfig]
    removes: /
  when: __rdmakit_moved is changed

- name: Enable the blacklist lines again
  ansible.builtin.replace:
    path: "{{ item }}"
    regexp: "^{{ __rdmakit_plan.uninstall.disabled_mark | regex_escape }}"
    replace: ""
  loop: "{{ __rdmakit_plan.uninstall.blacklists }}"

- name: Remove our files
  rdmakit.stack.files:
    content: "{{ dict(__rdmakit_plan.uninstall.files | product([''])) }}"

- name: Remove our folders
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: "{{ __rdmakit_plan.uninstall.folders }}"

- name: Report
  ansible.builtin.import_role:
    name: rdmakit.stack.preflight
    tasks_from: notes.yml
  vars:
    __rdmakit_notes: "{{ __rdmakit_plan.uninstall.notes }}"
