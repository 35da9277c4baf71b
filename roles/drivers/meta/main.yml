---
galaxy_info:
  author: The rdmakit contributors
  description: Loads the RDMA drivers of the node's adapters, and makes software devices.
  license: Apache-2.0
  min_ansible_version: "2.16"
  standalone: false
dependencies:
  - role: rdmakit.stack.preflight
