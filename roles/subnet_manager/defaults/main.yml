---
rdmakit_sm_take_over: false
rdmakit_sm_environment: {}
rdmakit_partitions: []
