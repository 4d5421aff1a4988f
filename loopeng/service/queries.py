"""Reads runs and loops for the commands, the API and the pages."""

from collections.abc import Sequence
from datetime import timedelta

from loopeng.domain import budget, views
from loopeng.service import lookup
from loopeng.service.context import Service
from loopeng.service.monitoring import fleet_status
from loopeng.service.monitoring.fleet_status import LoopStatus
from loopeng.store import changes, ledger, run_views
from loopeng.store.database import now
from loopeng.store.run_views import Filter


def latest_runs(
    service: Service, limit: int, wanted: Filter | None = None, before: str | None = None
) -> list[views.Run]:
    with service.db.transaction(read_only=True) as db:
        last_seen = lookup.run(db, before) if before else None
        return run_views.latest(db, limit, wanted or Filter(), last_seen)


def whole_run(service: Service, run: str) -> views.WholeRun:
    with service.db.transaction(read_only=True) as db:
        return run_views.whole(db, lookup.run(db, run))


def blocking_change(service: Service, run: views.Run) -> str | None:
    """Returns the id of the open change for which the run was skipped."""
    with service.db.transaction(read_only=True) as db:
        return changes.blocking(db, run.id)


def all_loops(service: Service) -> list[views.Loop]:
    listed = [loop for loop in fleet_status.of_fleet(service).loops if loop.is_listed]
    return loop_views(service, listed)


def one_loop(service: Service, name: str) -> views.Loop:
    return loop_views(service, [loop_status(service, name)])[0]


def loop_status(service: Service, name: str) -> LoopStatus:
    known = {loop.name: loop for loop in fleet_status.of_fleet(service).loops}
    if name not in known:
        raise lookup.no_such_loop(name, known)
    return known[name]


def loop_views(service: Service, found: Sequence[LoopStatus]) -> list[views.Loop]:
    with service.db.transaction(read_only=True) as db:
        today = now(db).date()
        days = ledger.by_day(db, today - timedelta(days=31)) if found else {}
    return [
        views.Loop(
            **vars(loop.record) | {"paused_by": loop.paused_by},
            loop=loop.record.name,
            owner=loop.owner or None,
            paused=bool(loop.paused_by),
            unhealthy=sorted(loop.unhealthy),
            open_changes=[change.id for change in loop.open_changes],
            error=loop.record.problem,
            spent_today_usd=float(loop.spent_today),
            spent_month_usd=float(budget.month_so_far(days[loop.record.id], today)),
            forecast_month_usd=round(float(budget.forecast(days[loop.record.id], today)), 6),
        )
        for loop in found
    ]
