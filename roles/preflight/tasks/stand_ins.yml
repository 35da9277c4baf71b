---
# Slurm drains a node whose prolog is missing, and NHC one whose check is.
- name: Leave a file that does nothing where the site's settings still name a removed gate
  rdmakit.stack.files:
    content: "{{ {item: lookup('ansible.builtin.template', 'stand-in.j2')} }}"
  loop: "{{ __rdmakit_stand_ins }}"
