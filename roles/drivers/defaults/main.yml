---
rdmakit_soft_devices: []
rdmakit_allow_reboot: false
rdmakit_fixed_device_names: {}
