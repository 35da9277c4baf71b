{{- if .Values.gate.enabled }}
{{- $gate := .Values.gate }}
{{- $resources := deepCopy $gate.resources }}
{{- range $gate.rdmaResources }}
{{- $resources = mergeOverwrite $resources (dict "limits" (dict . 1)) }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}-gate
  labels: {{- include "rdmakit.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "rdmakit.labels" . | nindent 6 }}
      app.kubernetes.io/component: gate
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 25%
  template:
    metadata:
      labels: {{- include "rdmakit.labels" . | nindent 8 }}
        app.kubernetes.io/component: gate
    spec:
      {{- include "rdmakit.pod" . | nindent 6 }}
      serviceAccountName: {{ .Release.Name }}-gate
      automountServiceAccountToken: false  # Its usual path has a link, /var/run, that would lead into the host.
      {{- with $gate.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      hostNetwork: true  # RoCE's addresses and GIDs belong to the host's network namespace.
      hostPID: true  # Pods inherit their memlock limit from the container runtime, whose process shows it.
      tolerations:
        - {key: rdmakit/not-ready, operator: Exists}
        {{- range $gate.tolerations }}
        - {{ toJson . }}
        {{- end }}
      containers:
        - name: gate
          {{- include "rdmakit.image" . | nindent 10 }}
          command: [rdmakit-on-host, "--every={{ int $gate.intervalSeconds }}", gate, kubernetes]
          args:
            - --node=$(NODE_NAME)
            - --service-account={pod}/account
            {{- if .Values.expectation }}
            - --expect={pod}/expectation/expect.json
            {{- end }}
            {{- if $gate.featuresDir }}
            - --features={pod}/features
            {{- end }}
            {{- if $gate.enforce }}
            - --enforce
            - --most-drained={{ $gate.mostTainted }}
            - --state={pod}/state
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          resources: {{ toJson $resources }}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            {{- if $gate.rdmaResources }}
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
              add: [SYS_CHROOT, IPC_LOCK]
            {{- else }}
            privileged: true  # Without a device plugin, nothing else makes the device cgroup admit /dev/infiniband.
            {{- end }}
          volumeMounts:
            # A private copy of the host's mounts would keep other pods' volumes busy after they were unmounted.
            - {name: host, mountPath: /host, readOnly: true, mountPropagation: HostToContainer}
            - {name: account, mountPath: /account, readOnly: true}
            - {name: cache, mountPath: /cache}
            {{- if .Values.expectation }}
            - {name: expectation, mountPath: /expectation, readOnly: true}
            {{- end }}
            {{- if $gate.featuresDir }}
            - {name: features, mountPath: /features}
            {{- end }}
            {{- if $gate.enforce }}
            - {name: state, mountPath: /state}
            {{- end }}
      volumes:
        - name: host
          hostPath: {path: /, type: Directory}
        - name: account
          projected:
            defaultMode: 0400
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt}
        - name: cache
          emptyDir: {}
        {{- if .Values.expectation }}
        - name: expectation
          configMap: {name: {{ .Release.Name }}-expectation}
        {{- end }}
        {{- if $gate.featuresDir }}
        - name: features
          hostPath: {path: {{ quote $gate.featuresDir }}, type: DirectoryOrCreate}
        {{- end }}
        {{- if $gate.enforce }}
        - name: state
          hostPath: {path: /var/lib/rdmakit/kubernetes, type: DirectoryOrCreate}
        {{- end }}
{{- end }}
