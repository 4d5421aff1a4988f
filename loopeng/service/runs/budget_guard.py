"""Reserves money against every budget at once, before a model is called."""

import math
import threading
import time
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import partial

import sqlalchemy as sa

from loopeng.domain import budget
from loopeng.domain.budget import Bill, CallEstimate, Grant, Period
from loopeng.domain.faults import CallEnd, CallResult, Fault, Party, Trouble
from loopeng.domain.fleet import Fleet
from loopeng.domain.loop import Budget
from loopeng.domain.run import Cause, Halt
from loopeng.domain.units import show_dollars
from loopeng.service.monitoring import notify
from loopeng.service.runs.lease import Lease
from loopeng.store import ledger

_WAIT_SECONDS = 0.3
_LENT_AFTER_SECONDS = 60  # of one call, so that a silent model cannot hold all slots


@dataclass(frozen=True)
class _Reservation:
    call: int
    payer: ledger.Payer
    grant: Grant
    silence: Fault  # what is wrong if the call is never answered
    began: float = field(default_factory=time.monotonic)


class BudgetGuard:
    """Reserves and settles a run's model calls. Only this object spends for the run."""

    def __init__(self, lease: Lease, own: Budget, fleet: Fleet, team: str | None) -> None:
        self._lease = lease
        self._team = team
        limits = {Period.RUN: own.run, Period.LOOP_DAY: own.day}
        of_team = fleet.team(team).budget
        shared = {Period.TEAM_DAY: of_team.day, Period.TEAM_MONTH: of_team.month}
        shared |= {Period.FLEET_DAY: fleet.budget.day, Period.FLEET_MONTH: fleet.budget.month}
        self._hides_fleets_total = fleet.has_teams  # which includes what other teams have spent
        self._limits = limits | {period: n for period, n in shared.items() if n is not None}
        self._open: dict[int, _Reservation] = {}
        self._lock = threading.Lock()  # an agent CLI's calls may overlap
        self._longest_call: float | None = None  # in seconds
        self.spent = Decimal(0)
        if lease.claim.number > 1:
            self.spent = lease.write(lambda db: ledger.cost_of_run(db, lease.claim.run_id))

    def reserve(self, ask: CallEstimate, attempt: int) -> tuple[int, Grant]:
        """Reserves a call's worst case. If other calls hold the money, waits for them to settle."""
        self._lease.hand_back_unless_there_is(2 * (self._longest_call or math.inf))
        silence = Fault(Party.PROVIDER, Trouble.SILENT, ask.provider, ask.model)
        while True:
            with self._lock:
                self._lease.wait_for(silence)
                held = self._lease.write(partial(self._try, ask, attempt, silence))
                if isinstance(held, Halt):
                    raise held
                if held:
                    self._open[held.call] = held
                    self.spent += held.grant.amount
                    self._lease.slot.lend(after=_LENT_AFTER_SECONDS)
                    return held.call, held.grant
                self._restart_wait()
            self._lease.deadline.sleep(_WAIT_SECONDS)

    def settle(self, call: int, bill: Bill | None, result: CallResult) -> Decimal:
        """Replaces a reservation with the real cost. Returns what the run has cost so far."""
        with self._lock:
            held = self._open.pop(call)
            difference = bill.cost - held.grant.amount if bill else Decimal(0)
            self.spent += difference
            seconds = time.monotonic() - held.began
            self._longest_call = max(seconds, self._longest_call or 0)
            self._lease.defer(lambda db: ledger.settle(db, call, bill, result, seconds))
            if difference:
                self._lease.defer(lambda db: ledger.charge(db, held.payer, difference))
            if isinstance(result, Trouble):
                self._lease.wait_for(replace(held.silence, trouble=result))
            elif result is not CallEnd.CUT_OFF:
                self._restart_wait()  # last, since it may wait for the slot, and be stopped
            return self.spent

    def _restart_wait(self) -> None:
        self._lease.stop_waiting()
        for other in list(self._open.values())[:1]:
            self._lease.wait_for(other.silence)

    def _try(
        self, ask: CallEstimate, attempt: int, silence: Fault, db: sa.Connection
    ) -> _Reservation | Halt | None:
        """Returns None if it has to wait for other calls."""
        claim, worst = self._lease.claim, ask.rates.cost(ask.input_tokens, ask.output_tokens)
        payer = ledger.Payer(claim.run_id, claim.number, claim.loop_id, self._team, self._lease.now)
        # Charging the worst case locks the accounts, and usually that amount is granted.
        spent = {period: n - worst for period, n in ledger.charge(db, payer, worst).items()}
        spent[Period.RUN] = self.spent
        tightest = min(self._limits, key=lambda period: self._limits[period] - spent[period])
        grant = budget.grant(ask, self._limits[tightest] - spent[tightest])
        if grant is None or grant.amount != worst:
            must_wait = ledger.has_open_reservation(db, payer, tightest)
            if must_wait or grant is None:
                ledger.charge(db, payer, -worst)
                return None if must_wait else self._refuse(db, ask, tightest, spent[tightest])
            ledger.charge(db, payer, grant.amount - worst)
        call = ledger.add_call(db, payer, attempt, ask, grant.amount)
        return _Reservation(call, payer, grant, silence)

    def _refuse(self, db: sa.Connection, ask: CallEstimate, period: Period, spent: Decimal) -> Halt:
        if self._team and period in (Period.TEAM_DAY, Period.TEAM_MONTH):
            service = self._lease.service
            notify.team_budget_spent(service, db, self._team, period, self._limits[period])
        shared = Cause.SHARED_BUDGET if self.spent else Cause.NO_BUDGET
        amount = f"{show_dollars(spent)} of {show_dollars(self._limits[period])} is spent"
        if self._hides_fleets_total and period in (Period.FLEET_DAY, Period.FLEET_MONTH):
            amount = "the fleet has little left"
        return Halt(
            Cause.RUN_BUDGET if period is Period.RUN else shared,
            f"{amount}, and the next call to {ask.model} could cost more than the rest; "
            f"raise {period} to go further",
        )
