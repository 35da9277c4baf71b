---
rdmakit_soft_devices: []
rdmakit_allow_reboot: false
