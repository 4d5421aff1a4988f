"""Finds and reads runs and loops, for the commands, the API and the pages."""

from collections.abc import Collection, Sequence
from datetime import timedelta
from fnmatch import fnmatchcase

import sqlalchemy as sa

from loopeng.domain import budget, views
from loopeng.domain.errors import Invalid, NotFound
from loopeng.domain.incidents import WHOLE_REPOSITORY
from loopeng.domain.roles import ALL_TEAMS, Teams
from loopeng.domain.text import nearest, some
from loopeng.service.context import Service
from loopeng.service.monitoring import fleet_status
from loopeng.service.monitoring.fleet_status import LoopStatus
from loopeng.store import changes, flaky_tests, ledger, loops, run_views
from loopeng.store.database import now
from loopeng.store.loops import LoopRecord
from loopeng.store.run_views import Filter


def latest_runs(
    service: Service,
    limit: int,
    wanted: Filter | None = None,
    before: str | None = None,
    teams: Teams = ALL_TEAMS,
) -> list[views.Run]:
    with service.db.transaction(read_only=True) as db:
        last_seen = find_run(db, before, teams) if before else None
        return run_views.latest(db, limit, wanted or Filter(), last_seen, teams)


def whole_run(service: Service, run: str) -> views.WholeRun:
    with service.db.transaction(read_only=True) as db:
        return run_views.whole(db, find_run(db, run))


def blocking_change(service: Service, run: views.Run) -> str | None:
    """Returns the id of the open change for which the run was skipped."""
    with service.db.transaction(read_only=True) as db:
        return changes.blocking(db, run.id)


def all_loops(service: Service, teams: Teams = ALL_TEAMS) -> list[views.Loop]:
    listed = [loop for loop in fleet_status.of_fleet(service, teams).loops if loop.is_listed]
    return loop_views(service, listed)


def one_loop(service: Service, name: str, teams: Teams) -> views.Loop:
    return loop_views(service, [loop_status(service, name, teams)])[0]


def loop_status(service: Service, name: str, teams: Teams) -> LoopStatus:
    known = {loop.name: loop for loop in fleet_status.of_fleet(service, teams).loops}
    if name not in known:
        raise _no_such_loop(name, known)
    return known[name]


def flaky_tests_of(service: Service, loop: LoopRecord) -> list[views.FlakyTest]:
    """Returns those of the loop's repository, since they can fail any of its loops."""
    with service.db.transaction(read_only=True) as db:
        return flaky_tests.views_of_repo(db, loop.key)


def loop_views(service: Service, found: Sequence[LoopStatus]) -> list[views.Loop]:
    with service.db.transaction(read_only=True) as db:
        today = now(db).date()
        days = ledger.by_day(db, today - timedelta(days=31)) if found else {}
    return [
        views.Loop(
            **vars(loop.record) | {"paused_by": loop.paused_by},
            loop=loop.record.name,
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


def find_run(db: sa.Connection, start: str, teams: Teams = ALL_TEAMS) -> views.Run:
    """Returns the only run whose id starts with `start`."""
    found = run_views.starting_with(db, start.strip().lower(), teams) if start.strip() else []
    if not found:
        raise NotFound(f"there is no run {start!r}; `loopeng runs` lists them")
    if len(found) > 1:
        raise Invalid(f"more than one run starts with {start!r}; give more of the id")
    return found[0]


def find_loop(db: sa.Connection, name: str) -> list[LoopRecord]:
    """Returns one loop, or several if `loopeng run` was used in folders with the same name."""
    return find_among([one for one in loops.every(db) if not one.retired], name)


def expand(service: Service, name: str) -> list[str]:
    """Returns the fleet's loops that match a glob such as `*/fix`. Another name stays as it is."""
    if not set(name) & set("*?["):
        return [name]
    with service.db.transaction(read_only=True) as db:
        known = {str(one.key) for one in loops.in_fleet(db) if one.name != WHOLE_REPOSITORY}
        plans = service.fleet(db).rollouts  # with the repositories that have not answered yet
        known |= {f"{repo}/{loop}" for loop, plan in plans.items() for repo in plan.repos}
    if found := sorted(
        one for one in known if fnmatchcase(one, name if "/" in name else f"*/{name}")
    ):
        return found
    raise NotFound(f"no loop matches {name!r}; `loopeng loops` lists them")


def loop_called(db: sa.Connection, name: str, teams: Teams) -> LoopRecord:
    """Finds a loop of these teams. Another team's is reported as one that does not exist."""
    # Several records may have one name. It then stands for the one that `find_loop` puts last.
    by_name = {str(one.key): one for one in sorted(loops.every(db), key=lambda r: not r.retired)}
    if not (known := [one for one in by_name.values() if one.owner in teams]) and not teams.is_all:
        raise NotFound(f"there is no loop {name!r}; your teams have none yet")
    return find_among([one for one in known if str(one.key) == name or not one.retired], name)[-1]


def find_among(known: Sequence[LoopRecord], name: str) -> list[LoopRecord]:
    """Finds loops by REPO/NAME, or by a name that only one repository has."""
    found = [one for one in known if name in (str(one.key), one.name)]
    if not found:
        raise _no_such_loop(name, [str(one.key) for one in known])
    if len(names := sorted({str(one.key) for one in found})) > 1:
        raise Invalid(f"{name!r} could be {some(names, ' or ')}; say which")
    return found


def _no_such_loop(name: str, known: Collection[str]) -> NotFound:
    remedy = f"the nearest is {nearest(name, known)}" if known else "run `loopeng apply FILE` first"
    return NotFound(f"there is no loop {name!r}; {remedy}")
