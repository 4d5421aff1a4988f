"""The retry queues, the workers, their background jobs, and the key-value table."""

import sqlalchemy as sa

from loopeng.store.tables.columns import metadata, required, run_id, serial_id
from loopeng.store.types import Instant, Text

events = sa.Table(
    "events",
    metadata,
    sa.Column("repo", Text, primary_key=True),
    sa.Column("key", Text, primary_key=True),
    required("content", Text),
    required("received_at", Instant),
    required("tries", sa.Integer, default=0),
    sa.Column("next_try", Instant, index=True),  # null once it is processed
)

posts = sa.Table(
    "posts",
    metadata,
    serial_id(),
    run_id(index=True),
    required("content", Text),
    required("tries", sa.Integer, default=0),
    required("next_try", Instant),
)

notices = sa.Table(
    "notices",
    metadata,
    serial_id(),
    required("address", Text),
    required("title", Text),
    required("body", Text),
    required("tries", sa.Integer, default=0),
    required("next_try", Instant),
)

workers = sa.Table(
    "workers",
    metadata,
    sa.Column("name", Text, primary_key=True),
    required("pool", Text),
    required("slots", sa.Integer),
    required("busy", sa.Integer),
    required("alive_until", Instant),
)

background_jobs = sa.Table(
    "background_jobs",
    metadata,
    sa.Column("name", Text, primary_key=True),
    required("interval_seconds", sa.Float),
    required("last_success", Instant),  # or its first failure, if it has never succeeded
    required("failures", sa.BigInteger),
)

marks = sa.Table(
    "marks",
    metadata,
    sa.Column("name", Text, primary_key=True),
    required("at", Instant),
    required("value", Text),
)
