---
rdmakit_soft_devices: []
