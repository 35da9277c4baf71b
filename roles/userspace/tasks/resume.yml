---
- name: Configure the packages that were left unpacked
  ansible.builtin.command: dpkg --configure --pending
  environment:
    DEBIAN_FRONTEND: noninteractive
  changed_when: true
  failed_when: false  # One that is half unpacked, or lacks a dependency, is for apt.

- name: Let apt finish the rest  # noqa: command-instead-of-module (it must not remove anything)
  ansible.builtin.command: apt-get install --fix-broken --no-remove --no-install-recommends --yes
  environment:
    DEBIAN_FRONTEND: noninteractive
  changed_when: true
