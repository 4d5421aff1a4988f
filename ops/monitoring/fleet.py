"""The Fleet dashboard: how the loops are doing, and which one needs attention."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from ops.monitoring import loop_panels, panels
from ops.monitoring import promql as m
from ops.monitoring.panels import DOLLARS, PERCENT, SECONDS, TIME_AGO, Column, Panel

_LOOPS = loop_panels.Loops(('repo=~"$repo"',))
_BY_LOOP = "repo, loop"


def dashboard() -> Dashboard:
    return panels.dashboard(
        panels.FLEET,
        "Fleet",
        since="7d",
        variables=[panels.multi_variable("repo", m.OWNERS)],
        links=[loop_panels.INBOX, loop_panels.DIGEST],
        panels=[
            *loop_panels.headline(_LOOPS),
            _loops(),
            *_autonomy(),
            loop_panels.changes(_LOOPS),
            loop_panels.cost_per_merge(_LOOPS),
            panels.number(
                "Fleet budget left",
                "What is left of the fleet's budgets for this day and this month, in UTC.",
                {"{{period}}": m.FLEET_BUDGET_LEFT.now()},
                DOLLARS,
                empty="no budget",
            ),
            loop_panels.counted_from(),
            loop_panels.runs(_LOOPS),
            panels.bars(
                "Spend",
                "By repository, counted when a run ends.",
                {"{{repo}}": _LOOPS(m.COST).in_step("repo")},
                DOLLARS,
            ),
            loop_panels.results(_LOOPS),
            panels.bars(
                "Merged without review",
                "Lines that loops merged at L3, by repository.",
                {"{{repo}}": _LOOPS(m.UNREAD_LINES).in_step("repo")},
            ),
        ],
    )


def _autonomy() -> list[Panel]:
    return [
        loop_panels.open_changes(_LOOPS),
        panels.number(
            "Longest wait",
            "The age of the oldest open change. Click for the inbox.",
            f"max({_LOOPS(m.OLDEST_CHANGE).now()}) > 0",
            SECONDS,
            empty="none open",
        ).data_links([loop_panels.INBOX]),
        panels.number(
            "Loops by level",
            "L1 reports, L2 proposes and L3 merges without review.",
            {"L{{level}}": f'count_values("level", {_LOOPS(m.LEVEL).now()})'},
            empty="no loops",
        ),
        loop_panels.unread_lines(_LOOPS),
    ]


def _loops() -> Panel:
    health = _LOOPS.health()
    failing = _LOOPS.per(m.FAILED, m.SUCCEEDED_OR_FAILED, _BY_LOOP)
    table = panels.series_table(
        "Loops",
        "Worst first: by the worst health signal, then by the share of runs that failed.",
        rows=_LOOPS(m.OWNERS).now(),
        labels={"repo": "Repository", "loop": "Loop", "owner": "Owner"},
        columns=[
            Column("Health", f"{health} + {failing} / 2 or {health}", mapping=loop_panels.HEALTH),
            Column("Success", _LOOPS.per(m.SUCCEEDED, m.SUCCEEDED_OR_FAILED, _BY_LOOP), PERCENT),
            Column("Runs", _LOOPS(m.SUCCEEDED_OR_FAILED).in_range(_BY_LOOP)),
            Column("Cost per run", _LOOPS.per(m.COST, m.COSTED_RUNS, _BY_LOOP), DOLLARS),
            Column("Spent", _LOOPS(m.COST).in_range(_BY_LOOP), DOLLARS),
            Column("Approvals", _LOOPS(loop_panels.APPROVALS).in_range(_BY_LOOP)),
            Column("Corrections", _LOOPS(loop_panels.CORRECTIONS).in_range(_BY_LOOP)),
            Column("Gate failures", _LOOPS(m.GATE_FAILURES).in_range(_BY_LOOP)),
            Column("Open changes", _LOOPS(m.OPEN_CHANGES).now()),
            Column("Level", _LOOPS(m.LEVEL).now(), mapping=loop_panels.LEVELS),
            Column("Score", _LOOPS(m.SCORE).now()),
            Column("Last run", f"1000 * {_LOOPS(m.LAST_RUN).now()}", TIME_AGO),
        ],
    ).height(12)
    repo, loop = "${__data.fields.Repository}", "${__data.fields.Loop}"
    board = f"/d/{panels.LOOP}?var-repo={repo}&var-loop={loop}&${{__url_time_range}}"
    panels.link_column(table, "Loop", "Loop dashboard", board)
    return panels.link_column(
        table, "Health", "Runs of this loop", f"{panels.PAGES}/loops/{repo}/{loop}"
    )
