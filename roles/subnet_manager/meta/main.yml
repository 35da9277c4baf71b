---
galaxy_info:
  author: The rdmakit contributors
  description: Runs opensm on the hosts of one group, and nowhere else.
  license: Apache-2.0
  min_ansible_version: "2.16"
  standalone: false
dependencies:
  - role: rdmakit.stack.preflight
