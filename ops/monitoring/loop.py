"""The Loop dashboard: what is wrong with one loop, and what it costs."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from loopeng.domain.autonomy import NEEDED
from ops.monitoring import loop_panels, panels
from ops.monitoring import promql as m
from ops.monitoring.panels import COUNT, DOLLARS, SECONDS, TIME_AGO, Panel, breakdown, number

_LOOP = loop_panels.Loops(('repo="$repo"', 'loop="$loop"'))
_RUNS = panels.link("Runs of this loop", f"{panels.PAGES}/loops/$repo/$loop")


def dashboard() -> Dashboard:
    return panels.dashboard(
        panels.LOOP,
        "Loop",
        since="7d",
        variables=[
            panels.variable("repo", m.COST),
            panels.variable("loop", m.COST.where('repo="$repo"')),
        ],
        links=[_RUNS, loop_panels.INBOX, loop_panels.DIGEST],
        panels=[
            *_state(),
            *loop_panels.headline(_LOOP),
            panels.firing_alerts(
                "Those of this loop and of its repository. A name links to its runbook.",
                'repo="$repo", loop=~`${loop:regex}|`',
            ).height(5),
            *_causes(),
            *_efficiency(),
            *_autonomy(),
            *_details(),
        ],
    )


def _state() -> list[Panel]:
    gone = "not in the fleet"
    return [
        number("Health", "The worst active signal. Click for the runs.", _LOOP.health(), empty=gone)
        .mappings(panels.value_mappings(loop_panels.HEALTH))
        .data_links([_RUNS]),
        number(
            "Last run",
            "The last run that succeeded or failed.",
            f"1000 * {_LOOP(m.LAST_RUN).now()}",
            TIME_AGO,
            empty="no runs",
        ),
        number("Level", "The effective level.", _LOOP(m.LEVEL).now(), empty=gone).mappings(
            panels.value_mappings(loop_panels.LEVELS)
        ),
        number(
            "Today's budget",
            "The loop's `budget.day`. A day ends at midnight UTC.",
            {"left": _LOOP(m.LOOP_BUDGET_LEFT).now(), "of": _LOOP(m.LOOP_BUDGET).now()},
            DOLLARS,
            empty=gone,
        ),
    ]


def _causes() -> list[Panel]:
    return [
        loop_panels.runs(_LOOP),
        breakdown(
            "Failing checks",
            "How often an attempt failed each check. Click for the runs.",
            _LOOP(m.GATE_FAILURES),
            ["check"],
            COUNT,
            empty="none",
        )
        .data_links([_RUNS])
        .span(12),
    ]


def _efficiency() -> list[Panel]:
    return [
        number(
            "Attempts per run",
            "The mean, over the runs that made an attempt.",
            _LOOP.per(m.ATTEMPTS, m.ATTEMPTED_RUNS),
            "none",
            empty="no runs",
        ).decimals(1),
        number(
            "Time per run",
            "The mean, from start to end.",
            _LOOP.per(m.DURATION, m.TIMED_RUNS),
            SECONDS,
            empty="no runs",
        ),
        loop_panels.cost_per_merge(_LOOP),
        loop_panels.changes(_LOOP),
    ]


def _autonomy() -> list[Panel]:
    score = _LOOP(m.SCORE).now()
    return [
        loop_panels.open_changes(_LOOP),
        number(
            "Score",
            f"+1 for a good change, -9 for a bad one. At {NEEDED} the loop can be promoted to L3.",
            score,
            empty="not in the fleet",
        ),
        number(
            "Demoted",
            "When the loop lost L3 after two bad changes. A promotion clears this.",
            f"1000 * {_LOOP(m.DEMOTED).now()}",
            TIME_AGO,
            empty="no",
        ),
        loop_panels.unread_lines(_LOOP),
        loop_panels.results(_LOOP),
        panels.lines(
            "Level and score",
            "A demotion, or a new `maker`, `gate`, `guard` or `allow`, resets the score to 0.",
            {"level": _LOOP(m.LEVEL).now(), "score": score},
        ).min(-NEEDED),
    ]


def _details() -> list[Panel]:
    return [
        breakdown(
            "Time by phase",
            "The total of all runs in this time range.",
            _LOOP(m.STATION_TIME),
            ["station"],
            SECONDS,
            empty="no runs",
        ),
        breakdown(
            "Cost by model",
            "Cost by model and by role: maker, reflection or checker.",
            _LOOP(m.MODEL_COST),
            ["model", "role"],
            DOLLARS,
            empty="no model",
        ),
        breakdown(
            "Tokens by model",
            "Input and output tokens.",
            _LOOP(m.TOKENS),
            ["model", "direction"],
            "short",
            empty="no model",
        ),
        panels.bars(
            "Health signals",
            "When each signal was active.",
            {"{{signal}}": _LOOP(m.UNHEALTHY).peak_in_step()},
        )
        .decimals(0)
        .span(16)
        .height(5),
        loop_panels.skipped(_LOOP).span(4).height(5),
        loop_panels.counted_from(
            "If Prometheus has no data from the start of the range, the numbers are all-time"
            " totals.",
            m.RANGE_WAS_SCRAPED,
            "the first run",
        )
        .span(4)
        .height(5),
    ]
