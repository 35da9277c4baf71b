---
galaxy_info:
  author: The rdmakit contributors
  description: Upgrades a node, proves it, and rolls it back if that fails.
  license: Apache-2.0
  min_ansible_version: "2.16"
  standalone: false
dependencies: []
