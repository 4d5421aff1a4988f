{{- $beat := dict "root" . "part" .Values.beat -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "loopeng.name" . }}-beat
  labels: {{- include "loopeng.labels" (list . "beat") | nindent 4 }}
spec:
  # Two beats are harmless, so an upgrade starts the new one before it stops the old one.
  replicas: 1
  selector:
    matchLabels: {{- include "loopeng.selector" (list . "beat") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "loopeng.labels" (list . "beat") | nindent 8 }}
    spec:
      {{- include "loopeng.pod" (list . 10001) | nindent 6 }}
      containers:
        - name: beat
          args: [loopeng, beat, --json]
          {{- include "loopeng.container" $beat | nindent 10 }}
          {{- include "loopeng.alive" "beat" | nindent 10 }}
      volumes: {{- include "loopeng.volumes" $beat | nindent 8 }}
