"""The Workers dashboard: whether runs start on time, and whether to scale."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from ops.monitoring import panels
from ops.monitoring import promql as m
from ops.monitoring.panels import PERCENT, SECONDS, Column, Panel, lines, number

_QUEUED, _WAIT, _WORKERS, _SLOTS, _BUSY = (
    metric.where('pool=~"$pool"')
    for metric in (m.QUEUED, m.OLDEST_WAIT, m.WORKERS, m.SLOTS, m.BUSY_SLOTS)
)
_STEP = "$__rate_interval"  # never shorter than a scrape, so no peak falls between two points
_ADVICE = [
    ("enough", "green"),
    ("can remove a worker", "blue"),
    ("add workers", "orange"),
    ("free slots are not used", "red"),
    ("start a worker", "red"),
]


def dashboard() -> Dashboard:
    return panels.dashboard(
        panels.WORKERS,
        "Workers",
        since="24h",
        variables=[panels.multi_variable("pool", m.WORKERS)],
        links=[panels.link("Loops", f"{panels.PAGES}/")],
        panels=[*_now(), _pools(), *_history()],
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
        (4, f"{workers} == 0"),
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
            {"lost": m.LOST_LEASES.in_step()},
        ),
    ]
