from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from loopeng.domain.run import LoopKey
from loopeng.service.context import Service
from loopeng.store import loops, migrations, runs, tables


def test_the_migrations_make_the_schema_that_the_code_uses(service):
    with service.db.transaction() as db:
        assert compare_metadata(MigrationContext.configure(db), tables.metadata) == []


def test_the_latest_revision_is_the_one_that_is_stated():
    head = ScriptDirectory(Path(migrations.__file__).parent).get_current_head()
    assert head == migrations.LATEST


def test_a_schema_from_a_later_version_is_left_alone(service, loopeng):
    with service.db.transaction() as db:
        db.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    for command in ("runs", "migrate"):
        assert "upgrade loopeng" in loopeng(command).refusal(1)


def test_postgres_is_migrated_only_on_request(postgres, loopeng):
    assert "run `loopeng migrate`" in loopeng("runs").refusal(1)
    assert [loopeng.json("migrate")[0]["changed"] for _ in range(2)] == [True, False]
    assert loopeng.json("runs") == []


@pytest.mark.parametrize("database", ["home", "postgres"])
def test_several_may_set_up_one_database_at_once(request, database):
    request.getfixturevalue(database)
    with ThreadPoolExecutor(4) as pool:
        opened = list(pool.map(lambda _: Service.open(may_create=True), range(4)))
    assert not any(service.migrate() for service in opened)


def test_the_schema_itself_allows_one_run_for_a_firing(service):
    firing = datetime(2027, 1, 1, tzinfo=UTC)
    with service.db.transaction() as db:
        loop = loops.lock_or_create(db, LoopKey("shop", "fix", "/shop"))
        made = [runs.queue_firings(db, {loop.id: firing}, firing) for _ in range(2)]
    assert list(map(len, made)) == [1, 0]
