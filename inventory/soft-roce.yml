---
# RDMA in software, over any Ethernet interface that has an address.
rdmakit_nodes:
  hosts:
    node[1:2]:
  vars:
    rdmakit_soft_devices:
      - {name: rxe0, type: rxe, netdev: eth1}
