{{- $budget := .Values.podDisruptionBudget | default dict }}
{{- if $budget.enabled }}
{{- $components := list "web" }}
{{- range $pool, $_ := .Values.pools }}
{{- $components = append $components (print "worker-" $pool) }}
{{- end }}
{{- range $component := $components }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "loopeng.name" $ }}-{{ $component }}
  labels: {{- include "loopeng.labels" (list $ $component) | nindent 4 }}
  {{- include "loopeng.annotations" (list $) | nindent 2 }}
spec:
  # Not minAvailable, with which a pool of one worker would block a node's drain for ever.
  maxUnavailable: {{ $budget.maxUnavailable | default 1 }}
  {{- if semverCompare ">=1.27.0-0" $.Capabilities.KubeVersion.Version }}
  # No web replica is ready while the database is down, and that must not block a drain either.
  unhealthyPodEvictionPolicy: AlwaysAllow
  {{- end }}
  selector:
    matchLabels: {{- include "loopeng.selector" (list $ $component) | nindent 6 }}
{{- end }}
{{- end }}
