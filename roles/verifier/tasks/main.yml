---
- name: Install the rdmakit command
  rdmakit.stack.install:
  diff: false
  register: __rdmakit_installed

- name: Byte-compile it, which halves its start-up  # noqa: no-handler
  ansible.builtin.command:
    argv: ["{{ __rdmakit_plan.python }}", -I, -m, compileall, -q, "{{ __rdmakit_installed.folder }}"]
  when: __rdmakit_installed is changed
  changed_when: true

- name: Write the expectation
  rdmakit.stack.files:
    content:
      /etc/rdmakit/expect.json: "{{ __rdmakit_plan.expectation | string }}"
