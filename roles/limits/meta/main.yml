---
galaxy_info:
  author: The rdmakit contributors
  description: Lets workloads pin memory and open the RDMA devices.
  license: Apache-2.0
  min_ansible_version: "2.16"
  standalone: false
dependencies:
  - role: rdmakit.stack.preflight
