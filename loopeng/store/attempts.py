"""What happened within a run: attempts, checks and transcripts."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple, TypedDict, Unpack

import sqlalchemy as sa

from loopeng.domain.evidence import ChangeEvidence
from loopeng.domain.memory import Edit
from loopeng.domain.run import CheckResult, Log, Rejection, Stage, Verdict
from loopeng.domain.text import storable
from loopeng.store import records
from loopeng.store.tables import attempts, checks, transcripts

LOG_OF = "log of "  # followed by the stage: a log is a row of `checks`, and is pruned with them


class AttemptRecord(NamedTuple):
    number: int  # 0 if no maker made it
    passed: bool | None
    summary: str | None
    reflection: str | None
    memory_edit: Edit | None


class Message(NamedTuple):
    """A part of an attempt's transcript."""

    run_id: str
    attempt: int
    role: str
    text: str


class Fields(TypedDict, total=False):
    summary: str
    diff: str
    passed: bool
    reason: str
    flags: list[str]
    reflection: str
    memory_edit: Edit
    evidence: ChangeEvidence | None


_ADD_MESSAGES = sa.insert(transcripts)
_UPDATE = sa.update(attempts).filter_by(run_id=sa.bindparam("run"), number=sa.bindparam("attempt"))
_ALL = records.select(AttemptRecord, attempts).order_by(attempts.c.number)
_OF_RUN = _ALL.where(attempts.c.run_id == sa.bindparam("run"))


def begin(db: sa.Connection, run_id: str, number: int, maker: str) -> None:
    db.execute(sa.insert(attempts), {"run_id": run_id, "number": number, "maker": maker})


def delete(db: sa.Connection, run_id: str, number: int) -> None:
    """Deletes an attempt whose worker died, so that it can be made again with the same number."""
    db.execute(sa.delete(attempts).filter_by(run_id=run_id, number=number))
    db.execute(sa.delete(checks).filter_by(run_id=run_id, attempt=number))


def update(db: sa.Connection, run_id: str, number: int, **fields: Unpack[Fields]) -> None:
    db.execute(_UPDATE, {"run": run_id, "attempt": number, **fields})


def set_verdict(db: sa.Connection, run_id: str, number: int, verdict: Verdict) -> None:
    add_checks(db, run_id, Stage.ATTEMPT, verdict.checks, number)
    passed, reason, flags = verdict.passed, verdict.reason, list(map(storable, verdict.flags))
    update(db, run_id, number, passed=passed, reason=reason, flags=flags, evidence=verdict.evidence)


def of_run(db: sa.Connection, run_id: str) -> list[AttemptRecord]:
    return records.every(AttemptRecord, db.execute(_OF_RUN, {"run": run_id}))


def failed_checks(db: sa.Connection, run_id: str) -> list[tuple[int, str]]:
    """Returns the attempt and the name of each check that failed an attempt."""
    query = sa.select(checks.c.attempt, checks.c.name).filter_by(run_id=run_id, passed=False)
    return [(number, name) for number, name in db.execute(query.filter_by(stage=Stage.ATTEMPT))]


def checks_that_failed(db: sa.Connection, run_ids: Collection[str]) -> dict[str, set[str]]:
    """Returns, by run, the checks that failed its last rejected attempt."""
    query = sa.select(checks.c.run_id, checks.c.attempt, checks.c.name)
    failed = query.filter_by(stage=Stage.ATTEMPT, passed=False).where(checks.c.run_id.in_(run_ids))
    by_attempt = defaultdict[tuple[str, int], set[str]](set)
    for run_id, number, name in db.execute(failed.order_by(checks.c.attempt)):
        by_attempt[run_id, number].add(name)
    return {run_id: names for (run_id, _), names in by_attempt.items()}


def rejections(db: sa.Connection, run_id: str) -> list[Rejection]:
    query = sa.select(*attempts.c["number", "reason", "reflection", "diff"])
    of_makers = query.filter_by(run_id=run_id, passed=False).where(attempts.c.number > 0)
    rows = db.execute(of_makers.order_by(attempts.c.number))
    return [Rejection(row.number, row.reason, row.reflection or "", row.diff or "") for row in rows]


def add_messages(db: sa.Connection, messages: Iterable[Message]) -> None:
    db.execute(_ADD_MESSAGES, [message._asdict() for message in messages])


def add_checks(
    db: sa.Connection,
    run_id: str,
    stage: Stage,
    results: Iterable[CheckResult | Log],
    attempt: int | None = None,
) -> None:
    if rows := [{"run_id": run_id, "attempt": attempt, **_row(one, stage)} for one in results]:
        db.execute(sa.insert(checks), rows)


def _row(result: CheckResult | Log, stage: str) -> dict[str, object]:
    if isinstance(result, Log):
        return _row(CheckResult(result.name, True, result.output), LOG_OF + stage)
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
        "runs": result.runs,
    }


def flags_of(db: sa.Connection, run_ids: Iterable[str]) -> dict[str, list[str]]:
    """Returns the flags of each run's accepted attempt."""
    query = sa.select(attempts.c.run_id, attempts.c.flags).where(attempts.c.passed)
    return {
        row.run_id: row.flags for row in db.execute(query.where(attempts.c.run_id.in_(run_ids)))
    }
