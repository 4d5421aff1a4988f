"""The Workers dashboard: whether runs start on time, and whether to scale."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from loopeng.domain.worker import WorkerState
from ops.monitoring import panels
from ops.monitoring import promql as m
from ops.monitoring.panels import PERCENT, SECONDS, Column, Panel, lines, number
from ops.monitoring.promql import Metric
from ops.monitoring.recorded import Growth

_POOL = 'pool=~"$pool"'
_QUEUED, _WAIT, _WORKERS, _SLOTS, _BUSY = (
    metric.where(_POOL) for metric in (m.QUEUED, m.OLDEST_WAIT, m.WORKERS, m.SLOTS, m.BUSY_SLOTS)
)
_STEP = "$__rate_interval"  # never shorter than a scrape, so no peak falls between two points
_ADVICE = [
    ("enough", "green"),
    ("can remove a worker", "blue"),
    ("add workers", "orange"),
    ("free slots are not used", "red"),
    ("start a worker", "red"),
]
_STATES = [
    (WorkerState.READY, "green"),
    (WorkerState.STOPPING, "blue"),
    (WorkerState.CORDONED, "orange"),
    (WorkerState.SICK, "red"),
]


def dashboard() -> Dashboard:
    return panels.dashboard(
        panels.WORKERS,
        "Workers",
        since="24h",
        variables=[panels.multi_variable("pool", m.WORKERS)],
        links=[
            panels.link("Loops", f"{panels.PAGES}/"),
            panels.link("Workers", f"{panels.PAGES}/workers"),
        ],
        panels=[
            *_now(),
            panels.firing_alerts(
                "Those that are about no repository. A name links to its runbook.",
                'repo="", pool=~"$pool|"',
            ).height(6),
            _pools(),
            _workers(),
            *_history(),
            *_models(),
        ],
    )


def _now() -> list[Panel]:
    return [
        number("Queued", "Runs that a free slot could start now.", m.total(_QUEUED.now())),
        number("Longest wait", "The age of the oldest queued run.", f"max({_WAIT})", SECONDS),
        number(
            "Slots in use",
            "Busy slots, as a share of the slots of all running workers.",
            m.ratio(m.total(_BUSY.now()), m.total(_SLOTS.now())),
            PERCENT,
            empty="no worker",
        ),
        number(
            "Beat lag",
            "The age of the scheduler's last tick at the last scrape. Up to 5 seconds is normal.",
            f"min(timestamp({m.BEAT}) - ({m.BEAT} > 0))",
            SECONDS,
            empty="no tick",
        ).decimals(0),
    ]


def _pools() -> Panel:
    workers, slots, busy = _WORKERS.now(), _SLOTS.now(), _BUSY.now()
    waits, peak = f"{_WAIT.now()} > 60", _BUSY.peak("$__range")
    cases = [  # the first case that matches gives the index into _ADVICE
        (4, f"{m.READY_WORKERS.where(_POOL).now()} == 0"),
        (3, f"{waits} and {busy} < {slots}"),
        (2, waits),
        (1, f"{workers} > 1 and {peak} <= {slots} - {slots} / {workers}"),
        (0, workers),
    ]
    advice = " or ".join(f"{index} * group by (pool) ({case})" for index, case in cases)
    return panels.series_table(
        "Whether to scale",
        "Add workers when a run has waited a minute with every slot busy. You can remove a worker"
        " when the others had enough slots for the peak of this time range.",
        rows=workers,
        labels={"pool": "Pool"},
        columns=[
            Column("Advice", advice, mapping=_ADVICE),
            Column("Workers", workers),
            Column("Slots", slots),
            Column("Busy", busy),
            Column("Peak busy", peak),
            Column("Queued", _QUEUED.now()),
            Column("Longest wait", _WAIT.now(), SECONDS),
        ],
    ).height(6)


def _workers() -> Panel:
    info = m.WORKER_INFO.where(_POOL)
    ranked = (
        f"""{rank} * {info.where(f'state="{state}"')}""" for rank, (state, _) in enumerate(_STATES)
    )

    def runs(result: str) -> str:
        return m.WORKER_RUNS.where(_POOL, f'result="{result}"').now()

    return panels.series_table(
        "Workers",
        "Each running worker, the sick ones first. Its runs are counted since it started.",
        rows=Metric(info.name, ("worker", "pool", "version"), info.matchers).now(),
        labels={"worker": "Worker", "pool": "Pool", "version": "Version"},
        columns=[
            Column("State", f"max by (worker, pool) ({' or '.join(ranked)})", mapping=_STATES),
            Column("Slots", m.CAPACITY.where(_POOL).now()),
            Column("Busy", m.RUNNING.where(_POOL).now()),
            Column("Free disk", m.DISK_FREE.where(_POOL).now(), "bytes"),
            Column("Succeeded", runs("success")),
            Column("Failed", runs("failure")),
            Column("Handed back", runs("handed_back")),
        ],
    ).height(8)


def _models() -> list[Panel]:
    calls = m.CALL_TIMES.in_step("provider, le")
    # A step with no call has no quantile, and the comparison drops it.
    quantiles = {
        f"{{{{provider}}}} {name}": f"histogram_quantile({share}, {calls}) > 0"
        for name, share in (("median", 0.5), ("p95", 0.95))
    }
    return [
        panels.points(
            "Model latency",
            "The length of answered calls, by provider, in any pool. Counted when a run ends.",
            quantiles,
            SECONDS,
        ),
        panels.bars(
            "Model errors",
            "Failed calls, by provider and cause, in any pool. Counted when a run ends.",
            {"{{provider}} {{cause}}": m.CALL_ERRORS.in_step("provider, cause")},
        ),
    ]


def _history() -> list[Panel]:
    return [
        lines("Queue", "The peak number of queued runs.", {"{{pool}}": _QUEUED.peak(_STEP)}),
        lines("Wait", "The longest wait for a slot.", {"{{pool}}": _WAIT.peak(_STEP)}, SECONDS),
        lines(
            "Slots",
            "The number of slots, and the peak number that were busy.",
            {"{{pool}} slots": _SLOTS.peak(_STEP), "{{pool}} busy": _BUSY.peak(_STEP)},
        ),
        panels.bars(
            "Lost leases",
            "Runs that were taken over from a worker that died or froze, in any pool.",
            {"lost": Growth(m.LOST_LEASES).in_step()},
        ),
    ]
