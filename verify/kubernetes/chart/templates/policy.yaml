{{- if and .Values.gate.enabled .Values.gate.admissionPolicy }}
# RBAC can only grant the change of all of every node. This narrows it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "rdmakit.clusterName" . }}
  labels: {{- include "rdmakit.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [nodes, nodes/status]
  matchConditions:
    - name: is-the-gate
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ .Release.Name }}-gate'
  variables:
    - {name: new, expression: dyn(object)}
    - {name: old, expression: dyn(oldObject)}
    # Each change is looked at from both sides, to see what was added and what was removed.
    - name: sides
      expression: "[[variables.new, variables.old], [variables.old, variables.new]]"
  validations:
    - message: rdmakit's gate may change only the node that its pod runs on
      expression: >-
        request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [object.metadata.name]
    - message: rdmakit's gate may change only the taint rdmakit/not-ready:NoSchedule
      expression: >-
        variables.sides.all(s, s[0].spec.?taints.orValue([]).all(t,
          (t.key == 'rdmakit/not-ready' && t.effect == 'NoSchedule') || t in s[1].spec.?taints.orValue([])))
    - message: rdmakit's gate may change only conditions that begin with RDMA
      expression: >-
        variables.sides.all(s, s[0].status.?conditions.orValue([]).all(c,
          c.type.startsWith('RDMA') || c in s[1].status.?conditions.orValue([])))
    {{- range list "labels" "annotations" }}
    - message: rdmakit's gate may change only {{ . }} that begin with rdmakit/
      expression: >-
        variables.sides.all(s, s[0].metadata.?{{ . }}.orValue({}).all(k,
          k.startsWith('rdmakit/') || s[0].metadata.?{{ . }}[?k] == s[1].metadata.?{{ . }}[?k]))
    {{- end }}
    {{- range $part, $free := dict "spec" "'taints'" "status" "'conditions'" "metadata" "'labels', 'annotations', 'managedFields'" }}
    - message: rdmakit's gate may change nothing else in a node's {{ $part }}
      expression: >-
        variables.sides.all(s, s[0].{{ $part }}.all(k,
          k in [{{ $free }}] || (k in s[1].{{ $part }} && s[0].{{ $part }}[k] == s[1].{{ $part }}[k])))
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "rdmakit.clusterName" . }}
  labels: {{- include "rdmakit.labels" . | nindent 4 }}
spec:
  policyName: {{ include "rdmakit.clusterName" . }}
  validationActions: [Deny]
{{- end }}
