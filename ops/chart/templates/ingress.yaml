{{- $sites := dict "web" (dict "ingress" .Values.ingress "url" .Values.url "key" "url") }}
{{- if .Values.grafana.enabled }}
{{- $_ := set $sites "grafana" (dict "ingress" .Values.grafana.ingress "url" .Values.grafana.url "key" "grafana.url") }}
{{- end }}
{{- range $component, $site := $sites }}
{{- $ingress := $site.ingress | default dict }}
{{- if $ingress.enabled }}
{{- $name := printf "%s-%s" (include "loopeng.name" $) $component }}
{{- $url := urlParse $site.url }}
{{- $host := lower $url.hostname }}
{{- if or (regexMatch "^(localhost|[0-9.]*|.*:.*)$" $host) (trimSuffix "/" $url.path) }}
{{- fail (printf "the Ingress takes its host from %s: set that to a public name with no path, such as https://loops.example" $site.key) }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $name }}
  labels: {{- include "loopeng.labels" (list $ $component) | nindent 4 }}
  {{- include "loopeng.annotations" (list $ $ingress.annotations) | nindent 2 }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $ingress.tlsSecret }}
  tls:
    - {hosts: [{{ quote $host }}], secretName: {{ quote . }}}
  {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: {service: {name: {{ $name }}, port: {name: http}}}
{{- end }}
{{- end }}
