---
galaxy_info:
  author: The rdmakit contributors
  description: Validates the variables and surveys the node, before any change.
  license: Apache-2.0
  min_ansible_version: "2.16"
  standalone: false
dependencies: []
