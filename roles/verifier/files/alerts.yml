---
# Example rules for Prometheus. The verifier role does not install them.
groups:
  - name: rdmakit
    rules:
      - alert: RdmaNodeNotReady
        expr: rdmakit_finding{status="fail", scope="node"} == 1
        for: 6m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }}: {{ $labels.check }} fails for {{ $labels.subject }}"
      - alert: RdmaFabricFault
        expr: count by (check) (rdmakit_finding{status="fail", scope="fabric"} == 1)
        for: 6m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.check }} fails on {{ $value }} ports, for a reason outside their nodes"
      - alert: RdmaStateUnknown
        expr: rdmakit_verdict{verdict="unknown"} == 1 or time() - rdmakit_last_check_timestamp_seconds > 900
        for: 6m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: the check could not tell, or no longer runs"
