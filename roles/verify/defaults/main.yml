---
rdmakit_strict: false
rdmakit_check_timeout: 60
rdmakit_mesh: true
rdmakit_mesh_port: 18520
rdmakit_mesh_timeout: 120
rdmakit_bandwidth: false
rdmakit_bandwidth_min_share: 0.8
