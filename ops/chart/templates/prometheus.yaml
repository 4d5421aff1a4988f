{{- if .Values.prometheus.enabled }}
{{- $name := print (include "loopeng.name" .) "-prometheus" }}
{{- $labels := include "loopeng.labels" (list . "prometheus") }}
{{- $selector := include "loopeng.selector" (list . "prometheus") }}

{{- /* The file that Compose uses, with this release's addresses. */}}
{{- $config := .Files.Get "files/prometheus.yml" | fromYaml }}
{{- $replicas := printf "%s-metrics.%s.svc" (include "loopeng.name" .) .Release.Namespace }}
{{- $_ := set (first (first $config.scrape_configs).dns_sd_configs) "names" (list $replicas) }}
{{- $_ := set $config.global.external_labels "loopeng_url" (trimSuffix "/" .Values.url) }}
{{- if .Values.secrets.metricsToken }}
{{- $_ := set (first $config.scrape_configs) "authorization" (dict "credentials_file" "/run/secrets/metrics/token") }}
{{- end }}
{{- $files := dict "prometheus.yml" (toYaml $config) "rules.yml" (.Files.Get "files/rules.yml") -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
  {{- include "loopeng.annotations" (list $) | nindent 2 }}
data: {{- toYaml $files | nindent 2 }}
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
    {{- $checksum := dict "checksum/config" (toYaml $files | sha256sum) }}
    metadata: {{- include "loopeng.podMetadata" (list . .Values.prometheus "prometheus" $checksum) | nindent 6 }}
    spec:
      {{- include "loopeng.pod" (list . .Values.prometheus 65534) | nindent 6 }}
      containers:
        - name: prometheus
          image: {{ quote .Values.prometheus.image }}
          args:
            - --config.file=/etc/prometheus/prometheus.yml
            - --storage.tsdb.path=/prometheus
            - --storage.tsdb.retention.time={{ .Values.prometheus.retention }}
          resources: {{- toYaml .Values.prometheus.resources | nindent 12 }}
          {{- include "loopeng.unprivileged" . | nindent 10 }}
          {{- with .Values.prometheus.extraEnv }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- include "loopeng.envFrom" .Values.prometheus.envSecrets | nindent 10 }}
          ports:
            - {name: http, containerPort: 9090}
          livenessProbe:
            httpGet: {path: /-/healthy, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /-/ready, port: http}
            timeoutSeconds: 5
          volumeMounts:
            - {name: config, mountPath: /etc/prometheus, readOnly: true}
            - {name: data, mountPath: /prometheus}
            {{- if .Values.secrets.metricsToken }}
            - {name: metrics-token, mountPath: /run/secrets/metrics, readOnly: true}
            {{- end }}
            {{- include "loopeng.items" .Values.prometheus.extraVolumeMounts | nindent 12 }}
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
        {{- if .Values.secrets.metricsToken }}
        - name: metrics-token
          secret:
            secretName: {{ quote .Values.secrets.service }}
            items: [{key: LOOPENG_METRICS_TOKEN, path: token}]
        {{- end }}
        {{- include "loopeng.items" .Values.prometheus.extraVolumes | nindent 8 }}
  {{- include "loopeng.claim" .Values.prometheus.storage | nindent 2 }}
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
    - {name: http, port: 9090, targetPort: http}
{{- end }}
