"""The live workers, and the status of their background jobs."""

from datetime import datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa

from loopeng.domain.worker import WorkerReport, WorkerStatus
from loopeng.store import kv, records
from loopeng.store.database import clock, upsert
from loopeng.store.tables import background_jobs, marks, workers

_CORDON = sa.select(marks.c.value).where(marks.c.name == kv.CORDON + workers.c.name)
TAKES_WORK = workers.c.trouble.is_(None) & ~_CORDON.exists()


class JobStatus(NamedTuple):
    name: str
    interval_seconds: float
    last_success: datetime
    failures: int


def report(db: sa.Connection, worker: WorkerReport, valid_for: timedelta) -> None:
    values = vars(worker) | {"alive_until": clock(db, valid_for)}
    insert = upsert(db, workers).values(values)
    db.execute(insert.on_conflict_do_update(index_elements=["name"], set_=values))


def delete(db: sa.Connection, name: str) -> None:
    db.execute(sa.delete(workers).filter_by(name=name))


def delete_dead(db: sa.Connection) -> None:
    db.execute(sa.delete(workers).where(workers.c.alive_until < clock(db)))


def alive(db: sa.Connection) -> list[WorkerStatus]:
    query = records.select(WorkerStatus, workers, cordoned_by=_CORDON.scalar_subquery())
    query = query.where(workers.c.alive_until >= clock(db)).order_by("pool", "name")
    return records.every(WorkerStatus, db.execute(query))


def report_job(db: sa.Connection, name: str, interval_seconds: float, succeeded: bool) -> None:
    interval, success = {"interval_seconds": interval_seconds}, {"last_success": clock(db)}
    failure = {"failures": background_jobs.c.failures + 1}
    first = {"name": name, "failures": int(not succeeded), **interval, **success}
    later = {**interval, **(success if succeeded else failure)}
    insert = upsert(db, background_jobs).values(first)
    db.execute(insert.on_conflict_do_update(index_elements=["name"], set_=later))


def jobs(db: sa.Connection) -> list[JobStatus]:
    return records.every(JobStatus, db.execute(background_jobs.select().order_by("name")))
