---
# Written by `make docs` from meta/argument_specs.yml. A variable that is commented out is unset.

# What to install, as apt or dnf takes it: names, with or without a version, or files on the node. Empty, it is the
# newest version of each installed package of the RDMA stack.
rdmakit_upgrade_packages: []

# Whether to stop once the plan is shown and the packages for a rollback are set aside.
rdmakit_upgrade_plan_only: false

# How many nodes are upgraded at once, as a number or a percentage. The first node, the canary, always goes alone.
rdmakit_upgrade_batch: 10%

# The controller's folder for baselines, diffs and progress, relative to the inventory's folder.
rdmakit_upgrade_dir: rdmakit-upgrade

# The checks of `rdmakit diff`, such as diff.stack, whose regressions you intend and which only warn.
rdmakit_upgrade_accept: []

# Whether to drain the node in Slurm, if it has scontrol and `rdmakit_upgrade_drain` is unset.
rdmakit_upgrade_slurm: true

# The node's name in Slurm. Unset, it is its short host name.
# rdmakit_upgrade_slurm_name:

# A kubeconfig on the controller, relative to the inventory's folder. If it is set, kubectl cordons and drains the node
# in the cluster of its current context.
# rdmakit_upgrade_kubeconfig:

# The node's name in Kubernetes. Unset, it is its name in the inventory, in lower case.
# rdmakit_upgrade_kubernetes_name:

# More options for `kubectl drain`, such as --delete-emptydir-data.
rdmakit_upgrade_kubectl_drain_options: []

# A command on the node that drains it with $RDMAKIT_REASON, and returns once it is idle. It exits 3 if somebody else
# has drained the node, which is then not resumed.
# rdmakit_upgrade_drain:

# The command on the node that undoes `rdmakit_upgrade_drain`.
# rdmakit_upgrade_resume:

# A command on the node before its packages change, such as to unmount Lustre.
# rdmakit_upgrade_before:

# A command on the node after its packages have changed, and before the reboot.
# rdmakit_upgrade_rebuild:

# A command on the node once RDMA works again, such as to mount Lustre.
# rdmakit_upgrade_after:

# A command on the node that must succeed, or the node is rolled back.
# rdmakit_upgrade_acceptance:

# A command on the controller that sets the next image of the diskless node $RDMAKIT_HOST: the new one, or the former if
# $RDMAKIT_STAGE is `rolling-back`.
# rdmakit_upgrade_reimage:

# Seconds for a node's jobs to end, and for each of the site's commands.
rdmakit_upgrade_timeout: 3600

# Whether a subnet manager may go down although no other is seen on its fabric.
rdmakit_upgrade_last_manager: false
