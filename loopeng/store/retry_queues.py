"""Work that is saved with its cause and retried until done: events, forge posts and notices.

Taking a row postpones it. So one worker has it, and it comes again unless it is marked as done.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import Generic, TypeVar

import sqlalchemy as sa

from loopeng.domain.event import Event
from loopeng.store import records
from loopeng.store.database import clock, upsert
from loopeng.store.tables import changes, events, notices, posts

MAX_TRIES = 12  # over about six hours
_FIRST_PAUSE, _LONGEST_PAUSE = timedelta(seconds=30), timedelta(hours=1)
_EVENTS_KEPT = timedelta(days=30)


@dataclass(frozen=True)
class Task:
    tries: int  # before this one


@dataclass(frozen=True)
class EventTask(Task):
    repo: str
    key: str
    content: str


@dataclass(frozen=True)
class PostTask(Task):
    id: int
    run_id: str
    content: str


@dataclass(frozen=True)
class NoticeTask(Task):
    id: int
    address: str
    title: str
    body: str


T = TypeVar("T", bound=Task)


class RetryQueue(Generic[T]):
    def __init__(self, task: type[T], table: sa.Table, *conditions: sa.ColumnElement[bool]) -> None:
        self._task, self._table = task, table
        oldest_first = table.c.received_at if table is events else table.c.id
        self._query = records.select(task, table).where(*conditions).order_by(oldest_first)

    def take(self, db: sa.Connection) -> T | None:
        due = self._query.where(self._table.c.next_try <= clock(db)).limit(1)
        locked = due.with_for_update(of=self._table, skip_locked=True)
        if task := records.first(self._task, db.execute(locked)):
            pause = min(_FIRST_PAUSE * 2 ** min(task.tries, MAX_TRIES), _LONGEST_PAUSE)
            self._reschedule(db, task, task.tries + 1, pause)
        return task

    def postpone(self, db: sa.Connection, task: T, time: timedelta) -> None:
        """Puts a task back without counting the try."""
        self._reschedule(db, task, task.tries, time)

    def finish(self, db: sa.Connection, task: T) -> bool:
        """Returns False if it was finished already. An event's key stays, to detect a repeat."""
        emptied = sa.update(events).values(next_try=None, content="")
        done = emptied if self._table is events else sa.delete(self._table)
        return db.execute(done.where(self._is_waiting(task))).rowcount > 0

    def _reschedule(self, db: sa.Connection, task: T, tries: int, pause: timedelta) -> None:
        row = sa.update(self._table).where(self._is_waiting(task))
        db.execute(row.values(tries=tries, next_try=clock(db, pause)))

    def _is_waiting(self, task: T) -> sa.ColumnElement[bool]:
        same = (column == getattr(task, column.key) for column in self._table.primary_key)
        return sa.and_(self._table.c.next_try.is_not(None), *same)


def event_queue(key: str | None = None) -> RetryQueue[EventTask]:
    return RetryQueue(EventTask, events, events.c.key == key if key else sa.true())


def post_queue(run_id: str | None = None) -> RetryQueue[PostTask]:
    return RetryQueue(PostTask, posts, posts.c.run_id == run_id if run_id else sa.true())


def notice_queue() -> RetryQueue[NoticeTask]:
    """Returns the queue of notices, in which each address gets its notices in order."""
    other = notices.alias()
    is_earlier = (other.c.address == notices.c.address) & (other.c.id < notices.c.id)
    return RetryQueue(NoticeTask, notices, ~sa.exists().where(is_earlier))


def add_events(db: sa.Connection, repo: str, found: Iterable[Event]) -> int:
    """Returns how many were new."""
    insert = upsert(db, events).values(repo=repo, received_at=clock(db), next_try=clock(db))
    new = insert.on_conflict_do_nothing().returning(events.c.key)
    return sum(bool(db.scalar(new.values(key=one.key, content=one.to_json()))) for one in found)


def delete_old_events(db: sa.Connection) -> None:
    db.execute(sa.delete(events).where(events.c.received_at < clock(db, -_EVENTS_KEPT)))


def add_post(db: sa.Connection, run_id: str, content: str) -> None:
    db.execute(sa.insert(posts).values(run_id=run_id, content=content, next_try=clock(db)))


def posts_about_branch(db: sa.Connection, loop_id: int, branch: str) -> list[str]:
    """Returns the content of the unsent posts about the changes that were made on a branch."""
    query = sa.select(posts.c.content).join(changes, changes.c.run_id == posts.c.run_id)
    return list(db.scalars(query.where(changes.c.loop_id == loop_id, changes.c.branch == branch)))


def add_notice(db: sa.Connection, addresses: Iterable[str], title: str, body: str) -> None:
    for address in addresses:
        row = {"address": address, "title": title, "body": body}
        db.execute(sa.insert(notices).values(**row, next_try=clock(db)))
