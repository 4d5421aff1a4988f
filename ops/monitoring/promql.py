"""PromQL queries for loopeng's metrics.

Every web replica serves the same numbers, so a query first takes `max` over the replicas.

Counters come from the database and never reset, so growth is a subtraction. `increase()` would
extrapolate a nightly run into 1.02 runs, miss the first value of a new series, and lose what
happened after one replica stopped and before the next one started.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from loopeng.domain.run import FAILURES, SUCCESSES, Outcome

# Served in every scrape, even by an empty fleet, so it also shows when scrapes happened.
BEAT = "loopeng_beat_last_tick_timestamp_seconds"
LONGEST_GAP = "6h"  # how far back to look for a counter's last value when scrapes are missing
# Grafana's last point is up to a step in the past. Looking one step ahead shows the newest runs.
STEP_AHEAD = "[$__interval] offset -$__interval"


@dataclass(frozen=True)
class Metric:
    name: str
    labels: tuple[str, ...] = ("repo", "loop")
    matchers: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.name}{{{', '.join(self.matchers)}}}" if self.matchers else self.name

    def where(self, *matchers: str) -> Self:
        return replace(self, matchers=(*self.matchers, *matchers))

    def now(self) -> str:
        return self._across_replicas(str(self))

    def last(self, within: str, ago: str | None = None) -> str:
        return self._across_replicas(
            f"last_over_time({self}[{within}]{f' offset {ago}' if ago else ''})"
        )

    def peak(self, within: str) -> str:
        return self._across_replicas(f"max_over_time({self}[{within}])")

    def peak_in_step(self) -> str:
        return self._across_replicas(f"max_over_time({self}{STEP_AHEAD})")

    def in_range(self, by: str = "") -> str:
        """A counter's growth over the dashboard's range. With no earlier value, its total."""
        end, start = self.last(LONGEST_GAP), self.last(LONGEST_GAP, ago="$__range")
        return total(f"{end} - {start} or {end}", by)

    def in_step(self, by: str = "") -> str:
        """A counter's growth in each step of a graph."""
        end, first = (
            self.peak_in_step(),
            self._across_replicas(f"min_over_time({self}{STEP_AHEAD})", "min"),
        )
        # A new series starts from zero. If Prometheus itself is new, its first value is history.
        scrapes_are_new = f"scalar(absent_over_time({BEAT}[{LONGEST_GAP}]) or vector(0))"
        return total(f"{end} - ({self.last(LONGEST_GAP)} or {first} * {scrapes_are_new})", by)

    def _across_replicas(self, replicas: str, pick: str = "max") -> str:
        by = f" by ({', '.join(self.labels)}) " if self.labels else ""
        return f"{pick}{by}({replicas})"


def total(series: str, by: str = "") -> str:
    return f"sum by ({by}) ({series})" if by else f"sum({series})"


def ratio(part: str, whole: str) -> str:
    """`part` divided by `whole`. Empty if `whole` is zero, because no runs is not 0%."""
    return f"{part} / ({whole} > 0)"


def one_of(label: str, values: Iterable[str]) -> str:
    return f'{label}=~"{"|".join(sorted(values))}"'


def _per_loop(name: str, *labels: str) -> Metric:
    return Metric(name, ("repo", "loop", *labels))


RUNS = _per_loop("loopeng_runs_total", "outcome")
SUCCEEDED = RUNS.where(one_of("outcome", SUCCESSES))
FAILED = RUNS.where(one_of("outcome", FAILURES))
SUCCEEDED_OR_FAILED = RUNS.where(one_of("outcome", SUCCESSES | FAILURES))
SKIPPED = RUNS.where(f'outcome="{Outcome.SKIPPED}"')
COST = _per_loop("loopeng_run_cost_usd_sum")
COSTED_RUNS = _per_loop("loopeng_run_cost_usd_count")
DURATION = _per_loop("loopeng_run_duration_seconds_sum")
TIMED_RUNS = _per_loop("loopeng_run_duration_seconds_count")
ATTEMPTS = _per_loop("loopeng_run_attempts_sum")
ATTEMPTED_RUNS = _per_loop("loopeng_run_attempts_count")
STATION_TIME = _per_loop("loopeng_station_seconds_total", "station")
TOKENS = _per_loop("loopeng_model_tokens_total", "model", "role", "direction")
MODEL_COST = _per_loop("loopeng_model_cost_usd_total", "model", "role")
INTERVENTIONS = _per_loop("loopeng_interventions_total", "kind")
GATE_FAILURES = _per_loop("loopeng_gate_failures_total", "check")
LOST_LEASES = _per_loop("loopeng_lost_leases_total")
CHANGES = _per_loop("loopeng_changes_total", "fate")
OPEN_CHANGES = _per_loop("loopeng_open_changes")
OLDEST_CHANGE = _per_loop("loopeng_oldest_open_change_age_seconds")
UNREAD_LINES = _per_loop("loopeng_lines_merged_unread_total")

OWNERS = _per_loop("loopeng_loop_info", "owner")
POOLS = _per_loop("loopeng_loop_info", "owner", "pool")
LEVEL = _per_loop("loopeng_loop_level")
SCORE = _per_loop("loopeng_loop_score")
DEMOTED = _per_loop("loopeng_loop_demoted_timestamp_seconds")
PAUSED = _per_loop("loopeng_loop_paused")
LAST_RUN = _per_loop("loopeng_last_run_timestamp_seconds")
UNHEALTHY = _per_loop("loopeng_loop_unhealthy", "signal")
FIGURE = _per_loop("loopeng_loop_signal_figure", "cause", "fault", "check")
COVERED = _per_loop("loopeng_loop_signal_covered", "signal")
LOOP_BUDGET = _per_loop("loopeng_loop_budget_usd")
LOOP_BUDGET_LEFT = _per_loop("loopeng_loop_budget_left_usd")

TEAM_BUDGET = Metric("loopeng_team_budget_usd", ("owner", "period"))
TEAM_BUDGET_LEFT = Metric("loopeng_team_budget_left_usd", ("owner", "period"))
TEAM_SPENT = Metric("loopeng_team_spent_usd", ("owner", "period"))
TEAM_RUNNING = Metric("loopeng_team_running", ("owner",))
TEAM_MAX_RUNNING = Metric("loopeng_team_max_running", ("owner",))
ROLLOUT_HALTED = Metric("loopeng_rollout_halted", ("rollout", "owner"))
FLEET_BUDGET = Metric("loopeng_fleet_budget_usd", ("period",))
FLEET_BUDGET_LEFT = Metric("loopeng_fleet_budget_left_usd", ("period",))
QUEUED = Metric("loopeng_queue_depth", ("pool",))
OLDEST_WAIT = Metric("loopeng_queue_oldest_wait_seconds", ("pool",))
WORKERS = Metric("loopeng_workers", ("pool",))
READY_WORKERS = Metric("loopeng_workers_ready", ("pool",))
LATE_LOOPS = Metric("loopeng_pool_late_loops", ("pool",))
WORKER_INFO = Metric("loopeng_worker_info", ("worker", "pool"))
DISK_FREE = Metric("loopeng_worker_disk_free_bytes", ("worker", "pool"))
CAPACITY = Metric("loopeng_worker_capacity", ("worker", "pool"))
RUNNING = Metric("loopeng_worker_running", ("worker", "pool"))
WORKER_RUNS = Metric("loopeng_worker_runs_total", ("worker", "pool"))
CALL_TIMES = Metric("loopeng_model_call_seconds_bucket", ("provider", "le"))
CALL_ERRORS = Metric("loopeng_model_errors_total", ("provider", "cause"))
SICK = Metric("loopeng_worker_sick", ("worker", "pool", "cause"))
PROVIDER_FAILING = Metric("loopeng_provider_failing_loops", ("provider", "cause"))
HOST_FAILING = Metric("loopeng_host_failing_repos", ("host", "cause"))
HOST_REPOS = Metric("loopeng_host_repos", ("host",))
SLOTS = Metric("loopeng_worker_slots", ("pool",))
BUSY_SLOTS = Metric("loopeng_worker_slots_busy", ("pool",))
JOB_LAST_SUCCESS = Metric("loopeng_background_job_last_success_timestamp_seconds", ("name",))
JOB_INTERVAL = Metric("loopeng_background_job_interval_seconds", ("name",))
LAST_TICK = Metric(BEAT, ())
RANGE_WAS_SCRAPED = f"count({LAST_TICK.last(LONGEST_GAP, ago='$__range')}) or vector(0)"
