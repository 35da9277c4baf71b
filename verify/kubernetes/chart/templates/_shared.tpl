{{- define "rdmakit.labels" -}}
app.kubernetes.io/name: rdmakit
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* For what belongs to no namespace. */}}
{{- define "rdmakit.clusterName" -}}
{{ .Release.Name }}-gate.{{ .Release.Namespace }}
{{- end }}

{{- define "rdmakit.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "rdmakit.pod" -}}
enableServiceLinks: false
nodeSelector: {{ toJson .Values.nodeSelector }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}
