"""Each repository's flaky tests."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime

import sqlalchemy as sa

from loopeng.domain import views
from loopeng.domain.flaky import Flaky
from loopeng.domain.roles import Teams
from loopeng.domain.run import LoopKey
from loopeng.domain.text import digest
from loopeng.store import records
from loopeng.store.claims import Claim
from loopeng.store.database import now, upsert
from loopeng.store.loops import is_of
from loopeng.store.tables import flaky_tests, loops

_OF_REPO = flaky_tests.c.repo_key == sa.bindparam("repo")
_RECORDS = records.select(Flaky, flaky_tests).where(_OF_REPO).order_by(flaky_tests.c.test)
_VIEWS = (
    records.select(views.FlakyTest, flaky_tests, repo=loops.c.repo, loop=loops.c.name)
    .join_from(flaky_tests, loops)
    .order_by(flaky_tests.c.failed_at.desc(), flaky_tests.c.test)
)


def of_repo(db: sa.Connection, loop: LoopKey) -> list[Flaky]:
    return records.every(Flaky, db.execute(_RECORDS, {"repo": _repo_key(loop)}))


def views_of_repo(db: sa.Connection, loop: LoopKey) -> list[views.FlakyTest]:
    rows = db.execute(_VIEWS.where(_OF_REPO), {"repo": _repo_key(loop)})
    return records.every(views.FlakyTest, rows)


def failed_since(db: sa.Connection, since: datetime, teams: Teams) -> list[views.FlakyTest]:
    rows = db.execute(_VIEWS.where(flaky_tests.c.failed_at >= since, is_of(teams)))
    return records.every(views.FlakyTest, rows)


def save(db: sa.Connection, claim: Claim, before: Sequence[Flaky], after: Sequence[Flaky]) -> None:
    """Writes the entries that a run has changed. If two write at once, the later one wins."""
    repo = _repo_key(claim.loop)
    old, new = (
        {digest(repo, one.check, one.test): one for one in record} for record in (before, after)
    )
    seen = {"loop_id": claim.loop_id, "failed_at": now(db)}
    for key in sorted(old.keys() | new.keys()):  # in one order, so that two runs cannot deadlock
        if key not in new:
            db.execute(sa.delete(flaky_tests).filter_by(key=key))
        elif new[key] != old.get(key):
            values = asdict(new[key])
            has_failed = key not in old or new[key].failures > old[key].failures
            insert = upsert(db, flaky_tests).values(key=key, repo_key=repo, **values, **seen)
            changes = values | seen if has_failed else values
            db.execute(insert.on_conflict_do_update(index_elements=["key"], set_=changes))


def _repo_key(loop: LoopKey) -> str:
    return digest(loop.repo, loop.url)
