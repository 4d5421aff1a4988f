{{- if .Values.grafana.enabled }}
{{- $name := print (include "loopeng.name" .) "-grafana" }}
{{- $labels := include "loopeng.labels" (list . "grafana") }}
{{- $selector := include "loopeng.selector" (list . "grafana") }}

{{- /* A ConfigMap has no folders, so each file's path is restored when it is mounted. */}}
{{- $provisioning := dict }}
{{- $items := list }}
{{- range $file, $_ := .Files.Glob "files/provisioning/*/*.yml" }}
{{- $path := trimPrefix "files/provisioning/" $file }}
{{- $_ := set $provisioning (replace "/" "." $path) ($.Files.Get $file) }}
{{- $items = append $items (dict "key" (replace "/" "." $path) "path" $path) }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-provisioning
  labels: {{- $labels | nindent 4 }}
  {{- include "loopeng.annotations" (list $) | nindent 2 }}
data: {{- toYaml $provisioning | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboards
  labels: {{- $labels | nindent 4 }}
  {{- include "loopeng.annotations" (list $) | nindent 2 }}
data: {{- (.Files.Glob "files/dashboards/*.json").AsConfig | nindent 2 }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
  {{- include "loopeng.annotations" (list $) | nindent 2 }}
spec:
  serviceName: {{ $name }}
  # Otherwise a pod that cannot start would block the upgrade that fixes it.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    {{- /* Grafana looks for changed dashboards by itself, but reads these only when it starts. */}}
    {{- $checksum := dict "checksum/provisioning" (toYaml $provisioning | sha256sum) }}
    metadata: {{- include "loopeng.podMetadata" (list . .Values.grafana "grafana" $checksum) | nindent 6 }}
    spec:
      {{- include "loopeng.pod" (list . .Values.grafana 472) | nindent 6 }}
      containers:
        - name: grafana
          image: {{ quote .Values.grafana.image }}
          resources: {{- toYaml .Values.grafana.resources | nindent 12 }}
          {{- include "loopeng.unprivileged" . | nindent 10 }}
          env:
            - name: GF_SECURITY_ADMIN_PASSWORD
              {{ include "loopeng.secret" (list . "GRAFANA_PASSWORD") }}
            - name: LOOPENG_ALERT_WEBHOOK
              {{ include "loopeng.secret" (list . "LOOPENG_ALERT_WEBHOOK") }}
            - {name: GF_SERVER_ROOT_URL, value: {{ quote .Values.grafana.url }}}
            - {name: PROMETHEUS_URL, value: {{ include "loopeng.prometheusUrl" . | quote }}}
            - {name: LOOPENG_URL, value: {{ trimSuffix "/" .Values.url | quote }}}
            {{- include "loopeng.items" .Values.grafana.extraEnv | nindent 12 }}
          {{- include "loopeng.envFrom" .Values.grafana.envSecrets | nindent 10 }}
          ports:
            - {name: http, containerPort: 3000}
          startupProbe:
            tcpSocket: {port: http}
            periodSeconds: 5
            failureThreshold: 120
          livenessProbe:
            tcpSocket: {port: http}
            periodSeconds: 20
          readinessProbe:
            httpGet: {path: /api/health, port: http}
            timeoutSeconds: 5
          volumeMounts:
            - {name: data, mountPath: /var/lib/grafana}
            - {name: dashboards, mountPath: /var/lib/grafana/dashboards, readOnly: true}
            - {name: provisioning, mountPath: /etc/grafana/provisioning, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- include "loopeng.items" .Values.grafana.extraVolumeMounts | nindent 12 }}
      volumes:
        - name: dashboards
          configMap: {name: {{ $name }}-dashboards}
        - name: provisioning
          configMap:
            name: {{ $name }}-provisioning
            items: {{- toYaml $items | nindent 14 }}
        - name: tmp
          emptyDir: {sizeLimit: 1Gi}
        {{- include "loopeng.items" .Values.grafana.extraVolumes | nindent 8 }}
  {{- include "loopeng.claim" .Values.grafana.storage | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
  {{- include "loopeng.annotations" (list $) | nindent 2 }}
spec:
  selector: {{- $selector | nindent 4 }}
  ports:
    - {name: http, port: 3000, targetPort: http}
{{- end }}
