"""What happened within a run: attempts, checks and transcripts."""

from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from loopeng.domain.run import CheckResult, Log, Rejection, Stage, Verdict
from loopeng.domain.text import storable
from loopeng.store.database import Row
from loopeng.store.tables import attempts, checks, transcripts

_LOG = "log of "  # and then the stage
_IS_LOG = checks.c.stage.startswith(_LOG)
_SAY = sa.insert(transcripts)
_UPDATE = sa.update(attempts).filter_by(run_id=sa.bindparam("run"), number=sa.bindparam("attempt"))
_IN_BRIEF = (
    sa.select(*attempts.c["number", "passed", "summary", "reflection", "memory_edit"])
    .filter_by(run_id=sa.bindparam("run"))
    .order_by(attempts.c.number)
)


def begin(db: sa.Connection, run_id: str, number: int, maker: str) -> None:
    db.execute(sa.insert(attempts), {"run_id": run_id, "number": number, "maker": maker})


def forget(db: sa.Connection, run_id: str, number: int) -> None:
    """An attempt that a worker did not live to deliver is made again, under the same number."""
    db.execute(sa.delete(attempts).filter_by(run_id=run_id, number=number))
    db.execute(sa.delete(checks).filter_by(run_id=run_id, attempt=number))


def update(db: sa.Connection, run_id: str, number: int, **values: Any) -> None:
    db.execute(_UPDATE, {"run": run_id, "attempt": number, **values})


def judge(db: sa.Connection, run_id: str, number: int, verdict: Verdict) -> None:
    add_checks(db, run_id, Stage.ATTEMPT, verdict.checks, number)
    update(
        db,
        run_id,
        number,
        passed=verdict.passed,
        reason=verdict.reason,
        flags=list(map(storable, verdict.flags)),
    )


def close(db: sa.Connection, run_id: str, reason: str) -> tuple[Sequence[Row], Sequence[Row]]:
    """A missing verdict is a no. Gives the attempts, and each check that refused one."""
    made = db.execute(_IN_BRIEF, {"run": run_id}).all()
    for attempt in made:
        if attempt.passed is None:
            update(db, run_id, attempt.number, passed=False, reason=reason)
    if all(attempt.passed for attempt in made):
        return made, []
    failed = sa.select(checks.c.attempt, checks.c.name).filter_by(run_id=run_id, passed=False)
    return made, db.execute(failed.filter_by(stage=Stage.ATTEMPT)).all()


def rejections(db: sa.Connection, run_id: str) -> list[Rejection]:
    query = sa.select(attempts.c.number, attempts.c.reason, attempts.c.reflection)
    of_makers = query.filter_by(run_id=run_id, passed=False).where(attempts.c.number > 0)
    rows = db.execute(of_makers.order_by(attempts.c.number))
    return [Rejection(row.number, row.reason, row.reflection or "") for row in rows]


def add_checks(
    db: sa.Connection,
    run_id: str,
    stage: Stage,
    results: Iterable[CheckResult | Log],
    attempt: int | None = None,
) -> None:
    if rows := [{"run_id": run_id, "attempt": attempt, **_row(one, stage)} for one in results]:
        db.execute(sa.insert(checks), rows)


def _row(result: CheckResult | Log, stage: Stage) -> dict[str, object]:
    """A log is kept beside the checks, so that it is pruned and deleted with them."""
    if isinstance(result, Log):
        return _row(CheckResult(result.name, True, result.output), stage) | {"stage": _LOG + stage}
    return {
        "stage": stage,
        "name": result.name,
        "passed": result.passed,
        "output": result.output,
        "finding": f"{result.finding}\n{result.note}".strip() if result.note else result.finding,
        "tests": None if result.tests is None else len(result.tests),
        "status": result.status,
        "timed_out": result.timed_out,
        "seconds": result.seconds,
    }


def say(db: sa.Connection, run_id: str, lines: Iterable[tuple[int, str, str]]) -> None:
    """Each line is an attempt's number, a role and a text."""
    rows = [{"run_id": run_id, "attempt": n, "role": role, "text": text} for n, role, text in lines]
    db.execute(_SAY, rows)


def of_run(db: sa.Connection, run_id: str) -> Sequence[Row]:
    return db.execute(attempts.select().filter_by(run_id=run_id).order_by("number")).all()


def checks_of_run(db: sa.Connection, run_id: str) -> Sequence[Row]:
    return db.execute(checks.select().filter_by(run_id=run_id).where(~_IS_LOG).order_by("id")).all()


def logs_of_run(db: sa.Connection, run_id: str) -> Sequence[Row]:
    stage = sa.func.replace(checks.c.stage, _LOG, "").label("stage")
    query = sa.select(*checks.c["attempt", "name", "output"], stage).filter_by(run_id=run_id)
    return db.execute(query.where(_IS_LOG).order_by(checks.c.id)).all()


def transcript_of_run(db: sa.Connection, run_id: str) -> Sequence[Row]:
    return db.execute(transcripts.select().filter_by(run_id=run_id).order_by("id")).all()
