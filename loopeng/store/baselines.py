"""The gate's verdict at each loop's latest base."""

import json
from dataclasses import asdict

import sqlalchemy as sa
from pydantic import TypeAdapter

from loopeng.domain.run import CheckResult, Verdict
from loopeng.store.database import upsert
from loopeng.store.tables import baselines

_CHECKS = TypeAdapter(tuple[CheckResult, ...])  # which ignores a later version's keys
_FIND = sa.select(baselines.c.checks).filter_by(
    loop_id=sa.bindparam("loop"), key=sa.bindparam("wanted")
)


def find(db: sa.Connection, loop_id: int, key: str) -> Verdict | None:
    saved = db.execute(_FIND, {"loop": loop_id, "wanted": key}).scalar()
    return None if saved is None else Verdict(_CHECKS.validate_python(json.loads(saved)))


def forget_if_failing(db: sa.Connection, loop_id: int) -> None:
    saved = db.scalar(sa.select(baselines.c.checks).filter_by(loop_id=loop_id))
    if saved and not Verdict(_CHECKS.validate_python(json.loads(saved))).passed:
        db.execute(sa.delete(baselines).filter_by(loop_id=loop_id))


def save(db: sa.Connection, loop_id: int, key: str, verdict: Verdict) -> None:
    values = {"key": key, "checks": json.dumps([asdict(check) for check in verdict.checks])}
    insert = upsert(db, baselines).values(loop_id=loop_id, **values)
    db.execute(insert.on_conflict_do_update(index_elements=["loop_id"], set_=values))
