{{- range $pool, $own := .Values.pools }}
{{- $values := mustMergeOverwrite (deepCopy $.Values.worker) $own }}
{{- $name := printf "%s-worker-%s" (include "loopeng.name" $) $pool }}
{{- $component := list $ (print "worker-" $pool) }}
{{- $worker := dict "root" $ "part" $values "sandboxes" true }}
{{- if ge (int $values.cacheGB) (int $values.diskGB) }}
{{- fail (printf "pool %s: diskGB must be more than cacheGB, or its workers will be evicted" $pool) }}
{{- end }}
{{- if gt (int $values.autoscaling.min) (int $values.autoscaling.max) }}
{{- fail (printf "pool %s: autoscaling.min is more than autoscaling.max" $pool) }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "loopeng.labels" $component | nindent 4 }}
spec:
  {{- if not $values.autoscaling.enabled }}
  replicas: {{ $values.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "loopeng.selector" $component | nindent 6 }}
  template:
    metadata:
      labels: {{- include "loopeng.labels" $component | nindent 8 }}
    spec:
      {{- include "loopeng.pod" (list $ 10001) | nindent 6 }}
      # The drain period, plus time to requeue the runs that are still going.
      terminationGracePeriodSeconds: {{ add $values.drainSeconds 15 }}
      nodeSelector: {{- toYaml $values.nodeSelector | nindent 8 }}
      tolerations: {{- toYaml $values.tolerations | nindent 8 }}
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
{{- if $values.autoscaling.enabled }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $name }}
  labels: {{- include "loopeng.labels" $component | nindent 4 }}
spec:
  scaleTargetRef: {name: {{ $name }}}
  minReplicaCount: {{ $values.autoscaling.min }}
  maxReplicaCount: {{ $values.autoscaling.max }}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ include "loopeng.prometheusUrl" $ | quote }}
        # Busy slots count too. Otherwise a pool would shrink as soon as its queue is empty.
        # Every web replica reports the same numbers, hence max.
        query: >-
          max(loopeng_queue_depth{pool="{{ $pool }}"} + loopeng_worker_slots_busy{pool="{{ $pool }}"})
        threshold: {{ quote $values.slots }}
        # An empty result is an error, which keeps the size. Read as zero, it would shrink the pool.
        ignoreNullValues: "false"
{{- end }}
{{- end }}
