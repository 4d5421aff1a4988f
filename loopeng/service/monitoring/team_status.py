"""How much of its limits each team has used."""

from dataclasses import dataclass
from decimal import Decimal

import sqlalchemy as sa

from loopeng.domain.budget import Period
from loopeng.domain.fleet import Fleet
from loopeng.domain.roles import Teams
from loopeng.service.context import Service
from loopeng.store import claims, ledger


@dataclass(frozen=True)
class Account:
    spent: Decimal
    budget: Decimal | None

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


def read(service: Service, teams: Teams) -> list[TeamStatus]:
    with service.db.transaction(read_only=True) as db:
        return of_teams(db, service.fleet(db), teams)


def of_teams(db: sa.Connection, fleet: Fleet, teams: Teams) -> list[TeamStatus]:
    if not (entries := {name: team for name, team in fleet.teams.items() if name in teams}):
        return []
    spent, held, zero = ledger.spent_by_teams(db), claims.slots_by_team(db), Decimal(0)
    return [
        TeamStatus(
            name,
            Account(spent.get((name, Period.TEAM_DAY), zero), team.budget.day),
            Account(spent.get((name, Period.TEAM_MONTH), zero), team.budget.month),
            held[name],
            team.max_running,
        )
        for name, team in sorted(entries.items())
    ]
