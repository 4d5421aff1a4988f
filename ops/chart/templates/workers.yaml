{{- range $pool, $own := .Values.pools }}
{{- $values := include "loopeng.part" (list $ (mustMergeOverwrite (deepCopy $.Values.worker) $own) "worker") | fromYaml }}
{{- $name := printf "%s-worker-%s" (include "loopeng.name" $) $pool }}
{{- $component := list $ (print "worker-" $pool) }}
{{- $worker := dict "root" $ "part" $values "sandboxes" true }}
{{- if ge (int $values.cacheGB) (int $values.diskGB) }}
{{- fail (printf "pool %s: diskGB must be more than cacheGB, or its workers will be evicted" $pool) }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "loopeng.labels" $component | nindent 4 }}
  {{- include "loopeng.annotations" (list $) | nindent 2 }}
spec:
  {{- if not $values.autoscaling.enabled }}
  replicas: {{ $values.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "loopeng.selector" $component | nindent 6 }}
  template:
    metadata: {{- include "loopeng.podMetadata" (list $ $values (last $component)) | nindent 6 }}
    spec:
      {{- include "loopeng.pod" (list $ $values 10001) | nindent 6 }}
      # The drain period, plus time to requeue the runs that are still going.
      terminationGracePeriodSeconds: {{ add $values.drainSeconds 15 }}
      containers:
        - name: worker
          args:
            - loopeng
            - worker
            - --json
            - --pool={{ $pool }}
            - --slots={{ $values.slots }}
            - --grace={{ $values.drainSeconds }}
          {{- include "loopeng.container" $worker | nindent 10 }}
          {{- include "loopeng.alive" "worker" | nindent 10 }}
      volumes: {{- include "loopeng.volumes" $worker | nindent 8 }}
{{- end }}
