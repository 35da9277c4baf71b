---
argument_specs:
  main:
    short_description: Let workloads pin memory and open the RDMA devices
    options:
      rdmakit_memlock:
        description: >-
          Memory that a login or a named unit may pin: `unlimited`, or KiB. Lower rules for single users and groups
          are overridden, not edited.
        type: str
        default: unlimited
      rdmakit_memlock_exempt:
        description: Domains of limits.conf, such as `guest` or `@students`, that keep their lower rule.
        type: list
        elements: str
        default: []
      rdmakit_memlock_units:
        description: >-
          systemd units that get the limit, such as `slurmd`. None is restarted: the limit of a running unit's main
          process is raised in place.
        type: list
        elements: str
        default: []
      rdmakit_device_group:
        description: Keep the device nodes to this group. Unset, all users can open them, as the kernel intends.
        type: str
