# Generated from ops/monitoring by `make monitoring`.
groups:
  - name: loopeng
    interval: 1m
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
      - alert: LoopengBeatStopped
        expr: time() - max(loopeng_beat_last_tick_timestamp_seconds) > 120
        for: 3m
        labels:
          severity: page
        annotations:
          summary: Beat, the scheduler, has stopped, so no scheduled run starts.
          runbook: ops/runbooks/LoopengBeatStopped.md
          url: '{{ .ExternalLabels.loopeng_url }}/'
      - alert: LoopengNoWorkers
        expr: |-
          sum(max by (pool) (loopeng_workers)) == 0
          and on () max by (repo, loop) (loopeng_loop_paused) == 0
          unless on () time() - max(loopeng_beat_last_tick_timestamp_seconds) > 120
        for: 5m
        labels:
          severity: page
        annotations:
          summary: No worker is running, so no run starts.
          runbook: ops/runbooks/LoopengNoWorkers.md
          url: '{{ .ExternalLabels.loopeng_url }}/'
      - alert: LoopengFleetBudgetSpent
        expr: min(max by (period) (loopeng_fleet_budget_left_usd) / max by (period) (loopeng_fleet_budget_usd)) <= 0.05
        for: 5m
        labels:
          severity: page
        annotations:
          summary: The fleet's budget is spent, so no loop can pay for a model.
          runbook: ops/runbooks/LoopengFleetBudgetSpent.md
          url: '{{ .ExternalLabels.loopeng_url }}/'
      - alert: LoopengRunawaySpend
        expr: |-
          (sum(max by (repo, loop) (last_over_time(loopeng_run_cost_usd_sum[10m]))) - sum(max by (repo, loop) (last_over_time(loopeng_run_cost_usd_sum[10m] offset 1h)))) > 20
          and (sum(max by (repo, loop) (last_over_time(loopeng_run_cost_usd_sum[10m]))) - sum(max by (repo, loop) (last_over_time(loopeng_run_cost_usd_sum[10m] offset 1h)))) > 3 * (sum(max by (repo, loop) (last_over_time(loopeng_run_cost_usd_sum[10m] offset 21h))) - sum(max by (repo, loop) (last_over_time(loopeng_run_cost_usd_sum[10m] offset 27h))))
          unless (sum(max by (repo, loop) (last_over_time(loopeng_run_cost_usd_sum[10m]))) - sum(max by (repo, loop) (last_over_time(loopeng_run_cost_usd_sum[10m] offset 1h)))) <= 3 * (sum(max by (repo, loop) (last_over_time(loopeng_run_cost_usd_sum[10m] offset 165h))) - sum(max by (repo, loop) (last_over_time(loopeng_run_cost_usd_sum[10m] offset 171h))))
        for: 5m
        labels:
          severity: page
        annotations:
          summary: The fleet is spending far more than it usually does at this hour.
          runbook: ops/runbooks/LoopengRunawaySpend.md
          url: '{{ .ExternalLabels.loopeng_url }}/'
      - alert: LoopengFleetBudgetLow
        expr: |-
          max by (period) (last_over_time(loopeng_fleet_budget_left_usd[10m])) / max by (period) (last_over_time(loopeng_fleet_budget_usd[10m])) < 0.2
          and max by (period) (last_over_time(loopeng_fleet_budget_left_usd[10m])) / max by (period) (last_over_time(loopeng_fleet_budget_usd[10m])) < on (period) (label_replace(1 - hour() / 24, "period", "day", "", "") or label_replace(1 - (day_of_month() - 1) / days_in_month(), "period", "month", "", ""))
          unless on () min(max by (period) (last_over_time(loopeng_fleet_budget_left_usd[10m])) / max by (period) (last_over_time(loopeng_fleet_budget_usd[10m]))) <= 0.05
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: At this rate the fleet's budget will run out before the {{ .Labels.period }} ends.
          runbook: ops/runbooks/LoopengFleetBudgetLow.md
          url: '{{ .ExternalLabels.loopeng_url }}/'
      - alert: LoopengPoolHasNoWorker
        expr: |-
          max by (pool, owner) (max by (repo, loop, owner, pool) (last_over_time(loopeng_loop_info[10m])) unless on (repo, loop) max by (repo, loop) (last_over_time(loopeng_loop_paused[10m])) == 1)
          and on (pool) max by (pool) (last_over_time(loopeng_workers[10m])) == 0
          unless on () sum(max by (pool) (last_over_time(loopeng_workers[10m]))) == 0
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: The pool {{ .Labels.pool }} has loops and no worker.
          runbook: ops/runbooks/LoopengPoolHasNoWorker.md
          url: '{{ .ExternalLabels.loopeng_url }}/'
      - alert: LoopengQueueWaits
        expr: |-
          max by (pool, owner) (max by (repo, loop, owner, pool) (last_over_time(loopeng_loop_info[10m])) unless on (repo, loop) max by (repo, loop) (last_over_time(loopeng_loop_paused[10m])) == 1)
          and on (pool) max by (pool) (last_over_time(loopeng_queue_oldest_wait_seconds[10m])) > 600
          unless on (pool) max by (pool) (last_over_time(loopeng_workers[10m])) == 0
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: Runs wait more than ten minutes for a slot in the pool {{ .Labels.pool }}.
          runbook: ops/runbooks/LoopengQueueWaits.md
          url: '{{ .ExternalLabels.loopeng_url }}/'
      - alert: LoopengBackgroundJobStopped
        expr: |-
          time() - max by (name) (last_over_time(loopeng_background_job_last_success_timestamp_seconds[10m])) > 2 * max by (name) (last_over_time(loopeng_background_job_interval_seconds[10m])) + 300
          and on () sum(max by (pool) (last_over_time(loopeng_workers[10m]))) > 0
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: The background job {{ .Labels.name }} has stopped succeeding.
          runbook: ops/runbooks/LoopengBackgroundJobStopped.md
          url: '{{ .ExternalLabels.loopeng_url }}/'
      - alert: LoopengLoopBroken
        expr: |-
          max by (repo, loop, owner) (last_over_time(loopeng_loop_info[10m]))
          and on (repo, loop) max by (repo, loop, signal) (last_over_time(loopeng_loop_unhealthy{signal="broken"}[10m])) == 1
          unless on (repo, loop) max by (repo, loop) (last_over_time(loopeng_loop_paused[10m])) == 1
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} has failed several times in a row.'
          runbook: ops/runbooks/LoopengLoopBroken.md
          url: '{{ .ExternalLabels.loopeng_url }}/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}'
      - alert: LoopengLoopDegraded
        expr: |-
          max by (repo, loop, owner) (last_over_time(loopeng_loop_info[10m]))
          and on (repo, loop) max by (repo, loop, signal) (last_over_time(loopeng_loop_unhealthy{signal="degraded"}[10m])) == 1
          unless on (repo, loop) max by (repo, loop) (last_over_time(loopeng_loop_paused[10m])) == 1
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} fails more often than it used to.'
          runbook: ops/runbooks/LoopengLoopDegraded.md
          url: '{{ .ExternalLabels.loopeng_url }}/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}'
      - alert: LoopengLoopCostly
        expr: |-
          max by (repo, loop, owner) (last_over_time(loopeng_loop_info[10m]))
          and on (repo, loop) max by (repo, loop, signal) (last_over_time(loopeng_loop_unhealthy{signal="costly"}[10m])) == 1
          unless on (repo, loop) max by (repo, loop) (last_over_time(loopeng_loop_paused[10m])) == 1
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} costs twice as much per run as before.'
          runbook: ops/runbooks/LoopengLoopCostly.md
          url: '{{ .ExternalLabels.loopeng_url }}/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}'
      - alert: LoopengLoopGateShut
        expr: |-
          max by (repo, loop, owner) (last_over_time(loopeng_loop_info[10m]))
          and on (repo, loop) max by (repo, loop, signal) (last_over_time(loopeng_loop_unhealthy{signal="gate"}[10m])) == 1
          unless on (repo, loop) max by (repo, loop) (last_over_time(loopeng_loop_paused[10m])) == 1
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} fails its gate more often than it used to.'
          runbook: ops/runbooks/LoopengLoopGateShut.md
          url: '{{ .ExternalLabels.loopeng_url }}/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}'
      - alert: LoopengLoopCorrected
        expr: |-
          max by (repo, loop, owner) (last_over_time(loopeng_loop_info[10m]))
          and on (repo, loop) max by (repo, loop, signal) (last_over_time(loopeng_loop_unhealthy{signal="corrections"}[10m])) == 1
          unless on (repo, loop) max by (repo, loop) (last_over_time(loopeng_loop_paused[10m])) == 1
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} needs more corrections than before.'
          runbook: ops/runbooks/LoopengLoopCorrected.md
          url: '{{ .ExternalLabels.loopeng_url }}/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}'
      - alert: LoopengLoopBlocked
        expr: |-
          max by (repo, loop, owner) (last_over_time(loopeng_loop_info[10m]))
          and on (repo, loop) max by (repo, loop, signal) (last_over_time(loopeng_loop_unhealthy{signal="blocked"}[10m])) == 1
          unless on (repo, loop) max by (repo, loop) (last_over_time(loopeng_loop_paused[10m])) == 1
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} is blocked and needs a person.'
          runbook: ops/runbooks/LoopengLoopBlocked.md
          url: '{{ .ExternalLabels.loopeng_url }}/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}'
      - alert: LoopengLoopInvalid
        expr: |-
          max by (repo, loop, owner) (last_over_time(loopeng_loop_info[10m]))
          and on (repo, loop) max by (repo, loop, signal) (last_over_time(loopeng_loop_unhealthy{signal="invalid"}[10m])) == 1
          unless on (repo, loop) max by (repo, loop) (last_over_time(loopeng_loop_paused[10m])) == 1
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} has an invalid loop file.'
          runbook: ops/runbooks/LoopengLoopInvalid.md
          url: '{{ .ExternalLabels.loopeng_url }}/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}'
      - alert: LoopengLoopOverdue
        expr: |-
          max by (repo, loop, owner) (last_over_time(loopeng_loop_info[10m]))
          and on (repo, loop) max by (repo, loop, signal) (last_over_time(loopeng_loop_unhealthy{signal="overdue"}[10m])) == 1
          unless on (repo, loop) max by (repo, loop) (last_over_time(loopeng_loop_paused[10m])) == 1
          unless on () time() - max(last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m])) > 120
          unless on (repo, loop) (max by (repo, loop, owner, pool) (last_over_time(loopeng_loop_info[10m])) and on (pool) (max by (pool) (last_over_time(loopeng_workers[10m])) == 0 or max by (pool) (last_over_time(loopeng_queue_oldest_wait_seconds[10m])) > 600))
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} is due and has not started.'
          runbook: ops/runbooks/LoopengLoopOverdue.md
          url: '{{ .ExternalLabels.loopeng_url }}/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}'
      - alert: LoopengLoopBudgetSpent
        expr: |-
          max by (repo, loop, owner) (last_over_time(loopeng_loop_info[10m]))
          and on (repo, loop) max by (repo, loop) (last_over_time(loopeng_loop_budget_left_usd[10m])) / max by (repo, loop) (last_over_time(loopeng_loop_budget_usd[10m])) <= 0.1
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: "{{ .Labels.repo }}/{{ .Labels.loop }} has spent all or nearly all of today's budget."
          runbook: ops/runbooks/LoopengLoopBudgetSpent.md
          url: '{{ .ExternalLabels.loopeng_url }}/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}'
      - alert: LoopengLoopDemoted
        expr: |-
          max by (repo, loop, owner) (last_over_time(loopeng_loop_info[10m]))
          and on (repo, loop) time() - max by (repo, loop) (last_over_time(loopeng_loop_demoted_timestamp_seconds[10m])) < 259200
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} had two bad changes, and no longer merges without review.'
          runbook: ops/runbooks/LoopengLoopDemoted.md
          url: '{{ .ExternalLabels.loopeng_url }}/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}'
      - alert: LoopengChangeUnreviewed
        expr: |-
          max by (repo, loop, owner) (last_over_time(loopeng_loop_info[10m]))
          and on (repo, loop) max by (repo, loop) (last_over_time(loopeng_oldest_open_change_age_seconds[10m])) > 259200
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} has a change that has waited three days for a review.'
          runbook: ops/runbooks/LoopengChangeUnreviewed.md
          url: '{{ .ExternalLabels.loopeng_url }}/loops/{{ printf "%s/%s" .Labels.repo .Labels.loop | reReplaceAll " " "%20" }}'
