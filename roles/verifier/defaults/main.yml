---
rdmakit_expect: {}
rdmakit_gates: []
rdmakit_gate_enforce: false
rdmakit_gate_most_drained: 5%
rdmakit_gated_units: []
rdmakit_link_wait: 240
rdmakit_metrics_folder: /var/lib/prometheus/node-exporter
