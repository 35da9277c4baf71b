---
galaxy_info:
  author: The rdmakit contributors
  description: Removes what rdmakit added, and puts back what it set aside.
  license: Apache-2.0
  min_ansible_version: "2.16"
  standalone: false
dependencies: []
