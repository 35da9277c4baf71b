{{- if .Values.mesh.nodes }}
{{- $mesh := .Values.mesh }}
{{- if not (or $mesh.rdmaResource $mesh.privileged) }}
{{- fail "The mesh's pods would get no RDMA device: set mesh.rdmaResource to the device plugin's resource, or mesh.privileged" }}
{{- end }}
{{- /* A Job cannot be changed or run again, so each revision has its own. */}}
{{- $name := printf "%s-mesh-%d" (.Release.Name | replace "." "-" | trunc 40 | trimSuffix "-") .Release.Revision }}
{{- $last := sub (int $mesh.nodes) 1 }}
{{- $resources := deepCopy $mesh.resources }}
{{- with $mesh.rdmaResource }}
{{- $resources = mergeOverwrite $resources (dict "limits" (dict . $mesh.rdmaCount)) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "rdmakit.labels" . | nindent 4 }}
data:
  token: {{ randAlphaNum 32 | b64enc }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "rdmakit.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    batch.kubernetes.io/job-name: {{ $name }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  labels: {{- include "rdmakit.labels" . | nindent 4 }}
    app.kubernetes.io/component: mesh
spec:
  completionMode: Indexed
  completions: {{ int $mesh.nodes }}
  parallelism: {{ int $mesh.nodes }}
  backoffLimitPerIndex: 0  # A pod that fails is not run again, and does not end the one that prints the verdict.
  activeDeadlineSeconds: {{ int $mesh.deadlineSeconds }}
  template:
    metadata:
      labels: {{- include "rdmakit.labels" . | nindent 8 }}
        app.kubernetes.io/component: mesh
      annotations: {{ toJson $mesh.annotations }}
    spec:
      {{- include "rdmakit.pod" . | nindent 6 }}
      restartPolicy: Never
      subdomain: {{ $name }}
      automountServiceAccountToken: false
      {{- if $mesh.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      tolerations: {{ toJson $mesh.tolerations }}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  batch.kubernetes.io/job-name: {{ $name }}
      containers:
        - name: mesh
          {{- include "rdmakit.image" . | nindent 10 }}
          # A pod's name resolves only once it has started, and the mesh looks each name up once.
          command:
            - sh
            - -c
            - |
              timeout {{ int $mesh.waitSeconds }} sh -c 'for index in `seq 0 {{ $last }}`; do
                until getent hosts "{{ $name }}-$index.{{ $name }}" >/dev/null; do sleep 2; done
              done'
              exec rdmakit mesh "$@"
            - sh
          args:
            - --hosts={{ $name }}-[0-{{ $last }}].{{ $name }}
            - --self={{ $name }}-$(JOB_COMPLETION_INDEX).{{ $name }}
            - --token-file=/token/token
            - --join-timeout=120
            - --merge
            {{- range $mesh.args }}
            - {{ quote . }}
            {{- end }}
          resources: {{ toJson $resources }}
          securityContext:
            {{- if $mesh.privileged }}
            privileged: true
            {{- else }}
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
              add: [IPC_LOCK]
            {{- end }}
          volumeMounts:
            - {name: token, mountPath: /token, readOnly: true}
      volumes:
        - name: token
          secret: {secretName: {{ $name }}}
{{- end }}
