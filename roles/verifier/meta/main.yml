---
galaxy_info:
  author: The rdmakit contributors
  description: Installs the rdmakit command and the node's expectation.
  license: Apache-2.0
  min_ansible_version: "2.16"
  standalone: false
dependencies:
  - role: rdmakit.stack.preflight
