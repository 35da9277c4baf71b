---
# Nodes with one RoCE port.
rdmakit_nodes:
  hosts:
    node[01:04]:
  vars:
    rdmakit_device_names: kernel
    rdmakit_interfaces:  # Leave this out if the interface is set up already.
      - {name: ens1f0, address: "10.7.0.{{ inventory_hostname[4:] | int }}/24", mtu: 9000}
    rdmakit_roce_tos: 106  # The lossless class: DSCP 26 with ECN.
    rdmakit_expect:
      ports:
        - {device: mlx5_0, netdev: ens1f0, link_layer: Ethernet, min_rate: 100}
