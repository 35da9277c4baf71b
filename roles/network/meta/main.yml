---
galaxy_info:
  author: The rdmakit contributors
  description: Sets up IPoIB and RoCE interfaces, now and at boot.
  license: Apache-2.0
  min_ansible_version: "2.16"
  standalone: false
dependencies:
  - role: rdmakit.stack.preflight
