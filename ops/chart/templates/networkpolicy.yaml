{{- $policy := .Values.networkPolicy | default dict }}
{{- if $policy.enabled }}
{{- $users := $policy.users | default list }}
{{- $monitoring := $policy.monitoring | default list }}

{{- /* Refuse the values with which a part of the release would be cut off. */}}
{{- if not $policy.egress }}
{{- fail "networkPolicy.egress must allow PostgreSQL and Redis" }}
{{- end }}
{{- $hasIngress := or (.Values.ingress).enabled (and .Values.grafana.enabled (.Values.grafana.ingress).enabled) }}
{{- if and $hasIngress (not $users) }}
{{- fail "networkPolicy.users must select the Ingress controller" }}
{{- end }}
{{- $isRead := or (.Values.serviceMonitor).enabled (and (not .Values.prometheus.enabled) .Values.prometheus.url) }}
{{- range $own := .Values.pools }}
{{- $isRead = or $isRead (mustMergeOverwrite (deepCopy $.Values.worker) $own).autoscaling.enabled }}
{{- end }}
{{- if and $isRead (not $monitoring) }}
{{- fail "networkPolicy.monitoring must select your own Prometheus, or KEDA if it asks the chart's" }}
{{- end }}

{{- $pods := dict }}
{{- range list "web" "prometheus" "grafana" }}
{{- $_ := set $pods . (list (dict "podSelector" (dict "matchLabels" (include "loopeng.selector" (list $ .) | fromYaml)))) }}
{{- end }}

{{- /* To any address, because a node's DNS cache is not a pod. */}}
{{- $dns := list (dict "ports" (list (dict "port" 53 "protocol" "UDP") (dict "port" 53 "protocol" "TCP"))) }}
{{- $outside := concat $dns $policy.egress }}
{{- if dig "internet" true $policy }}
{{- /* Clouds keep their metadata services in the link-local and shared ranges, and Azure in the last. */}}
{{- $private := list "10.0.0.0/8" "172.16.0.0/12" "192.168.0.0/16" "169.254.0.0/16" "100.64.0.0/10" "168.63.129.16/32" }}
{{- $public := list (dict "ipBlock" (dict "cidr" "0.0.0.0/0" "except" $private)) (dict "ipBlock" (dict "cidr" "2000::/3")) }}
{{- $outside = append $outside (dict "to" $public) }}
{{- end }}

{{- /* For each component: who may connect to it, and where it may connect. */}}
{{- $rules := dict "migrate" (dict "egress" $outside) "beat" (dict "egress" $outside) }}
{{- range $pool, $_ := .Values.pools }}
{{- $_ := set $rules (print "worker-" $pool) (dict "egress" $outside) }}
{{- end }}
{{- $_ := set $rules "web" (dict "from" (concat $pods.prometheus $users $monitoring) "egress" $outside) }}
{{- if .Values.prometheus.enabled }}
{{- $_ := set $rules "prometheus" (dict "from" (concat $pods.grafana $monitoring) "egress" (append $dns (dict "to" $pods.web))) }}
{{- end }}
{{- if .Values.grafana.enabled }}
{{- $_ := set $rules "grafana" (dict "from" $users "egress" (append $outside (dict "to" (concat $pods.prometheus $monitoring)))) }}
{{- end }}

{{- range $component, $rule := $rules }}
{{- $hook := eq $component "migrate" | ternary (include "loopeng.forMigration" $ | fromYaml) dict }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "loopeng.name" $ }}-{{ $component }}
  labels: {{- include "loopeng.labels" (list $ $component) | nindent 4 }}
  {{- include "loopeng.annotations" (list $ $hook) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "loopeng.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- /* An empty `from` would let everyone in. */}}
  {{- with $rule.from }}
  ingress:
    - ports: [{port: http}]
      from: {{- toYaml . | nindent 8 }}
  {{- end }}
  egress: {{- toYaml $rule.egress | nindent 4 }}
{{- end }}
{{- end }}
