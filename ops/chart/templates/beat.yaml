{{- $values := include "loopeng.part" (list . .Values.beat "beat") | fromYaml }}
{{- $beat := dict "root" . "part" $values -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "loopeng.name" . }}-beat
  labels: {{- include "loopeng.labels" (list . "beat") | nindent 4 }}
  {{- include "loopeng.annotations" (list $) | nindent 2 }}
spec:
  # Two beats are harmless, so an upgrade starts the new one before it stops the old one.
  replicas: 1
  selector:
    matchLabels: {{- include "loopeng.selector" (list . "beat") | nindent 6 }}
  template:
    metadata: {{- include "loopeng.podMetadata" (list . $values "beat") | nindent 6 }}
    spec:
      {{- include "loopeng.pod" (list . $values 10001) | nindent 6 }}
      containers:
        - name: beat
          args: [loopeng, beat, --json]
          {{- include "loopeng.container" $beat | nindent 10 }}
          {{- include "loopeng.alive" "beat" | nindent 10 }}
      volumes: {{- include "loopeng.volumes" $beat | nindent 8 }}
