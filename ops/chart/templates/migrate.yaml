{{- $name := include "loopeng.name" . }}
{{- $labels := include "loopeng.labels" (list . "migrate") }}
{{- /* The job is kept until the next one, because its log names the loops that did not load. */}}
{{- $hook := dict "helm.sh/hook" "pre-install,pre-upgrade" "helm.sh/hook-delete-policy" "before-hook-creation" }}
{{- $values := include "loopeng.part" (list . .Values.migrate "migrate") | fromYaml }}
{{- $migrate := dict "root" . "part" $values "fleet" true -}}
# A hook, because the job that reads it runs before Helm creates the other resources.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-fleet
  labels: {{- $labels | nindent 4 }}
  {{- include "loopeng.annotations" (list . $hook (dict "helm.sh/hook-weight" "-1")) | nindent 2 }}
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
  {{- include "loopeng.annotations" (list . $hook) | nindent 2 }}
spec:
  backoffLimit: 3
  template:
    metadata: {{- include "loopeng.podMetadata" (list . $values "migrate") | nindent 6 }}
    spec:
      {{- include "loopeng.pod" (list . $values 10001) | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: migrate
          args: [sh, -c, "loopeng migrate && exec loopeng apply --tolerant /fleet/fleet.yml"]
          {{- include "loopeng.container" $migrate | nindent 10 }}
      volumes:
        {{- include "loopeng.volumes" $migrate | nindent 8 }}
        - name: fleet
          configMap: {name: {{ $name }}-fleet}
