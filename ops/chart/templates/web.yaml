{{- $name := include "loopeng.name" . }}
{{- $labels := include "loopeng.labels" (list . "web") }}
{{- $selector := include "loopeng.selector" (list . "web") }}
{{- $values := include "loopeng.part" (list . .Values.web "web") | fromYaml }}
{{- $web := dict "root" . "part" $values "token" true "sandboxes" true -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-web
  labels: {{- $labels | nindent 4 }}
  {{- include "loopeng.annotations" (list $) | nindent 2 }}
spec:
  replicas: {{ .Values.web.replicas }}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata: {{- include "loopeng.podMetadata" (list . $values "web") | nindent 6 }}
    spec:
      {{- include "loopeng.pod" (list . $values 10001) | nindent 6 }}
      containers:
        - name: web
          args: [loopeng, web, --json, --host, 0.0.0.0, --port, "8787"]
          {{- include "loopeng.container" $web | nindent 10 }}
          ports:
            - {name: http, containerPort: 8787}
          startupProbe:
            tcpSocket: {port: http}
            periodSeconds: 3
            failureThreshold: 60
          # Not /healthz, which fails while the database is down: a restart would not fix that.
          livenessProbe:
            tcpSocket: {port: http}
            periodSeconds: 20
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
      volumes: {{- include "loopeng.volumes" $web | nindent 8 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-web
  labels: {{- $labels | nindent 4 }}
  {{- include "loopeng.annotations" (list $) | nindent 2 }}
spec:
  selector: {{- $selector | nindent 4 }}
  ports:
    - {name: http, port: 8787, targetPort: http}
---
# Gives a Prometheus the address of each replica, even of one that has lost the database.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-metrics
  labels: {{- $labels | nindent 4 }}
  {{- include "loopeng.annotations" (list $) | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- $selector | nindent 4 }}
  ports:
    - {name: metrics, port: 8787, targetPort: http}
