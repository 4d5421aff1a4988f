# Generated from ops/monitoring by `make monitoring`.
apiVersion: 1
groups:
  - name: loopeng
    folder: loopeng
    interval: 30s
    rules:
      - uid: loopeng-exporter-gone
        title: LoopengExporterGone
        condition: B
        data:
          - refId: A
            datasourceUid: loopeng
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              expr: absent(loopeng_beat_last_tick_timestamp_seconds)
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            model:
              refId: B
              type: math
              expression: is_number($A)
        for: 5m
        noDataState: OK
        execErrState: Alerting
        labels:
          severity: page
          url: $LOOPENG_URL/
          runbook_url: $LOOPENG_URL/runbooks/LoopengExporterGone
        annotations:
          summary: "loopeng's metrics cannot be read: web, its database or Prometheus is down."
          runbook: ops/runbooks/LoopengExporterGone.md
          dashboard_url: '{{ externalURL }}d/loopeng-workers'
      - uid: loopeng-beat-stopped
        title: LoopengBeatStopped
        condition: B
        data:
          - refId: A
            datasourceUid: loopeng
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              expr: time() - max(loopeng_beat_last_tick_timestamp_seconds) > 120
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            model:
              refId: B
              type: math
              expression: is_number($A)
        for: 3m
        noDataState: OK
        execErrState: KeepLast
        labels:
          severity: page
          url: $LOOPENG_URL/
          runbook_url: $LOOPENG_URL/runbooks/LoopengBeatStopped
        annotations:
          summary: Beat, the scheduler, {{ if .Values.A.Value }}{{ if lt .Values.A.Value 1000000000.0 }}stopped {{ humanizeDuration .Values.A.Value }} ago{{ else }}has never run{{ end }}{{ else }}has never run{{ end }}, so no scheduled run starts.
          runbook: ops/runbooks/LoopengBeatStopped.md
          dashboard_url: '{{ externalURL }}d/loopeng-workers'
      - uid: loopeng-no-workers
        title: LoopengNoWorkers
        condition: B
        data:
          - refId: A
            datasourceUid: loopeng
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              expr: |-
                (max(loopeng_queue_oldest_wait_seconds) > 300 or (max(loopeng_queue_oldest_wait_seconds) unless on () time() - max by (name) (loopeng_background_job_last_success_timestamp_seconds{name="poll_repos"}) <= 900))
                and on () sum(max by (pool) (loopeng_workers)) == 0
                and on () max by (repo, loop) (loopeng_loop_paused) == 0
                unless on () time() - max(loopeng_beat_last_tick_timestamp_seconds) > 120
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            model:
              refId: B
              type: math
              expression: is_number($A)
        for: 5m
        noDataState: OK
        execErrState: KeepLast
        labels:
          severity: page
          url: $LOOPENG_URL/workers
          runbook_url: $LOOPENG_URL/runbooks/LoopengNoWorkers
        annotations:
          summary: No worker is running, so no run starts{{ if .Values.A.Value }}. The oldest has waited {{ humanizeDuration .Values.A.Value }}.{{ else }} and no repository is polled.{{ end }}
          runbook: ops/runbooks/LoopengNoWorkers.md
          dashboard_url: '{{ externalURL }}d/loopeng-workers'
      - uid: loopeng-fleet-budget-spent
        title: LoopengFleetBudgetSpent
        condition: B
        data:
          - refId: A
            datasourceUid: loopeng
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              expr: bottomk(1, max by (period) (loopeng_fleet_budget_left_usd) / max by (period) (loopeng_fleet_budget_usd)) <= 0.05
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            model:
              refId: B
              type: math
              expression: is_number($A)
        for: 5m
        noDataState: OK
        execErrState: KeepLast
        labels:
          severity: page
          period: ''
          url: $LOOPENG_URL/
          runbook_url: $LOOPENG_URL/runbooks/LoopengFleetBudgetSpent
        annotations:
          summary: The fleet's budget for the {{ .Labels.period }} is spent,{{ if .Values.A.Value }} with {{ humanizePercentage .Values.A.Value }} left,{{ end }} so no loop can pay for a model.
          runbook: ops/runbooks/LoopengFleetBudgetSpent.md
          dashboard_url: '{{ externalURL }}d/loopeng-fleet'
      - uid: loopeng-runaway-spend
        title: LoopengRunawaySpend
        condition: B
        data:
          - refId: A
            datasourceUid: loopeng
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              expr: |-
                (sum(max by (repo, loop) (last_over_time(loopeng_run_cost_usd_sum[10m]))) - sum(max by (repo, loop) (last_over_time(loopeng_run_cost_usd_sum[10m] offset 1h)))) > 20
                and (sum(max by (repo, loop) (last_over_time(loopeng_run_cost_usd_sum[10m]))) - sum(max by (repo, loop) (last_over_time(loopeng_run_cost_usd_sum[10m] offset 1h)))) > 3 * (sum(max by (repo, loop) (last_over_time(loopeng_run_cost_usd_sum[10m] offset 21h))) - sum(max by (repo, loop) (last_over_time(loopeng_run_cost_usd_sum[10m] offset 27h))))
                unless (sum(max by (repo, loop) (last_over_time(loopeng_run_cost_usd_sum[10m]))) - sum(max by (repo, loop) (last_over_time(loopeng_run_cost_usd_sum[10m] offset 1h)))) <= 3 * (sum(max by (repo, loop) (last_over_time(loopeng_run_cost_usd_sum[10m] offset 165h))) - sum(max by (repo, loop) (last_over_time(loopeng_run_cost_usd_sum[10m] offset 171h))))
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            model:
              refId: B
              type: math
              expression: is_number($A)
        for: 5m
        noDataState: OK
        execErrState: KeepLast
        labels:
          severity: page
          url: $LOOPENG_URL/
          runbook_url: $LOOPENG_URL/runbooks/LoopengRunawaySpend
        annotations:
          summary: The fleet spent {{ if .Values.A.Value }}{{ printf "%.2f" .Values.A.Value }} dollars{{ end }} in the last hour, far more than is usual at this time.
          runbook: ops/runbooks/LoopengRunawaySpend.md
          dashboard_url: '{{ externalURL }}d/loopeng-fleet'
      - uid: loopeng-fleet-budget-low
        title: LoopengFleetBudgetLow
        condition: B
        data:
          - refId: A
            datasourceUid: loopeng
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              expr: |-
                max by (period) (loopeng_fleet_budget_left_usd) / max by (period) (loopeng_fleet_budget_usd) < 0.2
                and max by (period) (loopeng_fleet_budget_left_usd) / max by (period) (loopeng_fleet_budget_usd) < on (period) (label_replace(1 - hour() / 24, "period", "day", "", "") or label_replace(1 - (day_of_month() - 1) / days_in_month(), "period", "month", "", ""))
                unless on () bottomk(1, max by (period) (loopeng_fleet_budget_left_usd) / max by (period) (loopeng_fleet_budget_usd)) <= 0.05
                or on (period) 0 * max by (period) (ALERTS{alertname="LoopengFleetBudgetLow"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            model:
              refId: B
              type: math
              expression: is_number($A)
        for: 15m
        noDataState: OK
        execErrState: KeepLast
        labels:
          severity: ticket
          url: $LOOPENG_URL/
          runbook_url: $LOOPENG_URL/runbooks/LoopengFleetBudgetLow
        annotations:
          summary: "At this rate the fleet's budget will run out before the {{ .Labels.period }} ends{{ if .Values.A.Value }}: {{ humanizePercentage .Values.A.Value }} is left{{ end }}."
          runbook: ops/runbooks/LoopengFleetBudgetLow.md
          dashboard_url: '{{ externalURL }}d/loopeng-fleet'
      - uid: loopeng-worker-sick
        title: LoopengWorkerSick
        condition: B
        data:
          - refId: A
            datasourceUid: loopeng
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              expr: |-
                topk by (worker, pool) (1, max by (worker, pool, cause) (loopeng_worker_sick))
                * on (worker, pool) group_left () (max by (worker, pool) (loopeng_worker_disk_free_bytes) or 0 * max by (worker, pool) (loopeng_worker_info))
                or on (worker, pool) 0 * max by (worker, pool) (ALERTS{alertname="LoopengWorkerSick", alertstate="firing"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            model:
              refId: B
              type: math
              expression: is_number($A)
        for: 90s
        noDataState: OK
        execErrState: KeepLast
        labels:
          severity: ticket
          cause: ''
          url: $LOOPENG_URL/workers
          runbook_url: $LOOPENG_URL/runbooks/LoopengWorkerSick
        annotations:
          summary: 'The worker {{ .Labels.worker }} of the pool {{ .Labels.pool }} takes no runs: it {{ with .Labels.cause }}{{ if eq . "silent" }}is silent{{ else if eq . "down" }}cannot be reached, or answers with errors{{ else if eq . "denied" }}refuses the credentials{{ else if eq . "limited" }}limits the rate of requests{{ else if eq . "missing" }}does not have the repository or its branch{{ else if eq . "no_key" }}has no key on the workers{{ else if eq . "no_credit" }}says that the account has no credit{{ else if eq . "disk_full" }}has run out of disk space{{ else if eq . "cannot_write" }}cannot write files{{ else if eq . "cannot_run" }}cannot run git or its sandbox{{ else if eq . "damaged_cache" }}had a damaged mirror{{ else }}{{ . }}{{ end }}{{ else }}fails{{ end }}{{ if .Values.A.Value }}. Its home has {{ humanize1024 .Values.A.Value }}B free{{ end }}.'
          runbook: ops/runbooks/LoopengWorkerSick.md
          dashboard_url: '{{ externalURL }}d/loopeng-workers'
      - uid: loopeng-provider-failing
        title: LoopengProviderFailing
        condition: B
        data:
          - refId: A
            datasourceUid: loopeng
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              expr: |-
                topk by (provider) (1, max by (provider, cause) (loopeng_provider_failing_loops))
                or on (provider) 0 * max by (provider) (ALERTS{alertname="LoopengProviderFailing", alertstate="firing"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            model:
              refId: B
              type: math
              expression: is_number($A)
        for: 90s
        noDataState: OK
        execErrState: KeepLast
        labels:
          severity: ticket
          cause: ''
          url: $LOOPENG_URL/
          runbook_url: $LOOPENG_URL/runbooks/LoopengProviderFailing
        annotations:
          summary: The model provider {{ .Labels.provider }} {{ with .Labels.cause }}{{ if eq . "silent" }}is silent{{ else if eq . "down" }}cannot be reached, or answers with errors{{ else if eq . "denied" }}refuses the credentials{{ else if eq . "limited" }}limits the rate of requests{{ else if eq . "missing" }}does not have the repository or its branch{{ else if eq . "no_key" }}has no key on the workers{{ else if eq . "no_credit" }}says that the account has no credit{{ else if eq . "disk_full" }}has run out of disk space{{ else if eq . "cannot_write" }}cannot write files{{ else if eq . "cannot_run" }}cannot run git or its sandbox{{ else if eq . "damaged_cache" }}had a damaged mirror{{ else }}{{ . }}{{ end }}{{ else }}fails{{ end }}{{ if .Values.A.Value }}, which stops {{ printf "%.0f" .Values.A.Value }} of the loops{{ end }}.
          runbook: ops/runbooks/LoopengProviderFailing.md
          dashboard_url: '{{ externalURL }}d/loopeng-workers'
      - uid: loopeng-host-unreachable
        title: LoopengHostUnreachable
        condition: B
        data:
          - refId: A
            datasourceUid: loopeng
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              expr: |-
                topk by (host) (1, max by (host, cause) (loopeng_host_failing_repos))
                * on (host) group_left (repos) count_values by (host) ("repos", max by (host) (loopeng_host_repos))
                or on (host) 0 * max by (host) (ALERTS{alertname="LoopengHostUnreachable", alertstate="firing"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            model:
              refId: B
              type: math
              expression: is_number($A)
        for: 90s
        noDataState: OK
        execErrState: KeepLast
        labels:
          severity: ticket
          cause: ''
          repos: ''
          url: $LOOPENG_URL/
          runbook_url: $LOOPENG_URL/runbooks/LoopengHostUnreachable
        annotations:
          summary: The host {{ .Labels.host }} {{ with .Labels.cause }}{{ if eq . "silent" }}is silent{{ else if eq . "down" }}cannot be reached, or answers with errors{{ else if eq . "denied" }}refuses the credentials{{ else if eq . "limited" }}limits the rate of requests{{ else if eq . "missing" }}does not have the repository or its branch{{ else if eq . "no_key" }}has no key on the workers{{ else if eq . "no_credit" }}says that the account has no credit{{ else if eq . "disk_full" }}has run out of disk space{{ else if eq . "cannot_write" }}cannot write files{{ else if eq . "cannot_run" }}cannot run git or its sandbox{{ else if eq . "damaged_cache" }}had a damaged mirror{{ else }}{{ . }}{{ end }}{{ else }}fails{{ end }}{{ if .Values.A.Value }}, for {{ printf "%.0f" .Values.A.Value }} of its {{ .Labels.repos }} repositories{{ end }}.
          runbook: ops/runbooks/LoopengHostUnreachable.md
          dashboard_url: '{{ externalURL }}d/loopeng-fleet'
      - uid: loopeng-pool-has-no-worker
        title: LoopengPoolHasNoWorker
        condition: B
        data:
          - refId: A
            datasourceUid: loopeng
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              expr: |-
                max by (pool, owner) (max by (repo, loop, owner, pool) (loopeng_loop_info) unless on (repo, loop) max by (repo, loop) (loopeng_loop_paused) == 1) * on (pool) group_left () max by (pool) (loopeng_queue_oldest_wait_seconds)
                and on (pool) (max by (pool) (loopeng_queue_oldest_wait_seconds) > 600 or max by (pool) (loopeng_pool_late_loops{cause="no_worker"}))
                and on (pool) max by (pool) (loopeng_workers_ready) == 0
                unless on (pool) loopeng_worker_sick
                unless on () sum(max by (pool) (loopeng_workers)) == 0
                or on (pool, owner) 0 * max by (pool, owner) (ALERTS{alertname="LoopengPoolHasNoWorker", alertstate="firing"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            model:
              refId: B
              type: math
              expression: is_number($A)
        for: 5m
        noDataState: OK
        execErrState: KeepLast
        labels:
          severity: ticket
          url: $LOOPENG_URL/workers
          runbook_url: $LOOPENG_URL/runbooks/LoopengPoolHasNoWorker
        annotations:
          summary: The pool {{ .Labels.pool }} has no worker that takes runs{{ if .Values.A.Value }}, and a run has waited {{ humanizeDuration .Values.A.Value }}{{ end }}.
          runbook: ops/runbooks/LoopengPoolHasNoWorker.md
          dashboard_url: '{{ externalURL }}d/loopeng-workers'
      - uid: loopeng-queue-waits
        title: LoopengQueueWaits
        condition: B
        data:
          - refId: A
            datasourceUid: loopeng
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              expr: |-
                max by (pool, owner) (max by (repo, loop, owner, pool) (loopeng_loop_info) unless on (repo, loop) max by (repo, loop) (loopeng_loop_paused) == 1) * on (pool) group_left () max by (pool) (loopeng_queue_oldest_wait_seconds) > 600
                unless on (pool) max by (pool) (loopeng_workers_ready) == 0
                or on (pool, owner) 0 * max by (pool, owner) (ALERTS{alertname="LoopengQueueWaits"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            model:
              refId: B
              type: math
              expression: is_number($A)
        for: 15m
        noDataState: OK
        execErrState: KeepLast
        labels:
          severity: ticket
          url: $LOOPENG_URL/workers
          runbook_url: $LOOPENG_URL/runbooks/LoopengQueueWaits
        annotations:
          summary: A run has waited {{ if .Values.A.Value }}{{ humanizeDuration .Values.A.Value }}{{ else }}more than ten minutes{{ end }} for a slot in the pool {{ .Labels.pool }}.
          runbook: ops/runbooks/LoopengQueueWaits.md
          dashboard_url: '{{ externalURL }}d/loopeng-workers'
      - uid: loopeng-background-job-stopped
        title: LoopengBackgroundJobStopped
        condition: B
        data:
          - refId: A
            datasourceUid: loopeng
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              expr: |-
                time() - max by (name) (loopeng_background_job_last_success_timestamp_seconds) > 2 * max by (name) (loopeng_background_job_interval_seconds) + 300
                and on () max by (pool) (max_over_time(loopeng_workers_ready[15m])) > 0
                or on (name) 0 * max by (name) (ALERTS{alertname="LoopengBackgroundJobStopped"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            model:
              refId: B
              type: math
              expression: is_number($A)
        for: 15m
        noDataState: OK
        execErrState: KeepLast
        labels:
          severity: ticket
          url: $LOOPENG_URL/
          runbook_url: $LOOPENG_URL/runbooks/LoopengBackgroundJobStopped
        annotations:
          summary: The background job {{ .Labels.name }} has not succeeded for {{ if .Values.A.Value }}{{ humanizeDuration .Values.A.Value }}{{ else }}too long{{ end }}.
          runbook: ops/runbooks/LoopengBackgroundJobStopped.md
          dashboard_url: '{{ externalURL }}d/loopeng-workers'
      - uid: loopeng-loop-broken
        title: LoopengLoopBroken
        condition: B
        data:
          - refId: A
            datasourceUid: loopeng
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              expr: |-
                max by (repo, loop, owner) (loopeng_loop_info)
                * on (repo, loop) group_left (cause, fault, check) topk by (repo, loop) (1, max by (repo, loop, cause, fault, check) (loopeng_loop_signal_figure{signal="broken"}) or on (repo, loop) 0 * max by (repo, loop, owner) (loopeng_loop_info))
                and on (repo, loop) loopeng_loop_unhealthy{signal="broken"} == 1
                unless on (repo, loop) loopeng_loop_signal_covered{signal="broken"}
                unless on (repo, loop) max by (repo, loop) (loopeng_loop_paused) == 1
                or on (repo, loop, owner) 0 * max by (repo, loop, owner) (ALERTS{alertname="LoopengLoopBroken"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            model:
              refId: B
              type: math
              expression: is_number($A)
        for: 15m
        noDataState: OK
        execErrState: KeepLast
        labels:
          severity: ticket
          cause: ''
          fault: ''
          check: ''
          url: $LOOPENG_URL/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}
          runbook_url: $LOOPENG_URL/runbooks/LoopengLoopBroken
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} has failed {{ if .Values.A.Value }}{{ printf "%.0f" .Values.A.Value }}{{ else }}several{{ end }} times in a row{{ if .Labels.cause }}: {{ with .Labels.cause }}{{ if eq . "gate_failed" }}no attempt passed the gate{{ else if eq . "conflict" }}the change conflicted with the main branch{{ else if eq . "run_budget" }}the budget of the run was spent{{ else if eq . "shared_budget" }}the budget of the day or the month was spent{{ else if eq . "timeout" }}the run passed its timeout{{ else if eq . "broken_base" }}its setup, a service or a check cannot run at the base{{ else if eq . "agent_asked" }}the agent asked for help{{ else if eq . "invalid" }}its settings are invalid{{ else if eq . "action_required" }}a program, a secret or a permission is missing{{ else if eq . "unavailable" }}something that it depends on did not answer{{ else if eq . "worker_lost" }}its workers died{{ else if eq . "internal" }}loopeng has a bug{{ else }}{{ . }}{{ end
            }}{{ end }}{{ end }}{{ if .Labels.check }} (the check {{ .Labels.check }}){{ end }}.'
          runbook: ops/runbooks/LoopengLoopBroken.md
          dashboard_url: '{{ externalURL }}d/loopeng-loop?var-repo={{ urlquery .Labels.repo }}&var-loop={{ urlquery .Labels.loop }}'
      - uid: loopeng-loop-degraded
        title: LoopengLoopDegraded
        condition: B
        data:
          - refId: A
            datasourceUid: loopeng
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              expr: |-
                max by (repo, loop, owner) (loopeng_loop_info)
                * on (repo, loop) group_left (cause, fault, check) topk by (repo, loop) (1, max by (repo, loop, cause, fault, check) (loopeng_loop_signal_figure{signal="degraded"}) or on (repo, loop) 0 * max by (repo, loop, owner) (loopeng_loop_info))
                and on (repo, loop) loopeng_loop_unhealthy{signal="degraded"} == 1
                unless on (repo, loop) loopeng_loop_signal_covered{signal="degraded"}
                unless on (repo, loop) max by (repo, loop) (loopeng_loop_paused) == 1
                or on (repo, loop, owner) 0 * max by (repo, loop, owner) (ALERTS{alertname="LoopengLoopDegraded"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            model:
              refId: B
              type: math
              expression: is_number($A)
        for: 15m
        noDataState: OK
        execErrState: KeepLast
        labels:
          severity: ticket
          cause: ''
          fault: ''
          check: ''
          url: $LOOPENG_URL/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}
          runbook_url: $LOOPENG_URL/runbooks/LoopengLoopDegraded
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} now fails {{ if .Values.A.Value }}{{ humanizePercentage .Values.A.Value }}{{ else }}more than usual{{ end }} of its runs{{ if .Labels.cause }}: {{ with .Labels.cause }}{{ if eq . "gate_failed" }}no attempt passed the gate{{ else if eq . "conflict" }}the change conflicted with the main branch{{ else if eq . "run_budget" }}the budget of the run was spent{{ else if eq . "shared_budget" }}the budget of the day or the month was spent{{ else if eq . "timeout" }}the run passed its timeout{{ else if eq . "broken_base" }}its setup, a service or a check cannot run at the base{{ else if eq . "agent_asked" }}the agent asked for help{{ else if eq . "invalid" }}its settings are invalid{{ else if eq . "action_required" }}a program, a secret or a permission is missing{{ else if eq . "unavailable" }}something that it depends on did not answer{{ else if eq . "worker_lost" }}its workers died{{ else if eq . "internal" }}loopeng has a bug{{ else }}{{
            . }}{{ end }}{{ end }}{{ end }}{{ if .Labels.check }} (the check {{ .Labels.check }}){{ end }}.'
          runbook: ops/runbooks/LoopengLoopDegraded.md
          dashboard_url: '{{ externalURL }}d/loopeng-loop?var-repo={{ urlquery .Labels.repo }}&var-loop={{ urlquery .Labels.loop }}'
      - uid: loopeng-loop-costly
        title: LoopengLoopCostly
        condition: B
        data:
          - refId: A
            datasourceUid: loopeng
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              expr: |-
                max by (repo, loop, owner) (loopeng_loop_info)
                * on (repo, loop) group_left (cause, fault, check) topk by (repo, loop) (1, max by (repo, loop, cause, fault, check) (loopeng_loop_signal_figure{signal="costly"}) or on (repo, loop) 0 * max by (repo, loop, owner) (loopeng_loop_info))
                and on (repo, loop) loopeng_loop_unhealthy{signal="costly"} == 1
                unless on (repo, loop) loopeng_loop_signal_covered{signal="costly"}
                unless on (repo, loop) max by (repo, loop) (loopeng_loop_paused) == 1
                or on (repo, loop, owner) 0 * max by (repo, loop, owner) (ALERTS{alertname="LoopengLoopCostly"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            model:
              refId: B
              type: math
              expression: is_number($A)
        for: 15m
        noDataState: OK
        execErrState: KeepLast
        labels:
          severity: ticket
          cause: ''
          fault: ''
          check: ''
          url: $LOOPENG_URL/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}
          runbook_url: $LOOPENG_URL/runbooks/LoopengLoopCostly
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} costs {{ if .Values.A.Value }}{{ printf "%.1f" .Values.A.Value }} times{{ else }}twice{{ end }} as much per run as before.'
          runbook: ops/runbooks/LoopengLoopCostly.md
          dashboard_url: '{{ externalURL }}d/loopeng-loop?var-repo={{ urlquery .Labels.repo }}&var-loop={{ urlquery .Labels.loop }}'
      - uid: loopeng-loop-slow
        title: LoopengLoopSlow
        condition: B
        data:
          - refId: A
            datasourceUid: loopeng
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              expr: |-
                max by (repo, loop, owner) (loopeng_loop_info)
                * on (repo, loop) group_left (cause, fault, check) topk by (repo, loop) (1, max by (repo, loop, cause, fault, check) (loopeng_loop_signal_figure{signal="slow"}) or on (repo, loop) 0 * max by (repo, loop, owner) (loopeng_loop_info))
                and on (repo, loop) loopeng_loop_unhealthy{signal="slow"} == 1
                unless on (repo, loop) loopeng_loop_signal_covered{signal="slow"}
                unless on (repo, loop) max by (repo, loop) (loopeng_loop_paused) == 1
                or on (repo, loop, owner) 0 * max by (repo, loop, owner) (ALERTS{alertname="LoopengLoopSlow"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            model:
              refId: B
              type: math
              expression: is_number($A)
        for: 15m
        noDataState: OK
        execErrState: KeepLast
        labels:
          severity: ticket
          cause: ''
          fault: ''
          check: ''
          url: $LOOPENG_URL/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}
          runbook_url: $LOOPENG_URL/runbooks/LoopengLoopSlow
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} takes {{ if .Values.A.Value }}{{ printf "%.1f" .Values.A.Value }} times{{ else }}twice{{ end }} as long per run as before.'
          runbook: ops/runbooks/LoopengLoopSlow.md
          dashboard_url: '{{ externalURL }}d/loopeng-loop?var-repo={{ urlquery .Labels.repo }}&var-loop={{ urlquery .Labels.loop }}'
      - uid: loopeng-loop-gate-shut
        title: LoopengLoopGateShut
        condition: B
        data:
          - refId: A
            datasourceUid: loopeng
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              expr: |-
                max by (repo, loop, owner) (loopeng_loop_info)
                * on (repo, loop) group_left (cause, fault, check) topk by (repo, loop) (1, max by (repo, loop, cause, fault, check) (loopeng_loop_signal_figure{signal="gate"}) or on (repo, loop) 0 * max by (repo, loop, owner) (loopeng_loop_info))
                and on (repo, loop) loopeng_loop_unhealthy{signal="gate"} == 1
                unless on (repo, loop) loopeng_loop_signal_covered{signal="gate"}
                unless on (repo, loop) max by (repo, loop) (loopeng_loop_paused) == 1
                or on (repo, loop, owner) 0 * max by (repo, loop, owner) (ALERTS{alertname="LoopengLoopGateShut"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            model:
              refId: B
              type: math
              expression: is_number($A)
        for: 15m
        noDataState: OK
        execErrState: KeepLast
        labels:
          severity: ticket
          cause: ''
          fault: ''
          check: ''
          url: $LOOPENG_URL/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}
          runbook_url: $LOOPENG_URL/runbooks/LoopengLoopGateShut
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} now fails its gate in {{ if .Values.A.Value }}{{ humanizePercentage .Values.A.Value }}{{ else }}more than usual{{ end }} of its attempts{{ if .Labels.check }} (the check {{ .Labels.check }}){{ end }}.'
          runbook: ops/runbooks/LoopengLoopGateShut.md
          dashboard_url: '{{ externalURL }}d/loopeng-loop?var-repo={{ urlquery .Labels.repo }}&var-loop={{ urlquery .Labels.loop }}'
      - uid: loopeng-loop-corrected
        title: LoopengLoopCorrected
        condition: B
        data:
          - refId: A
            datasourceUid: loopeng
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              expr: |-
                max by (repo, loop, owner) (loopeng_loop_info)
                * on (repo, loop) group_left (cause, fault, check) topk by (repo, loop) (1, max by (repo, loop, cause, fault, check) (loopeng_loop_signal_figure{signal="corrections"}) or on (repo, loop) 0 * max by (repo, loop, owner) (loopeng_loop_info))
                and on (repo, loop) loopeng_loop_unhealthy{signal="corrections"} == 1
                unless on (repo, loop) loopeng_loop_signal_covered{signal="corrections"}
                unless on (repo, loop) max by (repo, loop) (loopeng_loop_paused) == 1
                or on (repo, loop, owner) 0 * max by (repo, loop, owner) (ALERTS{alertname="LoopengLoopCorrected"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            model:
              refId: B
              type: math
              expression: is_number($A)
        for: 15m
        noDataState: OK
        execErrState: KeepLast
        labels:
          severity: ticket
          cause: ''
          fault: ''
          check: ''
          url: $LOOPENG_URL/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}
          runbook_url: $LOOPENG_URL/runbooks/LoopengLoopCorrected
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} now needs corrections to {{ if .Values.A.Value }}{{ humanizePercentage .Values.A.Value }}{{ else }}more than usual{{ end }} of its changes.'
          runbook: ops/runbooks/LoopengLoopCorrected.md
          dashboard_url: '{{ externalURL }}d/loopeng-loop?var-repo={{ urlquery .Labels.repo }}&var-loop={{ urlquery .Labels.loop }}'
      - uid: loopeng-loop-blocked
        title: LoopengLoopBlocked
        condition: B
        data:
          - refId: A
            datasourceUid: loopeng
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              expr: |-
                max by (repo, loop, owner) (loopeng_loop_info)
                * on (repo, loop) group_left (cause, fault, check) topk by (repo, loop) (1, max by (repo, loop, cause, fault, check) (loopeng_loop_signal_figure{signal="blocked"}) or on (repo, loop) 0 * max by (repo, loop, owner) (loopeng_loop_info))
                and on (repo, loop) loopeng_loop_unhealthy{signal="blocked"} == 1
                unless on (repo, loop) loopeng_loop_signal_covered{signal="blocked"}
                unless on (repo, loop) max by (repo, loop) (loopeng_loop_paused) == 1
                or on (repo, loop, owner) 0 * max by (repo, loop, owner) (ALERTS{alertname="LoopengLoopBlocked", alertstate="firing"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            model:
              refId: B
              type: math
              expression: is_number($A)
        for: 90s
        noDataState: OK
        execErrState: KeepLast
        labels:
          severity: ticket
          cause: ''
          fault: ''
          check: ''
          url: $LOOPENG_URL/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}
          runbook_url: $LOOPENG_URL/runbooks/LoopengLoopBlocked
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} is blocked and needs a person{{ if .Labels.fault }}: {{ with .Labels.fault }}{{ if eq . "provider" }}the model{{ else if eq . "repository" }}the repository{{ else if eq . "worker" }}the worker{{ else }}{{ . }}{{ end }}{{ end }} {{ with .Labels.cause }}{{ if eq . "silent" }}is silent{{ else if eq . "down" }}cannot be reached, or answers with errors{{ else if eq . "denied" }}refuses the credentials{{ else if eq . "limited" }}limits the rate of requests{{ else if eq . "missing" }}does not have the repository or its branch{{ else if eq . "no_key" }}has no key on the workers{{ else if eq . "no_credit" }}says that the account has no credit{{ else if eq . "disk_full" }}has run out of disk space{{ else if eq . "cannot_write" }}cannot write files{{ else if eq . "cannot_run" }}cannot run git or its sandbox{{ else if eq . "damaged_cache" }}had a damaged mirror{{ else }}{{ . }}{{ end }}{{ else }}fails{{ end }}{{ else }}{{ if .Labels.cause }}:
            {{ with .Labels.cause }}{{ if eq . "gate_failed" }}no attempt passed the gate{{ else if eq . "conflict" }}the change conflicted with the main branch{{ else if eq . "run_budget" }}the budget of the run was spent{{ else if eq . "shared_budget" }}the budget of the day or the month was spent{{ else if eq . "timeout" }}the run passed its timeout{{ else if eq . "broken_base" }}its setup, a service or a check cannot run at the base{{ else if eq . "agent_asked" }}the agent asked for help{{ else if eq . "invalid" }}its settings are invalid{{ else if eq . "action_required" }}a program, a secret or a permission is missing{{ else if eq . "unavailable" }}something that it depends on did not answer{{ else if eq . "worker_lost" }}its workers died{{ else if eq . "internal" }}loopeng has a bug{{ else }}{{ . }}{{ end }}{{ end }}{{ end }}{{ end }}{{ if .Labels.check }} (the check {{ .Labels.check }}){{ end }}.'
          runbook: ops/runbooks/LoopengLoopBlocked.md
          dashboard_url: '{{ externalURL }}d/loopeng-loop?var-repo={{ urlquery .Labels.repo }}&var-loop={{ urlquery .Labels.loop }}'
      - uid: loopeng-loop-stuck
        title: LoopengLoopStuck
        condition: B
        data:
          - refId: A
            datasourceUid: loopeng
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              expr: |-
                max by (repo, loop, owner) (loopeng_loop_info)
                * on (repo, loop) group_left (cause, fault, check) topk by (repo, loop) (1, max by (repo, loop, cause, fault, check) (loopeng_loop_signal_figure{signal="stuck"}) or on (repo, loop) 0 * max by (repo, loop, owner) (loopeng_loop_info))
                and on (repo, loop) loopeng_loop_unhealthy{signal="stuck"} == 1
                unless on (repo, loop) loopeng_loop_signal_covered{signal="stuck"}
                unless on (repo, loop) max by (repo, loop) (loopeng_loop_paused) == 1
                or on (repo, loop, owner) 0 * max by (repo, loop, owner) (ALERTS{alertname="LoopengLoopStuck", alertstate="firing"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            model:
              refId: B
              type: math
              expression: is_number($A)
        for: 90s
        noDataState: OK
        execErrState: KeepLast
        labels:
          severity: ticket
          cause: ''
          fault: ''
          check: ''
          url: $LOOPENG_URL/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}
          runbook_url: $LOOPENG_URL/runbooks/LoopengLoopStuck
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} has been stuck{{ if .Values.A.Value }} for {{ humanizeDuration .Values.A.Value }}{{ end }}{{ if .Labels.fault }}: {{ with .Labels.fault }}{{ if eq . "provider" }}the model{{ else if eq . "repository" }}the repository{{ else if eq . "worker" }}the worker{{ else }}{{ . }}{{ end }}{{ end }} {{ with .Labels.cause }}{{ if eq . "silent" }}is silent{{ else if eq . "down" }}cannot be reached, or answers with errors{{ else if eq . "denied" }}refuses the credentials{{ else if eq . "limited" }}limits the rate of requests{{ else if eq . "missing" }}does not have the repository or its branch{{ else if eq . "no_key" }}has no key on the workers{{ else if eq . "no_credit" }}says that the account has no credit{{ else if eq . "disk_full" }}has run out of disk space{{ else if eq . "cannot_write" }}cannot write files{{ else if eq . "cannot_run" }}cannot run git or its sandbox{{ else if eq . "damaged_cache" }}had a damaged mirror{{ else }}{{ . }}{{ end
            }}{{ else }}fails{{ end }}{{ end }}.'
          runbook: ops/runbooks/LoopengLoopStuck.md
          dashboard_url: '{{ externalURL }}d/loopeng-loop?var-repo={{ urlquery .Labels.repo }}&var-loop={{ urlquery .Labels.loop }}'
      - uid: loopeng-loop-invalid
        title: LoopengLoopInvalid
        condition: B
        data:
          - refId: A
            datasourceUid: loopeng
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              expr: |-
                max by (repo, loop, owner) (loopeng_loop_info)
                * on (repo, loop) group_left (cause, fault, check) topk by (repo, loop) (1, max by (repo, loop, cause, fault, check) (loopeng_loop_signal_figure{signal="invalid"}) or on (repo, loop) 0 * max by (repo, loop, owner) (loopeng_loop_info))
                and on (repo, loop) loopeng_loop_unhealthy{signal="invalid"} == 1
                unless on (repo, loop) loopeng_loop_signal_covered{signal="invalid"}
                unless on (repo, loop) max by (repo, loop) (loopeng_loop_paused) == 1
                or on (repo, loop, owner) 0 * max by (repo, loop, owner) (ALERTS{alertname="LoopengLoopInvalid"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            model:
              refId: B
              type: math
              expression: is_number($A)
        for: 15m
        noDataState: OK
        execErrState: KeepLast
        labels:
          severity: ticket
          cause: ''
          fault: ''
          check: ''
          url: $LOOPENG_URL/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}
          runbook_url: $LOOPENG_URL/runbooks/LoopengLoopInvalid
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} has an invalid loop file.'
          runbook: ops/runbooks/LoopengLoopInvalid.md
          dashboard_url: '{{ externalURL }}d/loopeng-loop?var-repo={{ urlquery .Labels.repo }}&var-loop={{ urlquery .Labels.loop }}'
      - uid: loopeng-loop-overdue
        title: LoopengLoopOverdue
        condition: B
        data:
          - refId: A
            datasourceUid: loopeng
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              expr: |-
                max by (repo, loop, owner) (loopeng_loop_info)
                * on (repo, loop) group_left (cause, fault, check) topk by (repo, loop) (1, max by (repo, loop, cause, fault, check) (loopeng_loop_signal_figure{signal="overdue"}) or on (repo, loop) 0 * max by (repo, loop, owner) (loopeng_loop_info))
                and on (repo, loop) loopeng_loop_unhealthy{signal="overdue"} == 1
                unless on (repo, loop) loopeng_loop_signal_covered{signal="overdue"}
                unless on (repo, loop) max by (repo, loop) (loopeng_loop_paused) == 1
                or on (repo, loop, owner) 0 * max by (repo, loop, owner) (ALERTS{alertname="LoopengLoopOverdue"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            model:
              refId: B
              type: math
              expression: is_number($A)
        for: 15m
        noDataState: OK
        execErrState: KeepLast
        labels:
          severity: ticket
          cause: ''
          fault: ''
          check: ''
          url: $LOOPENG_URL/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}
          runbook_url: $LOOPENG_URL/runbooks/LoopengLoopOverdue
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} has been due{{ if .Values.A.Value }} for {{ humanizeDuration .Values.A.Value }}{{ end }} and has not started.'
          runbook: ops/runbooks/LoopengLoopOverdue.md
          dashboard_url: '{{ externalURL }}d/loopeng-loop?var-repo={{ urlquery .Labels.repo }}&var-loop={{ urlquery .Labels.loop }}'
      - uid: loopeng-repo-unreachable
        title: LoopengRepoUnreachable
        condition: B
        data:
          - refId: A
            datasourceUid: loopeng
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              expr: |-
                topk by (repo, owner) (1,
                max by (repo, loop, owner) (loopeng_loop_info)
                * on (repo, loop) group_left (cause, fault, check) topk by (repo, loop) (1, max by (repo, loop, cause, fault, check) (loopeng_loop_signal_figure{signal="unreachable"}) or on (repo, loop) 0 * max by (repo, loop, owner) (loopeng_loop_info))
                and on (repo, loop) loopeng_loop_unhealthy{signal="unreachable"} == 1
                unless on (repo, loop) loopeng_loop_signal_covered{signal="unreachable"}
                unless on (repo, loop) max by (repo, loop) (loopeng_loop_paused) == 1
                )
                or on (repo, owner) 0 * max by (repo, owner) (ALERTS{alertname="LoopengRepoUnreachable", alertstate="firing"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            model:
              refId: B
              type: math
              expression: is_number($A)
        for: 90s
        noDataState: OK
        execErrState: KeepLast
        labels:
          severity: ticket
          loop: ''
          cause: ''
          fault: ''
          check: ''
          url: $LOOPENG_URL/
          runbook_url: $LOOPENG_URL/runbooks/LoopengRepoUnreachable
        annotations:
          summary: 'The repository {{ .Labels.repo }} has been unreachable{{ if .Values.A.Value }} for {{ humanizeDuration .Values.A.Value }}{{ end }}: its git remote or forge {{ with .Labels.cause }}{{ if eq . "silent" }}is silent{{ else if eq . "down" }}cannot be reached, or answers with errors{{ else if eq . "denied" }}refuses the credentials{{ else if eq . "limited" }}limits the rate of requests{{ else if eq . "missing" }}does not have the repository or its branch{{ else if eq . "no_key" }}has no key on the workers{{ else if eq . "no_credit" }}says that the account has no credit{{ else if eq . "disk_full" }}has run out of disk space{{ else if eq . "cannot_write" }}cannot write files{{ else if eq . "cannot_run" }}cannot run git or its sandbox{{ else if eq . "damaged_cache" }}had a damaged mirror{{ else }}{{ . }}{{ end }}{{ else }}fails{{ end }}.'
          runbook: ops/runbooks/LoopengRepoUnreachable.md
          dashboard_url: '{{ externalURL }}d/loopeng-fleet'
      - uid: loopeng-repo-flaky
        title: LoopengRepoFlaky
        condition: B
        data:
          - refId: A
            datasourceUid: loopeng
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              expr: |-
                topk by (repo, owner) (1,
                max by (repo, loop, owner) (loopeng_loop_info)
                * on (repo, loop) group_left (cause, fault, check) topk by (repo, loop) (1, max by (repo, loop, cause, fault, check) (loopeng_loop_signal_figure{signal="flaky"}) or on (repo, loop) 0 * max by (repo, loop, owner) (loopeng_loop_info))
                and on (repo, loop) loopeng_loop_unhealthy{signal="flaky"} == 1
                unless on (repo, loop) loopeng_loop_signal_covered{signal="flaky"}
                unless on (repo, loop) max by (repo, loop) (loopeng_loop_paused) == 1
                )
                or on (repo, owner) 0 * max by (repo, owner) (ALERTS{alertname="LoopengRepoFlaky"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            model:
              refId: B
              type: math
              expression: is_number($A)
        for: 15m
        noDataState: OK
        execErrState: KeepLast
        labels:
          severity: ticket
          loop: ''
          cause: ''
          fault: ''
          check: ''
          url: $LOOPENG_URL/
          runbook_url: $LOOPENG_URL/runbooks/LoopengRepoFlaky
        annotations:
          summary: 'The repository {{ .Labels.repo }} has flaky tests{{ if .Values.A.Value }}: {{ printf "%.0f" .Values.A.Value }} in the loop {{ .Labels.loop }}{{ end }}{{ if .Labels.check }} (the check {{ .Labels.check }}){{ end }}.'
          runbook: ops/runbooks/LoopengRepoFlaky.md
          dashboard_url: '{{ externalURL }}d/loopeng-fleet'
      - uid: loopeng-rollout-halted
        title: LoopengRolloutHalted
        condition: B
        data:
          - refId: A
            datasourceUid: loopeng
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              expr: |-
                max by (rollout, owner) (loopeng_rollout_halted) == 1
                or on (rollout, owner) 0 * max by (rollout, owner) (ALERTS{alertname="LoopengRolloutHalted", alertstate="firing"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            model:
              refId: B
              type: math
              expression: is_number($A)
        for: 90s
        noDataState: OK
        execErrState: KeepLast
        labels:
          severity: ticket
          url: $LOOPENG_URL/rollouts/{{ .Labels.rollout | reReplaceAll " " "%20" }}
          runbook_url: $LOOPENG_URL/runbooks/LoopengRolloutHalted
        annotations:
          summary: The rollout {{ .Labels.rollout }} is halted, and waits for a person.
          runbook: ops/runbooks/LoopengRolloutHalted.md
          dashboard_url: '{{ externalURL }}d/loopeng-fleet'
      - uid: loopeng-team-budget-spent
        title: LoopengTeamBudgetSpent
        condition: B
        data:
          - refId: A
            datasourceUid: loopeng
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              expr: |-
                max by (owner, period) (loopeng_team_budget_left_usd) / max by (owner, period) (loopeng_team_budget_usd) <= 0.1
                or on (owner, period) 0 * max by (owner, period) (ALERTS{alertname="LoopengTeamBudgetSpent"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            model:
              refId: B
              type: math
              expression: is_number($A)
        for: 15m
        noDataState: OK
        execErrState: KeepLast
        labels:
          severity: ticket
          url: $LOOPENG_URL/
          runbook_url: $LOOPENG_URL/runbooks/LoopengTeamBudgetSpent
        annotations:
          summary: 'The team {{ .Labels.owner }} has spent all or nearly all of its budget for the {{ .Labels.period }}{{ if .Values.A.Value }}: {{ humanizePercentage .Values.A.Value }} is left{{ end }}.'
          runbook: ops/runbooks/LoopengTeamBudgetSpent.md
          dashboard_url: '{{ externalURL }}d/loopeng-fleet'
      - uid: loopeng-loop-budget-spent
        title: LoopengLoopBudgetSpent
        condition: B
        data:
          - refId: A
            datasourceUid: loopeng
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              expr: |-
                max by (repo, loop, owner) (loopeng_loop_info) * on (repo, loop) group_left () (max by (repo, loop) (loopeng_loop_budget_left_usd) / max by (repo, loop) (loopeng_loop_budget_usd) <= 0.1)
                or on (repo, loop, owner) 0 * max by (repo, loop, owner) (ALERTS{alertname="LoopengLoopBudgetSpent"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            model:
              refId: B
              type: math
              expression: is_number($A)
        for: 15m
        noDataState: OK
        execErrState: KeepLast
        labels:
          severity: ticket
          url: $LOOPENG_URL/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}
          runbook_url: $LOOPENG_URL/runbooks/LoopengLoopBudgetSpent
        annotations:
          summary: "{{ .Labels.repo }}/{{ .Labels.loop }} has spent all or nearly all of today's budget{{ if .Values.A.Value }}: {{ humanizePercentage .Values.A.Value }} is left{{ end }}."
          runbook: ops/runbooks/LoopengLoopBudgetSpent.md
          dashboard_url: '{{ externalURL }}d/loopeng-loop?var-repo={{ urlquery .Labels.repo }}&var-loop={{ urlquery .Labels.loop }}'
      - uid: loopeng-loop-demoted
        title: LoopengLoopDemoted
        condition: B
        data:
          - refId: A
            datasourceUid: loopeng
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              expr: |-
                max by (repo, loop, owner) (loopeng_loop_info) * on (repo, loop) group_left () (time() - max by (repo, loop) (loopeng_loop_demoted_timestamp_seconds) < 259200)
                or on (repo, loop, owner) 0 * max by (repo, loop, owner) (ALERTS{alertname="LoopengLoopDemoted"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            model:
              refId: B
              type: math
              expression: is_number($A)
        for: 15m
        noDataState: OK
        execErrState: KeepLast
        labels:
          severity: ticket
          url: $LOOPENG_URL/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}
          runbook_url: $LOOPENG_URL/runbooks/LoopengLoopDemoted
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} had two bad changes, and has not merged without review{{ if .Values.A.Value }} for {{ humanizeDuration .Values.A.Value }}{{ else }} since{{ end }}.'
          runbook: ops/runbooks/LoopengLoopDemoted.md
          dashboard_url: '{{ externalURL }}d/loopeng-loop?var-repo={{ urlquery .Labels.repo }}&var-loop={{ urlquery .Labels.loop }}'
      - uid: loopeng-change-unreviewed
        title: LoopengChangeUnreviewed
        condition: B
        data:
          - refId: A
            datasourceUid: loopeng
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              expr: |-
                max by (repo, loop, owner) (loopeng_loop_info) * on (repo, loop) group_left () (max by (repo, loop) (loopeng_oldest_open_change_age_seconds) > 259200)
                or on (repo, loop, owner) 0 * max by (repo, loop, owner) (ALERTS{alertname="LoopengChangeUnreviewed"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            model:
              refId: B
              type: math
              expression: is_number($A)
        for: 15m
        noDataState: OK
        execErrState: KeepLast
        labels:
          severity: ticket
          url: $LOOPENG_URL/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}
          runbook_url: $LOOPENG_URL/runbooks/LoopengChangeUnreviewed
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} has a change that has waited {{ if .Values.A.Value }}{{ humanizeDuration .Values.A.Value }}{{ else }}three days{{ end }} for a review.'
          runbook: ops/runbooks/LoopengChangeUnreviewed.md
          dashboard_url: '{{ externalURL }}d/loopeng-loop?var-repo={{ urlquery .Labels.repo }}&var-loop={{ urlquery .Labels.loop }}'
