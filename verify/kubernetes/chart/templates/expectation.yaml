{{- if and .Values.gate.enabled .Values.expectation }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-expectation
  labels: {{- include "rdmakit.labels" . | nindent 4 }}
data:
  expect.json: {{ toJson .Values.expectation | quote }}
{{- end }}
