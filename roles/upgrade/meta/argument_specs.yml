---
argument_specs:
  main:
    short_description: Upgrade the nodes in turn, and roll back one that fails
    description: >-
      Drains a node, upgrades its RDMA packages, reboots it if that is needed and allowed, and verifies it. A node that
      fails gets its former packages and kernel back, and no further node begins.
    options:
      rdmakit_upgrade_packages:
        description: >-
          What to install, as apt or dnf takes it: names, with or without a version, or files on the node. Empty, it
          is the newest version of each installed package of the RDMA stack.
        type: list
        elements: str
        default: []
      rdmakit_upgrade_plan_only:
        description: Whether to stop once the plan is shown and the packages for a rollback are set aside.
        type: bool
        default: false
      rdmakit_upgrade_batch:
        description: >-
          How many nodes are upgraded at once, as a number or a percentage. The first node, the canary, always goes
          alone.
        type: str
        default: 10%
      rdmakit_upgrade_dir:
        description: >-
          The controller's folder for baselines, diffs and progress, relative to the inventory's folder.
        type: str
        default: rdmakit-upgrade
      rdmakit_upgrade_accept:
        description: >-
          The checks of `rdmakit diff`, such as diff.stack, whose regressions you intend and which only warn.
        type: list
        elements: str
        default: []
      rdmakit_upgrade_slurm:
        description: >-
          Whether to drain the node in Slurm, if it has scontrol and `rdmakit_upgrade_drain` is unset.
        type: bool
        default: true
      rdmakit_upgrade_slurm_name:
        description: The node's name in Slurm. Unset, it is its short host name.
        type: str
      rdmakit_upgrade_kubeconfig:
        description: >-
          A kubeconfig on the controller, relative to the inventory's folder. If it is set, kubectl cordons and drains
          the node in the cluster of its current context.
        type: str
      rdmakit_upgrade_kubernetes_name:
        description: The node's name in Kubernetes. Unset, it is its name in the inventory, in lower case.
        type: str
      rdmakit_upgrade_kubectl_drain_options:
        description: More options for `kubectl drain`, such as --delete-emptydir-data.
        type: list
        elements: str
        default: []
      rdmakit_upgrade_drain:
        description: >-
          A command on the node that drains it with $RDMAKIT_REASON, and returns once it is idle. It exits 3 if somebody
          else has drained the node, which is then not resumed.
        type: str
      rdmakit_upgrade_resume:
        description: The command on the node that undoes `rdmakit_upgrade_drain`.
        type: str
      rdmakit_upgrade_before:
        description: A command on the node before its packages change, such as to unmount Lustre.
        type: str
      rdmakit_upgrade_rebuild:
        description: A command on the node after its packages have changed, and before the reboot.
        type: str
      rdmakit_upgrade_after:
        description: A command on the node once RDMA works again, such as to mount Lustre.
        type: str
      rdmakit_upgrade_acceptance:
        description: A command on the node that must succeed, or the node is rolled back.
        type: str
      rdmakit_upgrade_reimage:
        description: >-
          A command on the controller that sets the next image of the diskless node $RDMAKIT_HOST: the new one, or the
          former if $RDMAKIT_STAGE is `rolling-back`.
        type: str
      rdmakit_upgrade_timeout:
        description: Seconds for a node's jobs to end, and for each of the site's commands.
        type: int
        default: 3600
      rdmakit_upgrade_last_manager:
        description: Whether a subnet manager may go down although no other is seen on its fabric.
        type: bool
        default: false
