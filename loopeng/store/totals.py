"""Running totals for each loop, updated in the same transaction as what they count.

The metrics read only these, so they survive restarts and never scan history.
"""

from decimal import Decimal
from enum import StrEnum
from itertools import groupby
from typing import NamedTuple

import sqlalchemy as sa

from loopeng.store.database import adding
from loopeng.store.tables import totals


class Subject(StrEnum):
    """What is counted. The comments say what an entry's label and amount are."""

    OUTCOME = "outcome"
    COST = "cost"  # a bucket; dollars
    DURATION = "duration"  # a bucket; seconds
    ATTEMPTS = "attempts"  # a bucket; attempts
    PHASE = "station"  # its name; seconds
    GATE_FAILURE = "gate_failure"  # the check
    INTERVENTION = "intervention"
    LOST_LEASE = "lost_lease"
    CHANGE = "fate"  # the state that it reached
    UNREAD_LINES = "unread_lines"  # merged without review
    INPUT_TOKENS = "input_tokens"  # "ROLE MODEL"; dollars, for both directions
    OUTPUT_TOKENS = "output_tokens"  # "ROLE MODEL"
    CALL_SECONDS = "call_seconds"  # "BUCKET PROVIDER"; seconds, of the calls that were answered
    CALL_ERROR = "call_error"  # "CAUSE PROVIDER"


def _bounds(*numbers: float) -> tuple[str, ...]:
    return (*(str(float(number)) for number in numbers), "+Inf")


# Runs are stored by bucket, so these bounds are part of the stored format.
BOUNDS = {
    Subject.COST: _bounds(0, 0.001, 0.01, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10),
    Subject.DURATION: _bounds(1, 10, 60, 300, 900, 1800),
    Subject.ATTEMPTS: _bounds(1, 2, 3, 5),
    Subject.CALL_SECONDS: _bounds(0.5, 1, 2, 5, 10, 20, 40, 80, 160, 320),
}


class Entry(NamedTuple):
    subject: Subject
    label: str = ""
    number: int = 1
    amount: Decimal = Decimal(0)


def observation(subject: Subject, amount: Decimal, *of: str) -> Entry:
    bound = next(bound for bound in BOUNDS[subject] if amount <= Decimal(bound))
    return Entry(subject, " ".join([bound, *of]), amount=amount)


def add(db: sa.Connection, loop_id: int, *entries: Entry) -> None:
    rows = []
    for (subject, label), group in groupby(sorted(entries), key=lambda entry: entry[:2]):
        numbers, amounts = zip(*(entry[2:] for entry in group), strict=True)
        row = Entry(subject, label, sum(numbers), sum(amounts, Decimal(0)))
        rows.append({"loop_id": loop_id, **row._asdict()})
    db.execute(adding(db, totals, "number", "amount"), rows)


def of_all_loops(db: sa.Connection) -> list[tuple[int, str, str, int, Decimal]]:
    """Returns each total as a loop's id and the fields of an `Entry`."""
    return [tuple(row) for row in db.execute(sa.select(totals))]
