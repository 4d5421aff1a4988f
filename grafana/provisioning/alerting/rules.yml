# Generated from ops/monitoring by `make monitoring`.
apiVersion: 1
groups:
  - name: loopeng
    folder: loopeng
    interval: 1m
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
        annotations:
          summary: Beat, the scheduler, has stopped, so no scheduled run starts.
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
                sum(max by (pool) (loopeng_workers)) == 0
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
          url: $LOOPENG_URL/
        annotations:
          summary: No worker is running, so no run starts.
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
              expr: min(max by (period) (loopeng_fleet_budget_left_usd) / max by (period) (loopeng_fleet_budget_usd)) <= 0.05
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
        annotations:
          summary: The fleet's budget is spent, so no loop can pay for a model.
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
        annotations:
          summary: The fleet is spending far more than it usually does at this hour.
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
                max by (period) (last_over_time(loopeng_fleet_budget_left_usd[10m])) / max by (period) (last_over_time(loopeng_fleet_budget_usd[10m])) < 0.2
                and max by (period) (last_over_time(loopeng_fleet_budget_left_usd[10m])) / max by (period) (last_over_time(loopeng_fleet_budget_usd[10m])) < on (period) (label_replace(1 - hour() / 24, "period", "day", "", "") or label_replace(1 - (day_of_month() - 1) / days_in_month(), "period", "month", "", ""))
                unless on () min(max by (period) (last_over_time(loopeng_fleet_budget_left_usd[10m])) / max by (period) (last_over_time(loopeng_fleet_budget_usd[10m]))) <= 0.05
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
        annotations:
          summary: At this rate the fleet's budget will run out before the {{ .Labels.period }} ends.
          runbook: ops/runbooks/LoopengFleetBudgetLow.md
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
                max by (pool, owner) (max by (repo, loop, owner, pool) (last_over_time(loopeng_loop_info[10m])) unless on (repo, loop) max by (repo, loop) (last_over_time(loopeng_loop_paused[10m])) == 1)
                and on (pool) max by (pool) (last_over_time(loopeng_workers[10m])) == 0
                unless on () sum(max by (pool) (last_over_time(loopeng_workers[10m]))) == 0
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
        annotations:
          summary: The pool {{ .Labels.pool }} has loops and no worker.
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
                max by (pool, owner) (max by (repo, loop, owner, pool) (last_over_time(loopeng_loop_info[10m])) unless on (repo, loop) max by (repo, loop) (last_over_time(loopeng_loop_paused[10m])) == 1)
                and on (pool) max by (pool) (last_over_time(loopeng_queue_oldest_wait_seconds[10m])) > 600
                unless on (pool) max by (pool) (last_over_time(loopeng_workers[10m])) == 0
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
        annotations:
          summary: Runs wait more than ten minutes for a slot in the pool {{ .Labels.pool }}.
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
                time() - max by (name) (last_over_time(loopeng_background_job_last_success_timestamp_seconds[10m])) > 2 * max by (name) (last_over_time(loopeng_background_job_interval_seconds[10m])) + 300
                and on () sum(max by (pool) (last_over_time(loopeng_workers[10m]))) > 0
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
        annotations:
          summary: The background job {{ .Labels.name }} has stopped succeeding.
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
                max by (repo, loop, owner) (last_over_time(loopeng_loop_info[10m]))
                and on (repo, loop) max by (repo, loop, signal) (last_over_time(loopeng_loop_unhealthy{signal="broken"}[10m])) == 1
                unless on (repo, loop) max by (repo, loop) (last_over_time(loopeng_loop_paused[10m])) == 1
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
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} has failed several times in a row.'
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
                max by (repo, loop, owner) (last_over_time(loopeng_loop_info[10m]))
                and on (repo, loop) max by (repo, loop, signal) (last_over_time(loopeng_loop_unhealthy{signal="degraded"}[10m])) == 1
                unless on (repo, loop) max by (repo, loop) (last_over_time(loopeng_loop_paused[10m])) == 1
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
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} fails more often than it used to.'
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
                max by (repo, loop, owner) (last_over_time(loopeng_loop_info[10m]))
                and on (repo, loop) max by (repo, loop, signal) (last_over_time(loopeng_loop_unhealthy{signal="costly"}[10m])) == 1
                unless on (repo, loop) max by (repo, loop) (last_over_time(loopeng_loop_paused[10m])) == 1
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
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} costs twice as much per run as before.'
          runbook: ops/runbooks/LoopengLoopCostly.md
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
                max by (repo, loop, owner) (last_over_time(loopeng_loop_info[10m]))
                and on (repo, loop) max by (repo, loop, signal) (last_over_time(loopeng_loop_unhealthy{signal="gate"}[10m])) == 1
                unless on (repo, loop) max by (repo, loop) (last_over_time(loopeng_loop_paused[10m])) == 1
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
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} fails its gate more often than it used to.'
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
                max by (repo, loop, owner) (last_over_time(loopeng_loop_info[10m]))
                and on (repo, loop) max by (repo, loop, signal) (last_over_time(loopeng_loop_unhealthy{signal="corrections"}[10m])) == 1
                unless on (repo, loop) max by (repo, loop) (last_over_time(loopeng_loop_paused[10m])) == 1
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
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} needs more corrections than before.'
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
                max by (repo, loop, owner) (last_over_time(loopeng_loop_info[10m]))
                and on (repo, loop) max by (repo, loop, signal) (last_over_time(loopeng_loop_unhealthy{signal="blocked"}[10m])) == 1
                unless on (repo, loop) max by (repo, loop) (last_over_time(loopeng_loop_paused[10m])) == 1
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
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} is blocked and needs a person.'
          runbook: ops/runbooks/LoopengLoopBlocked.md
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
                max by (repo, loop, owner) (last_over_time(loopeng_loop_info[10m]))
                and on (repo, loop) max by (repo, loop, signal) (last_over_time(loopeng_loop_unhealthy{signal="invalid"}[10m])) == 1
                unless on (repo, loop) max by (repo, loop) (last_over_time(loopeng_loop_paused[10m])) == 1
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
                max by (repo, loop, owner) (last_over_time(loopeng_loop_info[10m]))
                and on (repo, loop) max by (repo, loop, signal) (last_over_time(loopeng_loop_unhealthy{signal="overdue"}[10m])) == 1
                unless on (repo, loop) max by (repo, loop) (last_over_time(loopeng_loop_paused[10m])) == 1
                unless on () time() - max(last_over_time(loopeng_beat_last_tick_timestamp_seconds[10m])) > 120
                unless on (repo, loop) (max by (repo, loop, owner, pool) (last_over_time(loopeng_loop_info[10m])) and on (pool) (max by (pool) (last_over_time(loopeng_workers[10m])) == 0 or max by (pool) (last_over_time(loopeng_queue_oldest_wait_seconds[10m])) > 600))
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
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} is due and has not started.'
          runbook: ops/runbooks/LoopengLoopOverdue.md
          dashboard_url: '{{ externalURL }}d/loopeng-loop?var-repo={{ urlquery .Labels.repo }}&var-loop={{ urlquery .Labels.loop }}'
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
                max by (repo, loop, owner) (last_over_time(loopeng_loop_info[10m]))
                and on (repo, loop) max by (repo, loop) (last_over_time(loopeng_loop_budget_left_usd[10m])) / max by (repo, loop) (last_over_time(loopeng_loop_budget_usd[10m])) <= 0.1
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
        annotations:
          summary: "{{ .Labels.repo }}/{{ .Labels.loop }} has spent all or nearly all of today's budget."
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
                max by (repo, loop, owner) (last_over_time(loopeng_loop_info[10m]))
                and on (repo, loop) time() - max by (repo, loop) (last_over_time(loopeng_loop_demoted_timestamp_seconds[10m])) < 259200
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
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} had two bad changes, and no longer merges without review.'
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
                max by (repo, loop, owner) (last_over_time(loopeng_loop_info[10m]))
                and on (repo, loop) max by (repo, loop) (last_over_time(loopeng_oldest_open_change_age_seconds[10m])) > 259200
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
        annotations:
          summary: '{{ .Labels.repo }}/{{ .Labels.loop }} has a change that has waited three days for a review.'
          runbook: ops/runbooks/LoopengChangeUnreviewed.md
          dashboard_url: '{{ externalURL }}d/loopeng-loop?var-repo={{ urlquery .Labels.repo }}&var-loop={{ urlquery .Labels.loop }}'
