"""The metrics of the fleet as a whole: its pools, workers, providers, hosts and jobs."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from decimal import Decimal

from prometheus_client import Metric

from loopeng.domain.budget import Period
from loopeng.domain.faults import CallEnd, Trouble
from loopeng.domain.incidents import Scope
from loopeng.domain.rollout import RepoState, RolloutState
from loopeng.domain.worker import WorkerState
from loopeng.service.monitoring.fleet_status import FleetStatus
from loopeng.store.totals import Subject
from loopeng.web.metrics.families import counter, gauge, histogram, timestamp_of

_CALL_ERRORS = (
    *(Trouble.SILENT, Trouble.DOWN, Trouble.LIMITED, Trouble.DENIED, Trouble.NO_CREDIT),
    CallEnd.INVALID,
)


def collect(status: FleetStatus) -> Iterator[Metric]:
    yield from _fleet_gauges(status)
    yield from _teams(status)
    yield from _rollouts(status)
    yield from _workers(status)
    yield from _model_calls(status)
    yield from _incidents(status)
    yield from _background_jobs(status)


def _fleet_gauges(status: FleetStatus) -> Iterator[Metric]:
    for field, name, meaning in (
        ("waiting", "queue_depth", "Queued runs that a free slot could start now."),
        ("oldest_wait", "queue_oldest_wait_seconds", "How long the oldest such run has waited."),
        ("workers", "workers", "Live workers."),
        ("ready", "workers_ready", "Live workers that are not sick, cordoned or stopping."),
        ("slots", "worker_slots", "How many runs the live workers can execute at once."),
        ("busy", "worker_slots_busy", "How many runs the live workers are executing."),
    ):
        by_pool = (([pool], getattr(state, field)) for pool, state in status.pools.items())
        yield gauge(name, meaning, ["pool"], by_pool)
    tick = timestamp_of(status.last_tick) or 0
    yield gauge("beat_last_tick_timestamp_seconds", "When beat last ticked.", [], [([], tick)])

    budget, limits, left = status.fleet.budget, [], []
    for name, limit, period in (
        ("day", budget.day, Period.FLEET_DAY),
        ("month", budget.month, Period.FLEET_MONTH),
    ):
        if limit is not None:
            limits.append(([name], limit))
            left.append(([name], max(Decimal(0), limit - status.spent.get(period, 0))))
    yield gauge("fleet_budget_usd", "The fleet's budget.", ["period"], limits)
    yield gauge("fleet_budget_left_usd", "What is left of the fleet's budget.", ["period"], left)


def _teams(status: FleetStatus) -> Iterator[Metric]:
    teams, periods = status.teams, ("day", "month")
    accounts = [((one.name, period), getattr(one, period)) for one in teams for period in periods]
    for field, name, meaning in (
        ("budget", "team_budget_usd", "The team's budget."),
        ("left", "team_budget_left_usd", "What is left of the team's budget."),
        ("spent", "team_spent_usd", "What the team has spent or reserved in the period."),
    ):
        amounts = ((labels, getattr(account, field)) for labels, account in accounts)
        yield gauge(name, meaning, ("owner", "period"), amounts)
    held = (([one.name], one.running) for one in teams)
    yield gauge("team_running", "The slots that the team's runs hold.", ["owner"], held)
    most = (([one.name], one.max_running) for one in teams)
    yield gauge("team_max_running", "The most slots that they may hold.", ["owner"], most)


def _rollouts(status: FleetStatus) -> Iterator[Metric]:
    found = status.rollouts
    halted = (((one.name, one.owner), one.state is RolloutState.HALTED) for one in found)
    yield gauge("rollout_halted", "1 while it is halted.", ("rollout", "owner"), halted)
    counts = (((one.name, state), one.counts[state]) for one in found for state in RepoState)
    yield gauge("rollout_repos", "Its repositories, by state.", ("rollout", "state"), counts)


def _workers(status: FleetStatus) -> Iterator[Metric]:
    by_worker, workers = ("worker", "pool"), [((one.name, one.pool), one) for one in status.workers]
    info = (((*own, one.version, one.state), 1) for own, one in workers)
    yield gauge("worker_info", "Always 1.", (*by_worker, "version", "state"), info)
    for field, name, meaning in (
        ("slots", "worker_capacity", "How many runs the worker can execute at once."),
        ("busy", "worker_running", "How many runs the worker is executing."),
        ("disk_free_bytes", "worker_disk_free_bytes", "Free space on the disk of its home."),
    ):
        yield gauge(name, meaning, by_worker, ((own, getattr(one, field)) for own, one in workers))
    results = {"success": "successes", "failure": "failures", "handed_back": "handed_back"}
    runs = (((*own, name), getattr(one, results[name])) for own, one in workers for name in results)
    yield counter(
        "worker_runs", "The worker's runs since it started.", (*by_worker, "result"), runs
    )


def _model_calls(status: FleetStatus) -> Iterator[Metric]:
    buckets: dict[str, Counter[str]] = defaultdict(Counter)
    errors: dict[str, Counter[str]] = defaultdict(Counter)
    seconds: dict[str, float] = defaultdict(float)
    for loop in status.loops:
        for subject, totals in ((Subject.CALL_SECONDS, buckets), (Subject.CALL_ERROR, errors)):
            for label, number in loop.numbers[subject].items():
                value, provider = label.split(" ", 1)
                totals[provider][value] += number
                seconds[provider] += loop.amounts[subject][label]
    times = (([one], buckets[one], round(total, 9)) for one, total in seconds.items())
    meaning = "Length of each model call that was answered."
    yield histogram("model_call_seconds", meaning, ["provider"], Subject.CALL_SECONDS, times)
    failed = (((one, cause), errors[one][cause]) for one in seconds for cause in _CALL_ERRORS)
    yield counter("model_errors", "Model calls that failed.", ("provider", "cause"), failed)


def _incidents(status: FleetStatus) -> Iterator[Metric]:
    """Each has a sample only while its incident lasts."""
    for scope, name, meaning in (
        (Scope.HOST, "host_failing_repos", "Repositories that fail, of a host that fails."),
        (Scope.PROVIDER, "provider_failing_loops", "Loops that a failing provider stops."),
        (Scope.POOL, "pool_late_loops", "Loops that the pool makes overdue."),
    ):
        found = (one for one in status.incidents if one.scope is scope)
        samples = (((one.name, one.finding.cause), one.finding.figure) for one in found)
        yield gauge(name, meaning, (scope, "cause"), samples)
    hosts = (
        ([one.name], one.finding.out_of) for one in status.incidents if one.scope is Scope.HOST
    )
    yield gauge("host_repos", "All repositories of a host that fails.", ["host"], hosts)
    sick = (
        ((one.name, one.pool, one.trouble), 1)
        for one in status.workers
        if one.trouble and one.state is WorkerState.SICK
    )
    yield gauge("worker_sick", "1 while its own check fails.", ("worker", "pool", "cause"), sick)


def _background_jobs(status: FleetStatus) -> Iterator[Metric]:
    yield gauge(
        "background_job_last_success_timestamp_seconds",
        "When the job last succeeded on any worker. If it never has, when it first failed.",
        ["name"],
        (([job.name], job.last_success.timestamp()) for job in status.jobs),
    )
    intervals = (([job.name], job.interval_seconds) for job in status.jobs)
    yield gauge("background_job_interval_seconds", "How often the job runs.", ["name"], intervals)
    failures = (([job.name], job.failures) for job in status.jobs)
    yield counter("background_job_failures", "Times that the job failed.", ["name"], failures)
