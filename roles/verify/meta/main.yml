---
galaxy_info:
  author: The rdmakit contributors
  description: Checks each node, moves data between the nodes, and fails those that are not ready.
  license: Apache-2.0
  min_ansible_version: "2.16"
  standalone: false
dependencies: []
