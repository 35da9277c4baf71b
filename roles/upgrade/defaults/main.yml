---
rdmakit_upgrade_packages: []
rdmakit_upgrade_plan_only: false
rdmakit_upgrade_batch: "10%"
rdmakit_upgrade_dir: rdmakit-upgrade
rdmakit_upgrade_accept: []
rdmakit_upgrade_slurm: true
rdmakit_upgrade_timeout: 3600
rdmakit_upgrade_last_manager: false
