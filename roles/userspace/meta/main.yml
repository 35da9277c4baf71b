---
galaxy_info:
  author: The rdmakit contributors
  description: Installs the RDMA libraries, providers and tools, each in its right place.
  license: Apache-2.0
  min_ansible_version: "2.16"
  standalone: false
dependencies:
  - role: rdmakit.stack.preflight
