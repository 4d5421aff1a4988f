{{- $name := include "loopeng.name" . }}
{{- $labels := include "loopeng.labels" (list . "migrate") }}
{{- $migrate := dict "root" . "part" .Values.migrate "fleet" true -}}
# A hook, because the job that reads it runs before Helm creates the other resources.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-fleet
  labels: {{- $labels | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation
data:
  fleet.yml: {{ toYaml .Values.fleet | quote }}
  {{- range $file, $text := .Values.loopFiles }}
  {{ quote $file }}: {{ quote $text }}
  {{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}-migrate
  labels: {{- $labels | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    # The job is kept until the next one, because its log names the loops that did not load.
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  backoffLimit: 3
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      {{- include "loopeng.pod" (list . 10001) | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: migrate
          args: [sh, -c, "loopeng migrate && exec loopeng apply --tolerant /fleet/fleet.yml"]
          {{- include "loopeng.container" $migrate | nindent 10 }}
      volumes:
        {{- include "loopeng.volumes" $migrate | nindent 8 }}
        - name: fleet
          configMap: {name: {{ $name }}-fleet}
