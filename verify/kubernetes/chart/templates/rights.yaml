{{- if .Values.gate.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}-gate
  labels: {{- include "rdmakit.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "rdmakit.clusterName" . }}
  labels: {{- include "rdmakit.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: {{ if .Values.gate.enforce }}[get, list, patch]{{ else }}[get]{{ end }}
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "rdmakit.clusterName" . }}
  labels: {{- include "rdmakit.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "rdmakit.clusterName" . }}
subjects:
  - kind: ServiceAccount
    name: {{ .Release.Name }}-gate
    namespace: {{ quote .Release.Namespace }}
{{- end }}
