"""The Fleet dashboard: how the loops are doing, and which one needs attention."""

from grafana_foundation_sdk.builders import table
from grafana_foundation_sdk.models.dashboard import Dashboard

from ops.monitoring import loop_panels, panels, recorded
from ops.monitoring import promql as m
from ops.monitoring.panels import COUNT, DOLLARS, PERCENT, SECONDS, TIME_AGO, Column, Panel
from ops.monitoring.promql import Metric

_OWNER, _REPO = 'owner=~"$owner"', 'repo=~"$repo"'
_LOOPS = loop_panels.OwnedLoops((_REPO,), _OWNER)
_BY_LOOP = "repo, loop"


def dashboard() -> Dashboard:
    return panels.dashboard(
        panels.FLEET,
        "Fleet",
        since="7d",
        variables=[
            panels.multi_variable("owner", m.OWNERS),
            panels.multi_variable("repo", m.OWNERS.where(_OWNER)),
        ],
        links=[loop_panels.INBOX, loop_panels.DIGEST],
        panels=[
            *loop_panels.headline(_LOOPS),
            panels.firing_alerts(
                "An alert's name links to its runbook. Those that have no owner or repository"
                " show while all are selected.",
                f"{_OWNER}, {_REPO}",
            ),
            _health(),
            *_totals(),
            _teams(),
            *_autonomy(),
            _changes(),
            *_history(),
        ],
    )


def _totals() -> list[Panel]:
    return [
        loop_panels.skipped(_LOOPS).span(4),
        loop_panels.changes(_LOOPS).span(6),
        loop_panels.cost_per_merge(_LOOPS).span(5),
        panels.number(
            "Fleet budget left",
            "What is left of the fleet's budgets for this day and this month, in UTC.",
            {"{{period}}": m.FLEET_BUDGET_LEFT.now()},
            DOLLARS,
            empty="no budget",
        ).span(5),
        loop_panels.counted_from(
            "The numbers leave out what happened before Prometheus began to record them.",
            recorded.RANGE_WAS_RECORDED,
            "the first recording",
        ).span(4),
    ]


def _teams() -> Panel:
    def of(metric: Metric, period: str) -> str:
        return metric.where(f'period="{period}"').now()

    return panels.series_table(
        "Team budgets",
        "What each team has spent and has left, this day and this month in UTC, and its slots.",
        f"max by (owner) ({m.TEAM_RUNNING.where(_OWNER)})",
        {"owner": "Team"},
        [
            Column("Spent this month", of(m.TEAM_SPENT, "month"), DOLLARS),
            Column("Left this month", of(m.TEAM_BUDGET_LEFT, "month"), DOLLARS),
            Column("Spent today", of(m.TEAM_SPENT, "day"), DOLLARS),
            Column("Left today", of(m.TEAM_BUDGET_LEFT, "day"), DOLLARS),
            Column("Running", m.TEAM_RUNNING.now()),
            Column("Max running", m.TEAM_MAX_RUNNING.now()),
        ],
    ).height(8)


def _history() -> list[Panel]:
    return [
        loop_panels.runs(_LOOPS),
        loop_panels.results(_LOOPS),
        _top_ten("Spend", "Counted when a run ends.", m.COST, DOLLARS),
        _top_ten("Skipped", "Runs that did not start.", m.SKIPPED),
        _top_ten("Merged without review", "Lines that loops merged at L3.", m.UNREAD_LINES),
    ]


def _top_ten(title: str, description: str, counter: Metric, unit: str = COUNT) -> Panel:
    panel = panels.bars(
        f"{title}, top ten",
        f"{description} Shows the ten repositories with the most in this time range.",
        {"{{repo}}": _LOOPS.growth(counter).top_repos_in_step()},
        unit,
    )
    return panel.span(8).height(10)  # the legend may take five lines


def _autonomy() -> list[Panel]:
    # One count for each level, because a single `count_values` returns them in any order.
    by_level = " or ".join(
        f'count_values("level", {_LOOPS.now(m.LEVEL)} == {level})'
        for level in range(len(loop_panels.LEVELS))
    )
    return [
        loop_panels.open_changes(_LOOPS),
        panels.number(
            "Longest wait",
            "The age of the oldest open change. Click for the inbox.",
            f"max({_LOOPS.now(m.OLDEST_CHANGE)}) > 0",
            SECONDS,
            empty="none open",
        ).data_links([loop_panels.INBOX]),
        panels.number(
            "Loops by level",
            "L1 reports, L2 proposes and L3 merges without review.",
            {"L{{level}}": by_level},
            empty="no loops",
        ),
        loop_panels.unread_lines(_LOOPS),
    ]


def _health() -> Panel:
    # Half the share of failures, in a form that reads each outcome once. It is empty with no runs.
    failing = f"0.5 / (1 + {_grown(m.SUCCEEDED)} / {_grown(m.FAILED)}) >= 0"
    rank = f"{_LOOPS.health()} + ({failing} or 0 * {_LOOPS(m.PAUSED).now()})"
    return _of_each_loop(
        "Loops",
        "Worst first: by the worst health signal, then by the share of runs that failed.",
        Column("Health", rank, mapping=loop_panels.HEALTH),
        Column("Success", _LOOPS.per(m.SUCCEEDED, m.SUCCEEDED_OR_FAILED, _BY_LOOP), PERCENT),
        Column("Runs", _grown(m.SUCCEEDED_OR_FAILED)),
        Column("Skipped", _grown(m.SKIPPED)),
        Column("Cost per run", _LOOPS.per(m.COST, m.COSTED_RUNS, _BY_LOOP), DOLLARS),
        Column("Spent", _grown(m.COST), DOLLARS),
        Column("Last run", f"1000 * {_LOOPS(m.LAST_RUN).now()}", TIME_AGO),
    ).height(12)


def _changes() -> Panel:
    return _of_each_loop(
        "Review by loop",
        "The loops with the most open changes come first.",
        Column("Open changes", _LOOPS(m.OPEN_CHANGES).now()),
        Column("Approvals", _grown(loop_panels.APPROVALS)),
        Column("Corrections", _grown(loop_panels.CORRECTIONS)),
        Column("Gate failures", _grown(m.GATE_FAILURES)),
        Column("Level", _LOOPS(m.LEVEL).now(), mapping=loop_panels.LEVELS),
        Column("Score", _LOOPS(m.SCORE).now()),
    ).height(8)


def _grown(counter: Metric) -> str:
    return _LOOPS.growth(counter).in_range(_BY_LOOP)


def _of_each_loop(title: str, description: str, *columns: Column) -> table.Panel:
    labels = {"repo": "Repository", "loop": "Loop", "owner": "Owner"}
    rows = _LOOPS(m.OWNERS).where(_OWNER).now()
    panel = panels.series_table(title, description, rows, labels, columns)
    repo, loop = "${__data.fields.Repository}", "${__data.fields.Loop}"
    board = f"/d/{panels.LOOP}?var-repo={repo}&var-loop={loop}&${{__url_time_range}}"
    panels.link_column(panel, "Loop", "Loop dashboard", board)
    page = f"{panels.PAGES}/loops/{repo}/{loop}"
    return panels.link_column(panel, columns[0].title, "Runs of this loop", page)
