---
# GPU nodes with two InfiniBand rails. A switch runs the subnet manager here; for opensm on hosts,
# add the group rdmakit_subnet_managers.
rdmakit_nodes:
  hosts:
    gpu[01:04]:
  vars:
    rdmakit_device_names: kernel  # Keep mlx5_0 from being renamed at the next boot.
    rdmakit_ipoib: true
    rdmakit_storage_protocols: [nfs]
    rdmakit_memlock_units: [slurmd]
    # Without a list of ports, a node with one dead rail would still pass.
    rdmakit_expect:
      ports:
        - {device: mlx5_0, link_layer: InfiniBand, min_rate: 400, rail: a}
        - {device: mlx5_1, link_layer: InfiniBand, min_rate: 400, rail: b}
      ignore: [mlx5_bond_0]  # The management adapter.
