"""The four main figures of the fleet and of one loop, over the periods that the pages show."""

from dataclasses import dataclass
from datetime import timedelta

from loopeng.domain.figures import Figures
from loopeng.domain.roles import Teams
from loopeng.service.context import Service
from loopeng.service.monitoring.fleet_status import LoopStatus
from loopeng.store import recent
from loopeng.store.database import now
from loopeng.store.recent import CountedRun

# A number and not a time, so that it suits both a nightly loop and one that runs every minute.
RUNS_OF_A_LOOP = 30


@dataclass(frozen=True)
class LoopFigures:
    figures: Figures
    latest: list[CountedRun]  # oldest first
    is_all: bool  # the loop has no earlier success or failure


def of_fleet(service: Service, teams: Teams) -> Figures:
    """Returns the figures of the last 24 hours."""
    with service.db.transaction(read_only=True) as db:
        return recent.figures_of_teams(db, now(db) - timedelta(hours=24), teams)


def of_loop(service: Service, loop: LoopStatus) -> LoopFigures:
    """Returns the figures since the first of its last 30 successes and failures."""
    with service.db.transaction(read_only=True) as db:
        runs = recent.runs_of(db, loop.ids, RUNS_OF_A_LOOP + 1)
        latest, is_all = runs[-RUNS_OF_A_LOOP:], len(runs) <= RUNS_OF_A_LOOP
        since = None if is_all else latest[0].finished_at
        return LoopFigures(recent.figures(db, since, loop.ids), latest, is_all)
