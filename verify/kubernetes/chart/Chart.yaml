---
apiVersion: v2
name: rdmakit
description: Checks each node's RDMA stack, reports it as node conditions, and keeps pods off broken nodes.
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
