"""The steps of each run's timeline."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from loopeng.store.database import replacing
from loopeng.store.tables import steps


class StepRecord(NamedTuple):
    run_id: str
    at: datetime
    what: str
    commands: int = 0
    seconds: float | None = None
    output: str | None = None


def save(db: sa.Connection, versions: Sequence[StepRecord]) -> None:
    """Writes the last version of each step."""
    rows = {step.at: step._asdict() for step in versions}
    db.execute(replacing(db, steps), list(rows.values()))
