---
argument_specs:
  main:
    short_description: Install the RDMA libraries, providers and tools, each in its right place
    options:
      rdmakit_stack:
        description: >-
          Where the stack comes from. Unset, a vendor's stack is kept, and any other node gets the distribution's
          packages. `distro` refuses a node that has a vendor's stack.
        type: str
        choices: [distro]
      rdmakit_headers:
        description: Also install the headers for libibverbs, librdmacm and libibumad.
        type: bool
        default: false
      rdmakit_extra_packages:
        description: Further packages to install, such as `srptools`.
        type: list
        elements: str
        default: []
      rdmakit_package_versions:
        description: >-
          Versions by package name, as quoted text that may have `*`. They are installed, by a downgrade if need be.
          Under apt they are also pinned against later upgrades.
        type: dict
        default: {}
