{{- $name := include "loopeng.name" . }}
{{- $labels := include "loopeng.labels" (list . "web") | fromYaml }}
{{- $monitor := .Values.serviceMonitor | default dict }}
{{- $rule := .Values.prometheusRule | default dict }}
{{- if $monitor.enabled }}
{{- $shipped := .Files.Get "files/prometheus.yml" | fromYaml }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{- merge (dict) $labels ($monitor.labels | default dict) | toYaml | nindent 4 }}
  {{- include "loopeng.annotations" (list .) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "loopeng.selector" (list . "web") | nindent 6 }}
  endpoints:
    # Only the headless Service has a port of this name, so each replica is scraped once.
    - port: metrics
      interval: {{ $shipped.global.scrape_interval }}
      {{- if .Values.secrets.metricsToken }}
      authorization:
        credentials: {name: {{ quote .Values.secrets.service }}, key: LOOPENG_METRICS_TOKEN}
      {{- end }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ (first $shipped.scrape_configs).job_name }}}
{{- end }}
{{- if $rule.enabled }}
{{- /* A shared Prometheus has no external label for this release, so the links get its URL here. */}}
{{- $url := printf "`%s`" (trimSuffix "/" .Values.url) }}
{{- $rules := .Files.Get "files/rules.yml" | fromYaml | toJson }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{- merge (dict) $labels ($rule.labels | default dict) | toYaml | nindent 4 }}
  {{- include "loopeng.annotations" (list .) | nindent 2 }}
spec: {{- regexReplaceAllLiteral "(\\$?\\.E|\\$e)xternalLabels\\.loopeng_url" $rules $url | fromJson | toYaml | nindent 2 }}
{{- end }}
