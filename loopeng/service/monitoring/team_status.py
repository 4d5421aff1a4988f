"""How much of its limits each team has used."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

import sqlalchemy as sa

from loopeng.domain.budget import Period
from loopeng.domain.fleet import Fleet
from loopeng.domain.roles import Teams
from loopeng.service.context import Service
from loopeng.store import claims, kv, ledger
from loopeng.store.database import now


@dataclass(frozen=True)
class Account:
    spent: Decimal
    budget: Decimal | None
    has_stopped_a_run: bool

    @property
    def is_spent(self) -> bool:
        """A run is stopped while a little is left, because each call reserves its worst case."""
        return self.has_stopped_a_run or self.left == 0

    @property
    def left(self) -> Decimal | None:
        return None if self.budget is None else max(Decimal(0), self.budget - self.spent)

    @property
    def is_low(self) -> bool:
        """The same rule as that of the alert."""
        return bool(self.budget and self.spent >= self.budget * 9 / 10)


@dataclass(frozen=True)
class TeamStatus:
    name: str
    day: Account
    month: Account
    running: int
    max_running: int | None


def mark_of_stop(
    team: str, period: Period, budget: Decimal | None, at: datetime
) -> tuple[str, str]:
    """Returns the key and the value that record that this budget has stopped a run."""
    unit, form = ("day", "%Y-%m-%d") if period is Period.TEAM_DAY else ("month", "%Y-%m")
    return f"{team} {unit}", f"{at:{form}} {budget}"


def read(service: Service, teams: Teams) -> list[TeamStatus]:
    with service.db.transaction(read_only=True) as db:
        return of_teams(db, service.fleet(db), teams)


def of_teams(db: sa.Connection, fleet: Fleet, teams: Teams) -> list[TeamStatus]:
    if not (entries := {name: team for name, team in fleet.teams.items() if name in teams}):
        return []
    spent, held, zero = ledger.spent_by_teams(db), claims.slots_by_team(db), Decimal(0)
    told, instant = kv.values_under(db, kv.BUDGET_TOLD), now(db)

    def account(team: str, period: Period, budget: Decimal | None) -> Account:
        key, value = mark_of_stop(team, period, budget, instant)
        return Account(spent.get((team, period), zero), budget, told.get(key) == value)

    return [
        TeamStatus(
            name,
            account(name, Period.TEAM_DAY, team.budget.day),
            account(name, Period.TEAM_MONTH, team.budget.month),
            held[name],
            team.max_running,
        )
        for name, team in sorted(entries.items())
    ]
