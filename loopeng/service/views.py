"""Runs and loops as they are shown. These shapes are the `--json` that programs rely on."""

import json
from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from loopeng.domain import budget
from loopeng.domain.run import Stage
from loopeng.domain.units import show_instant
from loopeng.service import lookup
from loopeng.service.context import Service
from loopeng.service.monitoring import fleet_status
from loopeng.store import attempts, confirmations, interventions, ledger, runs
from loopeng.store.database import Row, now
from loopeng.store.runs import Filter

View = dict[str, Any]

_CHECK = ("name", "passed", "status", "timed_out", "seconds", "output", "finding", "tests")


def latest_runs(
    service: Service, limit: int, wanted: Filter | None = None, before: str | None = None
) -> list[View]:
    with service.db.transaction(read_only=True) as db:
        last_seen = lookup.run(db, before) if before else None
        return [run_view(row) for row in runs.latest(db, limit, wanted or Filter(), last_seen)]


def runs_by_id(service: Service, ids: Collection[str]) -> list[View]:
    with service.db.transaction(read_only=True) as db:
        return list(map(run_view, runs.by_ids(db, ids)))


def whole_run(service: Service, run: str) -> View:
    with service.db.transaction(read_only=True) as db:
        return run_in(db, run)


def run_in(db: sa.Connection, run: str) -> View:
    row = lookup.run(db, run)
    made, checks = attempts.of_run(db, row.id), attempts.checks_of_run(db, row.id)
    transcript, calls = attempts.transcript_of_run(db, row.id), ledger.calls_of_run(db, row.id)
    people, asked = (
        interventions.of_runs(db, row.id, row.change_id),
        confirmations.of_run(db, row.id),
    )

    def attempt(made: Row) -> View:
        def own(rows: Iterable[Row]) -> list[Row]:
            return [row for row in rows if row.attempt == made.number]

        return {
            **_pick(
                made,
                "number",
                "passed",
                "reason",
                "maker",
                "summary",
                "reflection",
                "diff",
                "flags",
            ),
            "cost_usd": float(sum(call.cost for call in own(calls))),
            "checks": [_pick(check, *_CHECK) for check in own(checks)],
            "calls": [_call(call) for call in own(calls)],
            "transcript": [_pick(said, "role", "text") for said in own(transcript)],
        }

    return {
        **run_view(row),
        "flags": made[-1].flags if made and made[-1].passed else [],
        "attempts": [attempt(one) for one in made],
        "checks": [_pick(check, "stage", *_CHECK) for check in checks if check.attempt is None],
        "logs": [
            _pick(log, "stage", "attempt", "name", "output")
            for log in attempts.logs_of_run(db, row.id)
        ],
        "interventions": [_pick(done, "kind", "who", "why", "at") for done in people],
        "skills": row.skills or [],
        "confirmations": [confirmation(call) for call in asked],
    }


def all_loops(service: Service) -> list[View]:
    return _with_spending(
        service, [one for one in fleet_status.of_fleet(service).loops if one.is_listed]
    )


def one_loop(service: Service, name: str) -> View:
    return _with_spending(service, [find_loop(service, name)])[0]


def find_loop(service: Service, name: str) -> fleet_status.LoopStatus:
    known = {loop.name: loop for loop in fleet_status.of_fleet(service).loops}
    if name not in known:
        raise lookup.no_such_loop(name, known)
    return known[name]


def name_of(view: View) -> str:
    """Of a loop, or of a run's loop."""
    return f"{view['repo']}/{view['loop']}"


def log_place(log: View) -> str:
    """Which sandbox a log is from, in words."""
    if log["attempt"] is None:
        return "at the base" if log["stage"] == Stage.PLAN else f"at {log['stage']}"
    return f"attempt {log['attempt']}, the {'maker' if log['stage'] == Stage.MAKER else 'gate'}"


def loop_view(loop: fleet_status.LoopStatus) -> View:
    row = loop.row
    return {
        "repo": row.repo,
        "loop": row.name,
        **_pick(row, "level", "schedule", "timezone", "next_due", "in_fleet", "pool"),
        **_pick(row, "concurrency", "last_outcome", "last_run_at", "earned", "score"),
        "owner": loop.owner or None,
        "paused": bool(loop.paused_by),
        "paused_by": loop.paused_by,
        "unhealthy": sorted(loop.unhealthy),
        "open_changes": [change.run_id for change in loop.open_changes],
        "spent_today_usd": float(loop.spent_today),
        "error": row.problem,
    }


def confirmation(row: Row) -> View:
    return {
        **_pick(row, "id", "repo", "loop", "server", "tool", "state", "asked_at", "result"),
        "run": row.run_id,
        "arguments": json.loads(row.arguments),
    }


def _with_spending(service: Service, found: Iterable[fleet_status.LoopStatus]) -> list[View]:
    with service.db.transaction(read_only=True) as db:
        today = now(db).date()
        days = ledger.by_day(db, today - timedelta(days=31))
    return [
        {
            **loop_view(loop),
            "spent_month_usd": float(budget.month_so_far(days[loop.row.id], today)),
            "forecast_month_usd": round(float(budget.forecast(days[loop.row.id], today)), 6),
        }
        for loop in found
    ]


def run_view(row: Row) -> View:
    return {
        **_pick(row, "id", "repo", "loop", "item"),
        **_pick(row, "trigger", "scheduled_for", "queued_at", "started_at", "finished_at"),
        **_pick(row, "state", "outcome", "reason", "report", "level", "dry_run", "sandbox"),
        **_pick(
            row, "base", "base_branch", "commit", "branch", "change", "merged_as", "lost_leases"
        ),
        "change_id": row.change_id,
        "url": row.pull_url or row.url,
        "cost_usd": float(row.cost),
    }


def _call(row: Row) -> View:
    return {
        **_pick(row, "model", "role", "at", "input_tokens", "output_tokens", "settled"),
        "reserved_usd": float(row.reserved),
        "cost_usd": float(row.cost),
    }


def _pick(row: Row, *columns: str) -> View:
    values = {column: getattr(row, column) for column in columns}
    return {k: show_instant(v) if isinstance(v, datetime) else v for k, v in values.items()}
