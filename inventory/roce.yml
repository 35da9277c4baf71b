---
# Nodes with one RoCE port, whose interface already has its address and MTU.
rdmakit_nodes:
  hosts:
    node[01:04]:
  vars:
    rdmakit_device_names: kernel
    rdmakit_expect:
      ports:
        - {device: mlx5_0, link_layer: Ethernet, min_rate: 100, mtu: 9000, address: true}
      traffic_class: 106  # The lossless class: DSCP 26 with ECN.
