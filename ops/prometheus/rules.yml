# Generated from ops/monitoring by `make monitoring`.
groups:
  - name: loopeng
    interval: 30s
    rules:
      - alert: LoopengExporterGone
        expr: absent(loopeng_beat_last_tick_timestamp_seconds)
        for: 5m
        labels:
          severity: page
        annotations:
          summary: "loopeng's metrics cannot be read: web, its database or Prometheus is down."
          runbook: ops/runbooks/LoopengExporterGone.md
          url: '{{ .ExternalLabels.loopeng_url }}/'
          runbook_url: '{{ .ExternalLabels.loopeng_url }}/runbooks/LoopengExporterGone'
      - alert: LoopengBeatStopped
        expr: time() - max(loopeng_beat_last_tick_timestamp_seconds) > 120
        for: 3m
        labels:
          severity: page
        annotations:
          summary: Beat, the scheduler, {{ if .Value }}{{ if lt .Value 1000000000.0 }}stopped {{ humanizeDuration .Value }} ago{{ else }}has never run{{ end }}{{ else }}has never run{{ end }}, so no scheduled run starts.
          runbook: ops/runbooks/LoopengBeatStopped.md
          url: '{{ .ExternalLabels.loopeng_url }}/'
          runbook_url: '{{ .ExternalLabels.loopeng_url }}/runbooks/LoopengBeatStopped'
      - alert: LoopengNoWorkers
        expr: |-
          (max(loopeng_queue_oldest_wait_seconds) > 300 or (max(loopeng_queue_oldest_wait_seconds) unless on () time() - max by (name) (loopeng_background_job_last_success_timestamp_seconds{name="poll_repos"}) <= 900))
          and on () sum(max by (pool) (loopeng_workers)) == 0
          and on () max by (repo, loop) (loopeng_loop_paused) == 0
          unless on () time() - max(loopeng_beat_last_tick_timestamp_seconds) > 120
        for: 5m
        labels:
          severity: page
        annotations:
          summary: No worker is running, so no run starts{{ if .Value }}. The oldest has waited {{ humanizeDuration .Value }}.{{ else }} and no repository is polled.{{ end }}
          runbook: ops/runbooks/LoopengNoWorkers.md
          url: '{{ .ExternalLabels.loopeng_url }}/workers'
          runbook_url: '{{ .ExternalLabels.loopeng_url }}/runbooks/LoopengNoWorkers'
      - alert: LoopengFleetBudgetSpent
        expr: bottomk(1, max by (period) (loopeng_fleet_budget_left_usd) / max by (period) (loopeng_fleet_budget_usd)) <= 0.05
        for: 5m
        labels:
          severity: page
          period: ''
        annotations:
          summary: The fleet's budget for the {{ .Labels.period }} is spent,{{ if .Value }} with {{ humanizePercentage .Value }} left,{{ end }} so no loop can pay for a model.
          runbook: ops/runbooks/LoopengFleetBudgetSpent.md
          url: '{{ .ExternalLabels.loopeng_url }}/'
          runbook_url: '{{ .ExternalLabels.loopeng_url }}/runbooks/LoopengFleetBudgetSpent'
      - alert: LoopengRunawaySpend
        expr: |-
          (sum(max by (repo, loop) (last_over_time(loopeng_run_cost_usd_sum[10m]))) - sum(max by (repo, loop) (last_over_time(loopeng_run_cost_usd_sum[10m] offset 1h)))) > 20
          and (sum(max by (repo, loop) (last_over_time(loopeng_run_cost_usd_sum[10m]))) - sum(max by (repo, loop) (last_over_time(loopeng_run_cost_usd_sum[10m] offset 1h)))) > 3 * (sum(max by (repo, loop) (last_over_time(loopeng_run_cost_usd_sum[10m] offset 21h))) - sum(max by (repo, loop) (last_over_time(loopeng_run_cost_usd_sum[10m] offset 27h))))
          unless (sum(max by (repo, loop) (last_over_time(loopeng_run_cost_usd_sum[10m]))) - sum(max by (repo, loop) (last_over_time(loopeng_run_cost_usd_sum[10m] offset 1h)))) <= 3 * (sum(max by (repo, loop) (last_over_time(loopeng_run_cost_usd_sum[10m] offset 165h))) - sum(max by (repo, loop) (last_over_time(loopeng_run_cost_usd_sum[10m] offset 171h))))
        for: 5m
        labels:
          severity: page
        annotations:
          summary: The fleet spent {{ if .Value }}{{ printf "%.2f" .Value }} dollars{{ end }} in the last hour, far more than is usual at this time.
          runbook: ops/runbooks/LoopengRunawaySpend.md
          url: '{{ .ExternalLabels.loopeng_url }}/'
          runbook_url: '{{ .ExternalLabels.loopeng_url }}/runbooks/LoopengRunawaySpend'
      - alert: LoopengFleetBudgetLow
        expr: |-
          max by (period) (loopeng_fleet_budget_left_usd) / max by (period) (loopeng_fleet_budget_usd) < 0.2
          and max by (period) (loopeng_fleet_budget_left_usd) / max by (period) (loopeng_fleet_budget_usd) < on (period) (label_replace(1 - hour() / 24, "period", "day", "", "") or label_replace(1 - (day_of_month() - 1) / days_in_month(), "period", "month", "", ""))
          unless on () bottomk(1, max by (period) (loopeng_fleet_budget_left_usd) / max by (period) (loopeng_fleet_budget_usd)) <= 0.05
          or on (period) 0 * max by (period) (ALERTS{alertname="LoopengFleetBudgetLow"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: "At this rate the fleet's budget will run out before the {{ .Labels.period }} ends{{ if .Value }}: {{ humanizePercentage .Value }} is left{{ end }}."
          runbook: ops/runbooks/LoopengFleetBudgetLow.md
          url: '{{ .ExternalLabels.loopeng_url }}/'
          runbook_url: '{{ .ExternalLabels.loopeng_url }}/runbooks/LoopengFleetBudgetLow'
      - alert: LoopengWorkerSick
        expr: |-
          topk by (worker, pool) (1, max by (worker, pool, cause) (loopeng_worker_sick))
          * on (worker, pool) group_left () (max by (worker, pool) (loopeng_worker_disk_free_bytes) or 0 * max by (worker, pool) (loopeng_worker_info))
          or on (worker, pool) 0 * max by (worker, pool) (ALERTS{alertname="LoopengWorkerSick", alertstate="firing"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
        for: 90s
        labels:
          severity: ticket
          cause: ''
        annotations:
          summary: 'The worker {{ .Labels.worker }} of the pool {{ .Labels.pool }} takes no runs: it {{ with .Labels.cause }}{{ if eq . "silent" }}is silent{{ else if eq . "down" }}cannot be reached, or answers with errors{{ else if eq . "denied" }}refuses the credentials{{ else if eq . "limited" }}limits the rate of requests{{ else if eq . "missing" }}does not have the repository or its branch{{ else if eq . "no_key" }}has no key on the workers{{ else if eq . "no_credit" }}says that the account has no credit{{ else if eq . "disk_full" }}has run out of disk space{{ else if eq . "cannot_write" }}cannot write files{{ else if eq . "cannot_run" }}cannot run git or its sandbox{{ else if eq . "damaged_cache" }}had a damaged mirror{{ else }}{{ . }}{{ end }}{{ else }}fails{{ end }}{{ if .Value }}. Its home has {{ humanize1024 .Value }}B free{{ end }}.'
          runbook: ops/runbooks/LoopengWorkerSick.md
          url: '{{ .ExternalLabels.loopeng_url }}/workers'
          runbook_url: '{{ .ExternalLabels.loopeng_url }}/runbooks/LoopengWorkerSick'
      - alert: LoopengProviderFailing
        expr: |-
          topk by (provider) (1, max by (provider, cause) (loopeng_provider_failing_loops))
          or on (provider) 0 * max by (provider) (ALERTS{alertname="LoopengProviderFailing", alertstate="firing"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
        for: 90s
        labels:
          severity: ticket
          cause: ''
        annotations:
          summary: The model provider {{ .Labels.provider }} {{ with .Labels.cause }}{{ if eq . "silent" }}is silent{{ else if eq . "down" }}cannot be reached, or answers with errors{{ else if eq . "denied" }}refuses the credentials{{ else if eq . "limited" }}limits the rate of requests{{ else if eq . "missing" }}does not have the repository or its branch{{ else if eq . "no_key" }}has no key on the workers{{ else if eq . "no_credit" }}says that the account has no credit{{ else if eq . "disk_full" }}has run out of disk space{{ else if eq . "cannot_write" }}cannot write files{{ else if eq . "cannot_run" }}cannot run git or its sandbox{{ else if eq . "damaged_cache" }}had a damaged mirror{{ else }}{{ . }}{{ end }}{{ else }}fails{{ end }}{{ if .Value }}, which stops {{ printf "%.0f" .Value }} of the loops{{ end }}.
          runbook: ops/runbooks/LoopengProviderFailing.md
          url: '{{ .ExternalLabels.loopeng_url }}/'
          runbook_url: '{{ .ExternalLabels.loopeng_url }}/runbooks/LoopengProviderFailing'
      - alert: LoopengHostUnreachable
        expr: |-
          topk by (host) (1, max by (host, cause) (loopeng_host_failing_repos))
          * on (host) group_left (repos) count_values by (host) ("repos", max by (host) (loopeng_host_repos))
          or on (host) 0 * max by (host) (ALERTS{alertname="LoopengHostUnreachable", alertstate="firing"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
        for: 90s
        labels:
          severity: ticket
          cause: ''
          repos: ''
        annotations:
          summary: The host {{ .Labels.host }} {{ with .Labels.cause }}{{ if eq . "silent" }}is silent{{ else if eq . "down" }}cannot be reached, or answers with errors{{ else if eq . "denied" }}refuses the credentials{{ else if eq . "limited" }}limits the rate of requests{{ else if eq . "missing" }}does not have the repository or its branch{{ else if eq . "no_key" }}has no key on the workers{{ else if eq . "no_credit" }}says that the account has no credit{{ else if eq . "disk_full" }}has run out of disk space{{ else if eq . "cannot_write" }}cannot write files{{ else if eq . "cannot_run" }}cannot run git or its sandbox{{ else if eq . "damaged_cache" }}had a damaged mirror{{ else }}{{ . }}{{ end }}{{ else }}fails{{ end }}{{ if .Value }}, for {{ printf "%.0f" .Value }} of its {{ .Labels.repos }} repositories{{ end }}.
          runbook: ops/runbooks/LoopengHostUnreachable.md
          url: '{{ .ExternalLabels.loopeng_url }}/'
          runbook_url: '{{ .ExternalLabels.loopeng_url }}/runbooks/LoopengHostUnreachable'
      - alert: LoopengPoolHasNoWorker
        expr: |-
          max by (pool, owner) (max by (repo, loop, owner, pool) (loopeng_loop_info) unless on (repo, loop) max by (repo, loop) (loopeng_loop_paused) == 1) * on (pool) group_left () max by (pool) (loopeng_queue_oldest_wait_seconds)
          and on (pool) (max by (pool) (loopeng_queue_oldest_wait_seconds) > 600 or max by (pool) (loopeng_pool_late_loops{cause="no_worker"}))
          and on (pool) max by (pool) (loopeng_workers_ready) == 0
          unless on (pool) loopeng_worker_sick
          unless on () sum(max by (pool) (loopeng_workers)) == 0
          or on (pool, owner) 0 * max by (pool, owner) (ALERTS{alertname="LoopengPoolHasNoWorker", alertstate="firing"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
        for: 5m
        labels:
          severity: ticket
        annotations:
          summary: The pool {{ .Labels.pool }} has no worker that takes runs{{ if .Value }}, and a run has waited {{ humanizeDuration .Value }}{{ end }}.
          runbook: ops/runbooks/LoopengPoolHasNoWorker.md
          url: '{{ .ExternalLabels.loopeng_url }}/workers'
          runbook_url: '{{ .ExternalLabels.loopeng_url }}/runbooks/LoopengPoolHasNoWorker'
      - alert: LoopengQueueWaits
        expr: |-
          max by (pool, owner) (max by (repo, loop, owner, pool) (loopeng_loop_info) unless on (repo, loop) max by (repo, loop) (loopeng_loop_paused) == 1) * on (pool) group_left () max by (pool) (loopeng_queue_oldest_wait_seconds) > 600
          unless on (pool) max by (pool) (loopeng_workers_ready) == 0
          or on (pool, owner) 0 * max by (pool, owner) (ALERTS{alertname="LoopengQueueWaits"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: A run has waited {{ if .Value }}{{ humanizeDuration .Value }}{{ else }}more than ten minutes{{ end }} for a slot in the pool {{ .Labels.pool }}.
          runbook: ops/runbooks/LoopengQueueWaits.md
          url: '{{ .ExternalLabels.loopeng_url }}/workers'
          runbook_url: '{{ .ExternalLabels.loopeng_url }}/runbooks/LoopengQueueWaits'
      - alert: LoopengBackgroundJobStopped
        expr: |-
          time() - max by (name) (loopeng_background_job_last_success_timestamp_seconds) > 2 * max by (name) (loopeng_background_job_interval_seconds) + 300
          and on () max by (pool) (max_over_time(loopeng_workers_ready[15m])) > 0
          or on (name) 0 * max by (name) (ALERTS{alertname="LoopengBackgroundJobStopped"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: The background job {{ .Labels.name }} has not succeeded for {{ if .Value }}{{ humanizeDuration .Value }}{{ else }}too long{{ end }}.
          runbook: ops/runbooks/LoopengBackgroundJobStopped.md
          url: '{{ .ExternalLabels.loopeng_url }}/'
          runbook_url: '{{ .ExternalLabels.loopeng_url }}/runbooks/LoopengBackgroundJobStopped'
      - alert: LoopengLoopBroken
        expr: |-
          max by (repo, loop, owner) (loopeng_loop_info)
          * on (repo, loop) group_left (cause, fault, check) topk by (repo, loop) (1, max by (repo, loop, cause, fault, check) (loopeng_loop_signal_figure{signal="broken"}) or on (repo, loop) 0 * max by (repo, loop, owner) (loopeng_loop_info))
          and on (repo, loop) loopeng_loop_unhealthy{signal="broken"} == 1
          unless on (repo, loop) loopeng_loop_signal_covered{signal="broken"}
          unless on (repo, loop) max by (repo, loop) (loopeng_loop_paused) == 1
          or on (repo, loop, owner) 0 * max by (repo, loop, owner) (ALERTS{alertname="LoopengLoopBroken"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
        for: 15m
        labels:
          severity: ticket
          cause: ''
          fault: ''
          check: ''
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} has failed {{ if .Value }}{{ printf "%.0f" .Value }}{{ else }}several{{ end }} times in a row{{ if .Labels.cause }}: {{ with .Labels.cause }}{{ if eq . "gate_failed" }}no attempt passed the gate{{ else if eq . "conflict" }}the change conflicted with the main branch{{ else if eq . "run_budget" }}the budget of the run was spent{{ else if eq . "shared_budget" }}the budget of the day or the month was spent{{ else if eq . "timeout" }}the run passed its timeout{{ else if eq . "broken_base" }}its setup, a service or a check cannot run at the base{{ else if eq . "agent_asked" }}the agent asked for help{{ else if eq . "invalid" }}its settings are invalid{{ else if eq . "action_required" }}a program, a secret or a permission is missing{{ else if eq . "unavailable" }}something that it depends on did not answer{{ else if eq . "worker_lost" }}its workers died{{ else if eq . "internal" }}loopeng has a bug{{ else }}{{ . }}{{ end }}{{ end }}{{ end
            }}{{ if .Labels.check }} (the check {{ .Labels.check }}){{ end }}.'
          runbook: ops/runbooks/LoopengLoopBroken.md
          url: '{{ .ExternalLabels.loopeng_url }}/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}'
          runbook_url: '{{ .ExternalLabels.loopeng_url }}/runbooks/LoopengLoopBroken'
      - alert: LoopengLoopDegraded
        expr: |-
          max by (repo, loop, owner) (loopeng_loop_info)
          * on (repo, loop) group_left (cause, fault, check) topk by (repo, loop) (1, max by (repo, loop, cause, fault, check) (loopeng_loop_signal_figure{signal="degraded"}) or on (repo, loop) 0 * max by (repo, loop, owner) (loopeng_loop_info))
          and on (repo, loop) loopeng_loop_unhealthy{signal="degraded"} == 1
          unless on (repo, loop) loopeng_loop_signal_covered{signal="degraded"}
          unless on (repo, loop) max by (repo, loop) (loopeng_loop_paused) == 1
          or on (repo, loop, owner) 0 * max by (repo, loop, owner) (ALERTS{alertname="LoopengLoopDegraded"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
        for: 15m
        labels:
          severity: ticket
          cause: ''
          fault: ''
          check: ''
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} now fails {{ if .Value }}{{ humanizePercentage .Value }}{{ else }}more than usual{{ end }} of its runs{{ if .Labels.cause }}: {{ with .Labels.cause }}{{ if eq . "gate_failed" }}no attempt passed the gate{{ else if eq . "conflict" }}the change conflicted with the main branch{{ else if eq . "run_budget" }}the budget of the run was spent{{ else if eq . "shared_budget" }}the budget of the day or the month was spent{{ else if eq . "timeout" }}the run passed its timeout{{ else if eq . "broken_base" }}its setup, a service or a check cannot run at the base{{ else if eq . "agent_asked" }}the agent asked for help{{ else if eq . "invalid" }}its settings are invalid{{ else if eq . "action_required" }}a program, a secret or a permission is missing{{ else if eq . "unavailable" }}something that it depends on did not answer{{ else if eq . "worker_lost" }}its workers died{{ else if eq . "internal" }}loopeng has a bug{{ else }}{{ . }}{{ end }}{{ end
            }}{{ end }}{{ if .Labels.check }} (the check {{ .Labels.check }}){{ end }}.'
          runbook: ops/runbooks/LoopengLoopDegraded.md
          url: '{{ .ExternalLabels.loopeng_url }}/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}'
          runbook_url: '{{ .ExternalLabels.loopeng_url }}/runbooks/LoopengLoopDegraded'
      - alert: LoopengLoopCostly
        expr: |-
          max by (repo, loop, owner) (loopeng_loop_info)
          * on (repo, loop) group_left (cause, fault, check) topk by (repo, loop) (1, max by (repo, loop, cause, fault, check) (loopeng_loop_signal_figure{signal="costly"}) or on (repo, loop) 0 * max by (repo, loop, owner) (loopeng_loop_info))
          and on (repo, loop) loopeng_loop_unhealthy{signal="costly"} == 1
          unless on (repo, loop) loopeng_loop_signal_covered{signal="costly"}
          unless on (repo, loop) max by (repo, loop) (loopeng_loop_paused) == 1
          or on (repo, loop, owner) 0 * max by (repo, loop, owner) (ALERTS{alertname="LoopengLoopCostly"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
        for: 15m
        labels:
          severity: ticket
          cause: ''
          fault: ''
          check: ''
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} costs {{ if .Value }}{{ printf "%.1f" .Value }} times{{ else }}twice{{ end }} as much per run as before.'
          runbook: ops/runbooks/LoopengLoopCostly.md
          url: '{{ .ExternalLabels.loopeng_url }}/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}'
          runbook_url: '{{ .ExternalLabels.loopeng_url }}/runbooks/LoopengLoopCostly'
      - alert: LoopengLoopSlow
        expr: |-
          max by (repo, loop, owner) (loopeng_loop_info)
          * on (repo, loop) group_left (cause, fault, check) topk by (repo, loop) (1, max by (repo, loop, cause, fault, check) (loopeng_loop_signal_figure{signal="slow"}) or on (repo, loop) 0 * max by (repo, loop, owner) (loopeng_loop_info))
          and on (repo, loop) loopeng_loop_unhealthy{signal="slow"} == 1
          unless on (repo, loop) loopeng_loop_signal_covered{signal="slow"}
          unless on (repo, loop) max by (repo, loop) (loopeng_loop_paused) == 1
          or on (repo, loop, owner) 0 * max by (repo, loop, owner) (ALERTS{alertname="LoopengLoopSlow"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
        for: 15m
        labels:
          severity: ticket
          cause: ''
          fault: ''
          check: ''
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} takes {{ if .Value }}{{ printf "%.1f" .Value }} times{{ else }}twice{{ end }} as long per run as before.'
          runbook: ops/runbooks/LoopengLoopSlow.md
          url: '{{ .ExternalLabels.loopeng_url }}/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}'
          runbook_url: '{{ .ExternalLabels.loopeng_url }}/runbooks/LoopengLoopSlow'
      - alert: LoopengLoopGateShut
        expr: |-
          max by (repo, loop, owner) (loopeng_loop_info)
          * on (repo, loop) group_left (cause, fault, check) topk by (repo, loop) (1, max by (repo, loop, cause, fault, check) (loopeng_loop_signal_figure{signal="gate"}) or on (repo, loop) 0 * max by (repo, loop, owner) (loopeng_loop_info))
          and on (repo, loop) loopeng_loop_unhealthy{signal="gate"} == 1
          unless on (repo, loop) loopeng_loop_signal_covered{signal="gate"}
          unless on (repo, loop) max by (repo, loop) (loopeng_loop_paused) == 1
          or on (repo, loop, owner) 0 * max by (repo, loop, owner) (ALERTS{alertname="LoopengLoopGateShut"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
        for: 15m
        labels:
          severity: ticket
          cause: ''
          fault: ''
          check: ''
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} now fails its gate in {{ if .Value }}{{ humanizePercentage .Value }}{{ else }}more than usual{{ end }} of its attempts{{ if .Labels.check }} (the check {{ .Labels.check }}){{ end }}.'
          runbook: ops/runbooks/LoopengLoopGateShut.md
          url: '{{ .ExternalLabels.loopeng_url }}/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}'
          runbook_url: '{{ .ExternalLabels.loopeng_url }}/runbooks/LoopengLoopGateShut'
      - alert: LoopengLoopCorrected
        expr: |-
          max by (repo, loop, owner) (loopeng_loop_info)
          * on (repo, loop) group_left (cause, fault, check) topk by (repo, loop) (1, max by (repo, loop, cause, fault, check) (loopeng_loop_signal_figure{signal="corrections"}) or on (repo, loop) 0 * max by (repo, loop, owner) (loopeng_loop_info))
          and on (repo, loop) loopeng_loop_unhealthy{signal="corrections"} == 1
          unless on (repo, loop) loopeng_loop_signal_covered{signal="corrections"}
          unless on (repo, loop) max by (repo, loop) (loopeng_loop_paused) == 1
          or on (repo, loop, owner) 0 * max by (repo, loop, owner) (ALERTS{alertname="LoopengLoopCorrected"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
        for: 15m
        labels:
          severity: ticket
          cause: ''
          fault: ''
          check: ''
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} now needs corrections to {{ if .Value }}{{ humanizePercentage .Value }}{{ else }}more than usual{{ end }} of its changes.'
          runbook: ops/runbooks/LoopengLoopCorrected.md
          url: '{{ .ExternalLabels.loopeng_url }}/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}'
          runbook_url: '{{ .ExternalLabels.loopeng_url }}/runbooks/LoopengLoopCorrected'
      - alert: LoopengLoopBlocked
        expr: |-
          max by (repo, loop, owner) (loopeng_loop_info)
          * on (repo, loop) group_left (cause, fault, check) topk by (repo, loop) (1, max by (repo, loop, cause, fault, check) (loopeng_loop_signal_figure{signal="blocked"}) or on (repo, loop) 0 * max by (repo, loop, owner) (loopeng_loop_info))
          and on (repo, loop) loopeng_loop_unhealthy{signal="blocked"} == 1
          unless on (repo, loop) loopeng_loop_signal_covered{signal="blocked"}
          unless on (repo, loop) max by (repo, loop) (loopeng_loop_paused) == 1
          or on (repo, loop, owner) 0 * max by (repo, loop, owner) (ALERTS{alertname="LoopengLoopBlocked", alertstate="firing"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
        for: 90s
        labels:
          severity: ticket
          cause: ''
          fault: ''
          check: ''
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} is blocked and needs a person{{ if .Labels.fault }}: {{ with .Labels.fault }}{{ if eq . "provider" }}the model{{ else if eq . "repository" }}the repository{{ else if eq . "worker" }}the worker{{ else }}{{ . }}{{ end }}{{ end }} {{ with .Labels.cause }}{{ if eq . "silent" }}is silent{{ else if eq . "down" }}cannot be reached, or answers with errors{{ else if eq . "denied" }}refuses the credentials{{ else if eq . "limited" }}limits the rate of requests{{ else if eq . "missing" }}does not have the repository or its branch{{ else if eq . "no_key" }}has no key on the workers{{ else if eq . "no_credit" }}says that the account has no credit{{ else if eq . "disk_full" }}has run out of disk space{{ else if eq . "cannot_write" }}cannot write files{{ else if eq . "cannot_run" }}cannot run git or its sandbox{{ else if eq . "damaged_cache" }}had a damaged mirror{{ else }}{{ . }}{{ end }}{{ else }}fails{{ end }}{{ else }}{{ if .Labels.cause }}:
            {{ with .Labels.cause }}{{ if eq . "gate_failed" }}no attempt passed the gate{{ else if eq . "conflict" }}the change conflicted with the main branch{{ else if eq . "run_budget" }}the budget of the run was spent{{ else if eq . "shared_budget" }}the budget of the day or the month was spent{{ else if eq . "timeout" }}the run passed its timeout{{ else if eq . "broken_base" }}its setup, a service or a check cannot run at the base{{ else if eq . "agent_asked" }}the agent asked for help{{ else if eq . "invalid" }}its settings are invalid{{ else if eq . "action_required" }}a program, a secret or a permission is missing{{ else if eq . "unavailable" }}something that it depends on did not answer{{ else if eq . "worker_lost" }}its workers died{{ else if eq . "internal" }}loopeng has a bug{{ else }}{{ . }}{{ end }}{{ end }}{{ end }}{{ end }}{{ if .Labels.check }} (the check {{ .Labels.check }}){{ end }}.'
          runbook: ops/runbooks/LoopengLoopBlocked.md
          url: '{{ .ExternalLabels.loopeng_url }}/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}'
          runbook_url: '{{ .ExternalLabels.loopeng_url }}/runbooks/LoopengLoopBlocked'
      - alert: LoopengLoopStuck
        expr: |-
          max by (repo, loop, owner) (loopeng_loop_info)
          * on (repo, loop) group_left (cause, fault, check) topk by (repo, loop) (1, max by (repo, loop, cause, fault, check) (loopeng_loop_signal_figure{signal="stuck"}) or on (repo, loop) 0 * max by (repo, loop, owner) (loopeng_loop_info))
          and on (repo, loop) loopeng_loop_unhealthy{signal="stuck"} == 1
          unless on (repo, loop) loopeng_loop_signal_covered{signal="stuck"}
          unless on (repo, loop) max by (repo, loop) (loopeng_loop_paused) == 1
          or on (repo, loop, owner) 0 * max by (repo, loop, owner) (ALERTS{alertname="LoopengLoopStuck", alertstate="firing"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
        for: 90s
        labels:
          severity: ticket
          cause: ''
          fault: ''
          check: ''
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} has been stuck{{ if .Value }} for {{ humanizeDuration .Value }}{{ end }}{{ if .Labels.fault }}: {{ with .Labels.fault }}{{ if eq . "provider" }}the model{{ else if eq . "repository" }}the repository{{ else if eq . "worker" }}the worker{{ else }}{{ . }}{{ end }}{{ end }} {{ with .Labels.cause }}{{ if eq . "silent" }}is silent{{ else if eq . "down" }}cannot be reached, or answers with errors{{ else if eq . "denied" }}refuses the credentials{{ else if eq . "limited" }}limits the rate of requests{{ else if eq . "missing" }}does not have the repository or its branch{{ else if eq . "no_key" }}has no key on the workers{{ else if eq . "no_credit" }}says that the account has no credit{{ else if eq . "disk_full" }}has run out of disk space{{ else if eq . "cannot_write" }}cannot write files{{ else if eq . "cannot_run" }}cannot run git or its sandbox{{ else if eq . "damaged_cache" }}had a damaged mirror{{ else }}{{ . }}{{ end }}{{ else }}fails{{
            end }}{{ end }}.'
          runbook: ops/runbooks/LoopengLoopStuck.md
          url: '{{ .ExternalLabels.loopeng_url }}/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}'
          runbook_url: '{{ .ExternalLabels.loopeng_url }}/runbooks/LoopengLoopStuck'
      - alert: LoopengLoopInvalid
        expr: |-
          max by (repo, loop, owner) (loopeng_loop_info)
          * on (repo, loop) group_left (cause, fault, check) topk by (repo, loop) (1, max by (repo, loop, cause, fault, check) (loopeng_loop_signal_figure{signal="invalid"}) or on (repo, loop) 0 * max by (repo, loop, owner) (loopeng_loop_info))
          and on (repo, loop) loopeng_loop_unhealthy{signal="invalid"} == 1
          unless on (repo, loop) loopeng_loop_signal_covered{signal="invalid"}
          unless on (repo, loop) max by (repo, loop) (loopeng_loop_paused) == 1
          or on (repo, loop, owner) 0 * max by (repo, loop, owner) (ALERTS{alertname="LoopengLoopInvalid"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
        for: 15m
        labels:
          severity: ticket
          cause: ''
          fault: ''
          check: ''
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} has an invalid loop file.'
          runbook: ops/runbooks/LoopengLoopInvalid.md
          url: '{{ .ExternalLabels.loopeng_url }}/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}'
          runbook_url: '{{ .ExternalLabels.loopeng_url }}/runbooks/LoopengLoopInvalid'
      - alert: LoopengLoopOverdue
        expr: |-
          max by (repo, loop, owner) (loopeng_loop_info)
          * on (repo, loop) group_left (cause, fault, check) topk by (repo, loop) (1, max by (repo, loop, cause, fault, check) (loopeng_loop_signal_figure{signal="overdue"}) or on (repo, loop) 0 * max by (repo, loop, owner) (loopeng_loop_info))
          and on (repo, loop) loopeng_loop_unhealthy{signal="overdue"} == 1
          unless on (repo, loop) loopeng_loop_signal_covered{signal="overdue"}
          unless on (repo, loop) max by (repo, loop) (loopeng_loop_paused) == 1
          or on (repo, loop, owner) 0 * max by (repo, loop, owner) (ALERTS{alertname="LoopengLoopOverdue"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
        for: 15m
        labels:
          severity: ticket
          cause: ''
          fault: ''
          check: ''
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} has been due{{ if .Value }} for {{ humanizeDuration .Value }}{{ end }} and has not started.'
          runbook: ops/runbooks/LoopengLoopOverdue.md
          url: '{{ .ExternalLabels.loopeng_url }}/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}'
          runbook_url: '{{ .ExternalLabels.loopeng_url }}/runbooks/LoopengLoopOverdue'
      - alert: LoopengRepoUnreachable
        expr: |-
          topk by (repo, owner) (1,
          max by (repo, loop, owner) (loopeng_loop_info)
          * on (repo, loop) group_left (cause, fault, check) topk by (repo, loop) (1, max by (repo, loop, cause, fault, check) (loopeng_loop_signal_figure{signal="unreachable"}) or on (repo, loop) 0 * max by (repo, loop, owner) (loopeng_loop_info))
          and on (repo, loop) loopeng_loop_unhealthy{signal="unreachable"} == 1
          unless on (repo, loop) loopeng_loop_signal_covered{signal="unreachable"}
          unless on (repo, loop) max by (repo, loop) (loopeng_loop_paused) == 1
          )
          or on (repo, owner) 0 * max by (repo, owner) (ALERTS{alertname="LoopengRepoUnreachable", alertstate="firing"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
        for: 90s
        labels:
          severity: ticket
          loop: ''
          cause: ''
          fault: ''
          check: ''
        annotations:
          summary: 'The repository {{ .Labels.repo }} has been unreachable{{ if .Value }} for {{ humanizeDuration .Value }}{{ end }}: its git remote or forge {{ with .Labels.cause }}{{ if eq . "silent" }}is silent{{ else if eq . "down" }}cannot be reached, or answers with errors{{ else if eq . "denied" }}refuses the credentials{{ else if eq . "limited" }}limits the rate of requests{{ else if eq . "missing" }}does not have the repository or its branch{{ else if eq . "no_key" }}has no key on the workers{{ else if eq . "no_credit" }}says that the account has no credit{{ else if eq . "disk_full" }}has run out of disk space{{ else if eq . "cannot_write" }}cannot write files{{ else if eq . "cannot_run" }}cannot run git or its sandbox{{ else if eq . "damaged_cache" }}had a damaged mirror{{ else }}{{ . }}{{ end }}{{ else }}fails{{ end }}.'
          runbook: ops/runbooks/LoopengRepoUnreachable.md
          url: '{{ .ExternalLabels.loopeng_url }}/'
          runbook_url: '{{ .ExternalLabels.loopeng_url }}/runbooks/LoopengRepoUnreachable'
      - alert: LoopengRepoFlaky
        expr: |-
          topk by (repo, owner) (1,
          max by (repo, loop, owner) (loopeng_loop_info)
          * on (repo, loop) group_left (cause, fault, check) topk by (repo, loop) (1, max by (repo, loop, cause, fault, check) (loopeng_loop_signal_figure{signal="flaky"}) or on (repo, loop) 0 * max by (repo, loop, owner) (loopeng_loop_info))
          and on (repo, loop) loopeng_loop_unhealthy{signal="flaky"} == 1
          unless on (repo, loop) loopeng_loop_signal_covered{signal="flaky"}
          unless on (repo, loop) max by (repo, loop) (loopeng_loop_paused) == 1
          )
          or on (repo, owner) 0 * max by (repo, owner) (ALERTS{alertname="LoopengRepoFlaky"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
        for: 15m
        labels:
          severity: ticket
          loop: ''
          cause: ''
          fault: ''
          check: ''
        annotations:
          summary: 'The repository {{ .Labels.repo }} has flaky tests{{ if .Value }}: {{ printf "%.0f" .Value }} in the loop {{ .Labels.loop }}{{ end }}{{ if .Labels.check }} (the check {{ .Labels.check }}){{ end }}.'
          runbook: ops/runbooks/LoopengRepoFlaky.md
          url: '{{ .ExternalLabels.loopeng_url }}/'
          runbook_url: '{{ .ExternalLabels.loopeng_url }}/runbooks/LoopengRepoFlaky'
      - alert: LoopengRolloutHalted
        expr: |-
          max by (rollout, owner) (loopeng_rollout_halted) == 1
          or on (rollout, owner) 0 * max by (rollout, owner) (ALERTS{alertname="LoopengRolloutHalted", alertstate="firing"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
        for: 90s
        labels:
          severity: ticket
        annotations:
          summary: The rollout {{ .Labels.rollout }} is halted, and waits for a person.
          runbook: ops/runbooks/LoopengRolloutHalted.md
          url: '{{ .ExternalLabels.loopeng_url }}/rollouts/{{ .Labels.rollout | reReplaceAll " " "%20" }}'
          runbook_url: '{{ .ExternalLabels.loopeng_url }}/runbooks/LoopengRolloutHalted'
      - alert: LoopengTeamBudgetSpent
        expr: |-
          max by (owner, period) (loopeng_team_budget_left_usd) / max by (owner, period) (loopeng_team_budget_usd) <= 0.1
          or on (owner, period) 0 * max by (owner, period) (ALERTS{alertname="LoopengTeamBudgetSpent"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: 'The team {{ .Labels.owner }} has spent all or nearly all of its budget for the {{ .Labels.period }}{{ if .Value }}: {{ humanizePercentage .Value }} is left{{ end }}.'
          runbook: ops/runbooks/LoopengTeamBudgetSpent.md
          url: '{{ .ExternalLabels.loopeng_url }}/'
          runbook_url: '{{ .ExternalLabels.loopeng_url }}/runbooks/LoopengTeamBudgetSpent'
      - alert: LoopengLoopBudgetSpent
        expr: |-
          max by (repo, loop, owner) (loopeng_loop_info) * on (repo, loop) group_left () (max by (repo, loop) (loopeng_loop_budget_left_usd) / max by (repo, loop) (loopeng_loop_budget_usd) <= 0.1)
          or on (repo, loop, owner) 0 * max by (repo, loop, owner) (ALERTS{alertname="LoopengLoopBudgetSpent"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: "{{ .Labels.repo }}/{{ .Labels.loop }} has spent all or nearly all of today's budget{{ if .Value }}: {{ humanizePercentage .Value }} is left{{ end }}."
          runbook: ops/runbooks/LoopengLoopBudgetSpent.md
          url: '{{ .ExternalLabels.loopeng_url }}/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}'
          runbook_url: '{{ .ExternalLabels.loopeng_url }}/runbooks/LoopengLoopBudgetSpent'
      - alert: LoopengLoopDemoted
        expr: |-
          max by (repo, loop, owner) (loopeng_loop_info) * on (repo, loop) group_left () (time() - max by (repo, loop) (loopeng_loop_demoted_timestamp_seconds) < 259200)
          or on (repo, loop, owner) 0 * max by (repo, loop, owner) (ALERTS{alertname="LoopengLoopDemoted"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} had two bad changes, and has not merged without review{{ if .Value }} for {{ humanizeDuration .Value }}{{ else }} since{{ end }}.'
          runbook: ops/runbooks/LoopengLoopDemoted.md
          url: '{{ .ExternalLabels.loopeng_url }}/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}'
          runbook_url: '{{ .ExternalLabels.loopeng_url }}/runbooks/LoopengLoopDemoted'
      - alert: LoopengChangeUnreviewed
        expr: |-
          max by (repo, loop, owner) (loopeng_loop_info) * on (repo, loop) group_left () (max by (repo, loop) (loopeng_oldest_open_change_age_seconds) > 259200)
          or on (repo, loop, owner) 0 * max by (repo, loop, owner) (ALERTS{alertname="LoopengChangeUnreviewed"}) and on () last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m]) unless on () loopeng_beat_last_tick_timestamp_seconds
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} has a change that has waited {{ if .Value }}{{ humanizeDuration .Value }}{{ else }}three days{{ end }} for a review.'
          runbook: ops/runbooks/LoopengChangeUnreviewed.md
          url: '{{ .ExternalLabels.loopeng_url }}/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}'
          runbook_url: '{{ .ExternalLabels.loopeng_url }}/runbooks/LoopengChangeUnreviewed'
  - name: loopeng-dashboards
    interval: 1m
    rules:
      - record: fleet:loopeng_scraped:group
        expr: group(loopeng_beat_last_tick_timestamp_seconds)
      - record: loop:loopeng_runs_total:max
        expr: max by (repo, loop, outcome) (loopeng_runs_total) > 0
      - record: loop:loopeng_runs_total:growth
        expr: |-
          ((loop:loopeng_runs_total:max - max_over_time(loop:loopeng_runs_total:max[6h] offset 1ms) or loop:loopeng_runs_total:max and on () last_over_time(fleet:loopeng_scraped:group[6h] offset 1ms)) > 0)
          * on (repo, loop) group_left (owner) topk by (repo, loop) (1, max by (repo, loop, owner) (loopeng_loop_info) or on (repo, loop) group by (repo, loop) (loop:loopeng_runs_total:max))
      - record: loop:loopeng_run_cost_usd_sum:max
        expr: max by (repo, loop) (loopeng_run_cost_usd_sum) > 0
      - record: loop:loopeng_run_cost_usd_sum:growth
        expr: |-
          ((loop:loopeng_run_cost_usd_sum:max - max_over_time(loop:loopeng_run_cost_usd_sum:max[6h] offset 1ms) or loop:loopeng_run_cost_usd_sum:max and on () last_over_time(fleet:loopeng_scraped:group[6h] offset 1ms)) > 0)
          * on (repo, loop) group_left (owner) topk by (repo, loop) (1, max by (repo, loop, owner) (loopeng_loop_info) or on (repo, loop) group by (repo, loop) (loop:loopeng_run_cost_usd_sum:max))
      - record: loop:loopeng_run_cost_usd_count:max
        expr: max by (repo, loop) (loopeng_run_cost_usd_count) > 0
      - record: loop:loopeng_run_cost_usd_count:growth
        expr: |-
          ((loop:loopeng_run_cost_usd_count:max - max_over_time(loop:loopeng_run_cost_usd_count:max[6h] offset 1ms) or loop:loopeng_run_cost_usd_count:max and on () last_over_time(fleet:loopeng_scraped:group[6h] offset 1ms)) > 0)
          * on (repo, loop) group_left (owner) topk by (repo, loop) (1, max by (repo, loop, owner) (loopeng_loop_info) or on (repo, loop) group by (repo, loop) (loop:loopeng_run_cost_usd_count:max))
      - record: loop:loopeng_interventions_total:max
        expr: max by (repo, loop, kind) (loopeng_interventions_total) > 0
      - record: loop:loopeng_interventions_total:growth
        expr: |-
          ((loop:loopeng_interventions_total:max - max_over_time(loop:loopeng_interventions_total:max[6h] offset 1ms) or loop:loopeng_interventions_total:max and on () last_over_time(fleet:loopeng_scraped:group[6h] offset 1ms)) > 0)
          * on (repo, loop) group_left (owner) topk by (repo, loop) (1, max by (repo, loop, owner) (loopeng_loop_info) or on (repo, loop) group by (repo, loop) (loop:loopeng_interventions_total:max))
      - record: loop:loopeng_gate_failures_total:max
        expr: max by (repo, loop, check) (loopeng_gate_failures_total) > 0
      - record: loop:loopeng_gate_failures_total:growth
        expr: |-
          ((loop:loopeng_gate_failures_total:max - max_over_time(loop:loopeng_gate_failures_total:max[6h] offset 1ms) or loop:loopeng_gate_failures_total:max and on () last_over_time(fleet:loopeng_scraped:group[6h] offset 1ms)) > 0)
          * on (repo, loop) group_left (owner) topk by (repo, loop) (1, max by (repo, loop, owner) (loopeng_loop_info) or on (repo, loop) group by (repo, loop) (loop:loopeng_gate_failures_total:max))
      - record: loop:loopeng_changes_total:max
        expr: max by (repo, loop, fate) (loopeng_changes_total) > 0
      - record: loop:loopeng_changes_total:growth
        expr: |-
          ((loop:loopeng_changes_total:max - max_over_time(loop:loopeng_changes_total:max[6h] offset 1ms) or loop:loopeng_changes_total:max and on () last_over_time(fleet:loopeng_scraped:group[6h] offset 1ms)) > 0)
          * on (repo, loop) group_left (owner) topk by (repo, loop) (1, max by (repo, loop, owner) (loopeng_loop_info) or on (repo, loop) group by (repo, loop) (loop:loopeng_changes_total:max))
      - record: loop:loopeng_lines_merged_unread_total:max
        expr: max by (repo, loop) (loopeng_lines_merged_unread_total) > 0
      - record: loop:loopeng_lines_merged_unread_total:growth
        expr: |-
          ((loop:loopeng_lines_merged_unread_total:max - max_over_time(loop:loopeng_lines_merged_unread_total:max[6h] offset 1ms) or loop:loopeng_lines_merged_unread_total:max and on () last_over_time(fleet:loopeng_scraped:group[6h] offset 1ms)) > 0)
          * on (repo, loop) group_left (owner) topk by (repo, loop) (1, max by (repo, loop, owner) (loopeng_loop_info) or on (repo, loop) group by (repo, loop) (loop:loopeng_lines_merged_unread_total:max))
      - record: loop:loopeng_lost_leases_total:max
        expr: max by (repo, loop) (loopeng_lost_leases_total) > 0
      - record: loop:loopeng_lost_leases_total:growth
        expr: |-
          ((loop:loopeng_lost_leases_total:max - max_over_time(loop:loopeng_lost_leases_total:max[6h] offset 1ms) or loop:loopeng_lost_leases_total:max and on () last_over_time(fleet:loopeng_scraped:group[6h] offset 1ms)) > 0)
          * on (repo, loop) group_left (owner) topk by (repo, loop) (1, max by (repo, loop, owner) (loopeng_loop_info) or on (repo, loop) group by (repo, loop) (loop:loopeng_lost_leases_total:max))
