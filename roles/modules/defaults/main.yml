---
rdmakit_modules: [ib_uverbs, rdma_cm, rdma_ucm, ib_umad]
rdmakit_ipoib: false
rdmakit_storage_protocols: []
