{{- $pools := dict }}
{{- $atZero := list }}
{{- $hasWorkerAlways := false }}
{{- range $pool, $own := .Values.pools }}
{{- $values := mustMergeOverwrite (deepCopy $.Values.worker) $own }}
{{- $scaling := $values.autoscaling }}
{{- if gt (int $scaling.min) (int $scaling.max) }}
{{- fail (printf "pool %s: autoscaling.min is more than autoscaling.max" $pool) }}
{{- end }}
{{- if $scaling.enabled }}
{{- $_ := set $pools $pool $values }}
{{- end }}
{{- if int (ternary $scaling.min $values.replicas $scaling.enabled) }}
{{- $hasWorkerAlways = true }}
{{- else if $scaling.enabled }}
{{- $atZero = append $atZero $pool }}
{{- end }}
{{- end }}
{{- /* Only workers poll repositories and act on webhooks. So if all can be gone, one pool wakes for that. */}}
{{- $poller := has "default" $atZero | ternary "default" (first $atZero) }}
{{- /* Zero for as long as the metrics can be read, and empty otherwise. */}}
{{- $zero := "0 * max(loopeng_beat_last_tick_timestamp_seconds)" }}

{{- range $pool, $values := $pools }}
{{- $name := printf "%s-worker-%s" (include "loopeng.name" $) $pool }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $name }}
  labels: {{- include "loopeng.labels" (list $ (print "worker-" $pool)) | nindent 4 }}
  {{- include "loopeng.annotations" (list $) | nindent 2 }}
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
        # A pool with no loop and no worker has no series.
        query: >-
          max(loopeng_queue_depth{pool="{{ $pool }}"} + loopeng_worker_slots_busy{pool="{{ $pool }}"})
          or {{ $zero }}
        threshold: {{ quote $values.slots }}
        # An empty result is an error, which keeps the size. Read as zero, it would shrink the pool.
        ignoreNullValues: "false"
    {{- if and (not $hasWorkerAlways) (eq $pool $poller) }}
    - type: prometheus
      metadata:
        serverAddress: {{ include "loopeng.prometheusUrl" $ | quote }}
        # 1 if no worker has polled for ten minutes, or ever.
        query: >-
          (time() - max(loopeng_background_job_last_success_timestamp_seconds{name="poll_repos"}) > bool 600)
          or 1 + {{ $zero }}
        threshold: "1"
        ignoreNullValues: "false"
    {{- end }}
{{- end }}
