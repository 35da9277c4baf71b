---
# Written by `make docs` from meta/argument_specs.yml. A variable that is commented out is unset.

# What the node should have, with the keys of an expectation file. The role adds all that the other roles set up. Keys
# that the site wrote into the node's file stay, unless they are stated here.
#   Example: `{ports: [{device: "mlx5_[0-7]", count: 8, link_layer: InfiniBand, min_rate: 400}], ignore: [mlx5_bond_0],
#     gpudirect: true}`.
#   `ports` lists the ports that must work. Each has `device`, a name or a pattern, and may have `port`, `count`,
#     `link_layer`, `min_rate` in Gb/s, `min_width`, `mtu`, `firmware`, `pci`, `netdev`, `address`, `pkeys`, `rail` and
#     `fabric`. `ignore` lists patterns of devices to leave out.
#   The node: `interfaces`, `modules`, `firmware` (versions by board_id), `firmware_settings`, `qos`, `library_folder`,
#     and the switches `gpudirect`, `multicast` and `subnet_manager`.
#   Its workloads: `users`, `units`, `min_memlock_kib`, `traffic_class` and `service_level`. `waivers` turn failures
#     into warnings for a time, and `comment` holds lines for the reader. docs/formats.md describes each key.
rdmakit_expect: {}

# The node's interpreter for the verifier, which should be the one that the distribution's pyverbs serves. Unset, it is
# /usr/bin/python3 or, where that is older than 3.9, a newer one beside it.
# rdmakit_python:

# The gates to install. They need an expectation that lists the ports. An installed gate that is not listed is removed.
# Choices: `slurm`, `nhc`, `boot`, `prometheus`, `npd`.
rdmakit_gates: []

# Whether the Slurm and NHC gates drain and resume nodes. Without it they only report.
rdmakit_gate_enforce: false

# The most nodes that the gates may have drained at one time, as a number or a percentage.
rdmakit_gate_most_drained: 5%

# The units that the boot gate holds back until RDMA is ready, such as slurmd or kubelet.
rdmakit_gated_units: []

# Seconds for links to train after a boot, for the boot gate and the upgrade. 400G can take 180.
rdmakit_link_wait: 240

# Whether a timer records the ports' counters each minute, for `rdmakit history` and the checks.
rdmakit_history: false

# The folder that node_exporter's textfile collector reads.
rdmakit_metrics_folder: /var/lib/prometheus/node-exporter
