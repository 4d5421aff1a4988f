"""Model calls and what they cost. A call counts at its worst case until it is settled.

A run's cost is the sum of its calls. Each call is also charged to its loop's day, and to the day
and the month of the fleet and of its team. Those rows are locked in one order, so two workers never
spend one dollar.
"""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from functools import cache
from typing import NamedTuple

import sqlalchemy as sa

from loopeng.domain.budget import Bill, CallEstimate, Period
from loopeng.domain.faults import CallResult
from loopeng.domain.run import State
from loopeng.store import records
from loopeng.store.database import adding, now
from loopeng.store.runs import is_in
from loopeng.store.tables import accounts, loops, model_calls, runs, team_accounts

FLEET = 0  # in place of a loop's id

_NEW_CALL = sa.insert(model_calls).returning(model_calls.c.id)
_SETTLE = sa.update(model_calls).filter_by(id=sa.bindparam("call"))
_COSTS = sa.select(model_calls.c.cost).filter_by(run_id=sa.bindparam("run"))


@dataclass(frozen=True)
class Payer:
    run_id: str
    claim: int
    loop_id: int
    team: str | None
    at: datetime  # a call is settled against the day on which it was made


class CallRecord(NamedTuple):
    role: str
    model: str
    provider: str | None
    result: str | None  # None if the run ended first
    seconds: float | None
    cost: Decimal
    input_tokens: int | None
    output_tokens: int | None


_CALLS = records.select(CallRecord, model_calls).where(model_calls.c.run_id == sa.bindparam("run"))


def calls_of(db: sa.Connection, run_id: str) -> list[CallRecord]:
    return records.every(CallRecord, db.execute(_CALLS, {"run": run_id}))


def charge(db: sa.Connection, payer: Payer, amount: Decimal) -> dict[Period, Decimal]:
    """Returns each account's new total. The accounts stay locked until the transaction ends."""
    keys = _accounts(payer.loop_id, payer.at)
    rows = [{"loop_id": owner, "period": name, "spent": amount} for owner, name in keys]
    charged = db.execute(_charging(adding(db, accounts, "spent")), rows)
    totals = {keys[row.loop_id, row.period]: row.spent for row in charged}
    if payer.team:
        periods = _team_periods(payer.at)
        rows = [{"team": payer.team, "period": name, "spent": amount} for name in periods]
        charged = db.execute(_charging(adding(db, team_accounts, "spent")), rows)
        totals |= {periods[row.period]: row.spent for row in charged}
    return totals


def add_call(
    db: sa.Connection, payer: Payer, attempt: int, ask: CallEstimate, reserved: Decimal
) -> int:
    about = {"run_id": payer.run_id, "at": payer.at, "model": ask.model, "role": ask.role}
    about |= {"provider": ask.provider, "attempt": attempt}
    held = {"reserved": reserved, "cost": reserved, "awaited_by": payer.claim}
    call: int = db.execute(_NEW_CALL, about | held).scalar_one()
    return call


def settle(
    db: sa.Connection, call: int, bill: Bill | None, result: CallResult, seconds: float
) -> None:
    """Records a call's real cost. The caller charges the difference to the accounts."""
    known = {"settled": True, **vars(bill)} if bill else {}
    ended = {"awaited_by": None, "result": result, "seconds": seconds}
    db.execute(_SETTLE, {"call": call, **ended, **known})


def has_open_reservation(db: sa.Connection, payer: Payer, period: Period) -> bool:
    """Whether a live worker has reserved money from that budget for a call in progress."""
    of_team = runs.c.loop_id.in_(sa.select(loops.c.id).where(loops.c.owner == payer.team))
    whose = {
        **dict.fromkeys((Period.TEAM_DAY, Period.TEAM_MONTH), of_team),
        Period.RUN: runs.c.id == payer.run_id,
        Period.LOOP_DAY: runs.c.loop_id == payer.loop_id,
    }
    under_way = sa.exists().where(
        *(is_in(State.RUNNING), runs.c.lease_until > payer.at, whose.get(period, sa.true())),
        *(model_calls.c.run_id == runs.c.id, model_calls.c.awaited_by == runs.c.claim),
        model_calls.c.reserved > Decimal(0),
    )
    return bool(db.execute(sa.select(under_way)).scalar())


def by_day(db: sa.Connection, since: date) -> dict[int, dict[date, Decimal]]:
    """Returns what each loop has spent on each day."""
    found: dict[int, dict[date, Decimal]] = defaultdict(dict)
    own = accounts.select().where(accounts.c.period >= f"{since}", accounts.c.loop_id != FLEET)
    for row in db.execute(own):
        found[row.loop_id][date.fromisoformat(row.period)] = row.spent
    return found


def spent_now(db: sa.Connection) -> dict[tuple[int, Period], Decimal]:
    """Returns the spending of today and of this month, by loop or `FLEET`."""
    instant = now(db)
    periods = [name for _, name in _accounts(FLEET, instant)]
    rows = db.execute(sa.select(accounts).where(accounts.c.period.in_(periods)))
    return {(key, _accounts(key, instant)[key, period]): spent for period, key, spent in rows}


def spent_by_teams(db: sa.Connection) -> dict[tuple[str, Period], Decimal]:
    """Returns the spending of today and of this month."""
    periods = _team_periods(now(db))
    rows = db.execute(sa.select(team_accounts).where(team_accounts.c.period.in_(periods)))
    return {(team, periods[period]): spent for period, team, spent in rows}


def cost_of_run(db: sa.Connection, run_id: str) -> Decimal:
    return sum(db.execute(_COSTS, {"run": run_id}).scalars(), Decimal(0))


def _accounts(loop_id: int, at: datetime) -> dict[tuple[int, str], Period]:
    day, month = f"{at:%Y-%m-%d}", f"{at:%Y-%m}"
    fleet = {(FLEET, day): Period.FLEET_DAY, (FLEET, month): Period.FLEET_MONTH}
    return {(loop_id, day): Period.LOOP_DAY, **fleet}


def _team_periods(at: datetime) -> dict[str, Period]:
    return {f"{at:%Y-%m-%d}": Period.TEAM_DAY, f"{at:%Y-%m}": Period.TEAM_MONTH}


@cache
def _charging(insert: sa.Insert) -> sa.Insert:
    return insert.returning(insert.table)
