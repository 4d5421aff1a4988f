{{- if (.Values.seccomp | default dict).install }}
{{- $installer := .Values.seccomp.installer }}
{{- $component := list . "seccomp" }}
{{- $file := print "/profiles/" (include "loopeng.installedProfile" .) -}}
# In another namespace, so that the one where loops run can stay `restricted`.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "loopeng.name" . }}-seccomp-{{ .Release.Namespace }}
  namespace: {{ quote $installer.namespace }}
  labels: {{- include "loopeng.labels" $component | nindent 4 }}
  {{- include "loopeng.annotations" (list $) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "loopeng.selector" $component | nindent 6 }}
      loopeng/namespace: {{ quote .Release.Namespace }}
  # Update all nodes at once: nothing needs a running installer, and new workers wait for it.
  updateStrategy: {rollingUpdate: {maxUnavailable: 100%}}
  template:
    metadata:
      labels:
        {{- include "loopeng.labels" $component | nindent 8 }}
        loopeng/namespace: {{ quote .Release.Namespace }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Only root can write to the kubelet's folder.
      securityContext:
        runAsUser: 0
        seccompProfile: {type: RuntimeDefault}
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      terminationGracePeriodSeconds: 1
      containers:
        - name: install
          image: {{ quote $installer.image }}
          # The file is renamed into place, so that no container starts with a partial profile.
          command:
            - sh
            - -ec
            - |
              draft=`mktemp /profiles/.draft.XXXXXX`
              printf %s "$PROFILE" > "$draft"
              chmod 644 "$draft"
              mv "$draft" {{ $file }}
              exec sleep 2147483647
          env:
            - {name: PROFILE, value: {{ .Files.Get "files/seccomp.json" | quote }}}
          # A restart writes the file again.
          livenessProbe:
            exec: {command: [test, -s, {{ $file }}]}
            periodSeconds: 60
            timeoutSeconds: 10
          resources:
            requests: {cpu: 1m, memory: 8Mi}
            limits: {cpu: 100m, memory: 32Mi}
          {{- include "loopeng.unprivileged" . | nindent 10 }}
          volumeMounts:
            - {name: profiles, mountPath: /profiles}
      volumes:
        - name: profiles
          hostPath:
            path: {{ print $installer.kubeletDir "/seccomp/loopeng" | clean | quote }}
            type: DirectoryOrCreate
{{- end }}
