---
# Eight routed RoCE rails. Each rail has a leaf switch for every 32 nodes, with the subnet 10.RAIL.LEAF.0/24.
rdmakit_nodes:
  hosts:
    gpu[001:128]:
  vars:
    leaf: "{{ (inventory_hostname[3:] | int - 1) // 32 }}"
    seat: "{{ (inventory_hostname[3:] | int - 1) % 32 + 1 }}"
    rdmakit_device_names: kernel
    rdmakit_interfaces:
      - name: rail0
        address: "10.100.{{ leaf }}.{{ seat }}/24"
        gateway: "10.100.{{ leaf }}.254"
        routes: [10.100.0.0/16]
        mtu: 9000
      - name: rail1
        address: "10.101.{{ leaf }}.{{ seat }}/24"
        gateway: "10.101.{{ leaf }}.254"
        routes: [10.101.0.0/16]
        mtu: 9000
      - name: rail2
        address: "10.102.{{ leaf }}.{{ seat }}/24"
        gateway: "10.102.{{ leaf }}.254"
        routes: [10.102.0.0/16]
        mtu: 9000
      - name: rail3
        address: "10.103.{{ leaf }}.{{ seat }}/24"
        gateway: "10.103.{{ leaf }}.254"
        routes: [10.103.0.0/16]
        mtu: 9000
      - name: rail4
        address: "10.104.{{ leaf }}.{{ seat }}/24"
        gateway: "10.104.{{ leaf }}.254"
        routes: [10.104.0.0/16]
        mtu: 9000
      - name: rail5
        address: "10.105.{{ leaf }}.{{ seat }}/24"
        gateway: "10.105.{{ leaf }}.254"
        routes: [10.105.0.0/16]
        mtu: 9000
      - name: rail6
        address: "10.106.{{ leaf }}.{{ seat }}/24"
        gateway: "10.106.{{ leaf }}.254"
        routes: [10.106.0.0/16]
        mtu: 9000
      - name: rail7
        address: "10.107.{{ leaf }}.{{ seat }}/24"
        gateway: "10.107.{{ leaf }}.254"
        routes: [10.107.0.0/16]
        mtu: 9000
    rdmakit_roce_tos: 106  # The lossless class: DSCP 26 with ECN.
    rdmakit_mesh_paths: 32  # The uplinks of a leaf.
    rdmakit_expect:
      ports:
        - {device: mlx5_0, netdev: rail0, rail: rail0, fabric: compute, min_rate: 400}
        - {device: mlx5_1, netdev: rail1, rail: rail1, fabric: compute, min_rate: 400}
        - {device: mlx5_2, netdev: rail2, rail: rail2, fabric: compute, min_rate: 400}
        - {device: mlx5_3, netdev: rail3, rail: rail3, fabric: compute, min_rate: 400}
        - {device: mlx5_4, netdev: rail4, rail: rail4, fabric: compute, min_rate: 400}
        - {device: mlx5_5, netdev: rail5, rail: rail5, fabric: compute, min_rate: 400}
        - {device: mlx5_6, netdev: rail6, rail: rail6, fabric: compute, min_rate: 400}
        - {device: mlx5_7, netdev: rail7, rail: rail7, fabric: compute, min_rate: 400}
