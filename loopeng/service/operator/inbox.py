"""All that waits for a person."""

from loopeng.domain import autonomy
from loopeng.domain.health import Signal
from loopeng.domain.run import Level, Outcome
from loopeng.service import views
from loopeng.service.context import Service
from loopeng.service.monitoring import fleet_status
from loopeng.service.views import View
from loopeng.store import confirmations, runs
from loopeng.store.runs import Filter

MOST_OF_A_KIND = 500


def waiting(service: Service) -> list[View]:
    """By `kind`. `change` and `blocked` are runs, `call` is a call, and the rest are loops."""
    with service.db.transaction(read_only=True) as db:
        changes = runs.with_open_change(db, MOST_OF_A_KIND)
        calls = confirmations.waiting(db, MOST_OF_A_KIND)
    found = [{"kind": "change", **views.run_view(run)} for run in changes]
    found += [{"kind": "call", **views.confirmation(call)} for call in calls]
    for loop in (loop for loop in fleet_status.of_fleet(service).loops if loop.is_watched):
        row = loop.row
        if Signal.INVALID in loop.unhealthy:
            found.append({"kind": "invalid", **views.loop_view(loop)})
        elif Signal.BLOCKED in loop.unhealthy:
            last = Filter(row.repo, row.name, outcome=Outcome.BLOCKED)
            found += [{"kind": "blocked", **run} for run in views.latest_runs(service, 1, last)]
        if (row.ceiling, row.earned) == (Level.L3, Level.L2) and row.score >= autonomy.NEEDED:
            found.append({"kind": "promotable", **views.loop_view(loop)})
    return found
