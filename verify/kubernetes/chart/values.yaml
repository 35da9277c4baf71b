---
image:
  repository: rdmakit  # Where you pushed the image that you built from the Containerfile.
  tag: ""  # The chart's appVersion if empty.
  pullPolicy: IfNotPresent
  pullSecrets: []  # Names of Secrets.

# The nodes that have RDMA, for the gate and the mesh.
nodeSelector: {}

# What each node should have, as `rdmakit expect` writes it. If empty, each host's /etc/rdmakit/expect.json.
expectation: {}

gate:
  enabled: true
  enforce: false  # Taint broken nodes. Without this, only conditions and labels are set.
  mostTainted: 5%  # A number of nodes, or a share of those that have an enforcing gate.
  intervalSeconds: 60
  # The folder from which node-feature-discovery reads labels. If empty, none are written.
  featuresDir: /etc/kubernetes/node-feature-discovery/features.d
  # Resources of a device plugin that together give a pod every RDMA device of the node, such as rdma/hca.
  # With them the pod is not privileged.
  rdmaResources: []
  admissionPolicy: true  # Lets each pod change only rdmakit's own entries, and only on its own node.
  priorityClassName: ""
  # All taints are tolerated, so that no RDMA node goes unchecked. The gate's own taint always is.
  tolerations:
    - operator: Exists
  resources:
    requests: {cpu: 20m, memory: 128Mi}

mesh:
  nodes: 0  # With 2 or more, each install or upgrade runs the mesh between so many pods, one on a node.
  rdmaResource: ""  # The device plugin's resource that jobs ask for, such as rdma/hca.
  rdmaCount: 1
  privileged: false  # For a cluster without a device plugin.
  hostNetwork: false  # For RoCE without a secondary network.
  annotations: {}  # For the pods, such as k8s.v1.cni.cncf.io/networks.
  tolerations: []
  args: []  # More options of `rdmakit mesh`, such as --bandwidth.
  waitSeconds: 300  # For all pods to start.
  deadlineSeconds: 3600  # For the whole Job.
  resources: {}
