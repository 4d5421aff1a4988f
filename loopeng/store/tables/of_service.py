"""The tables of the service's own queues and status."""

from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from loopeng.domain.change import ChangeState, Proposal
from loopeng.domain.evidence import ChangeEvidence
from loopeng.domain.item import Item
from loopeng.domain.loop import DEFAULT_POOL
from loopeng.domain.memory import Edit
from loopeng.domain.run import Level, Outcome, State, Trigger
from loopeng.store.types import Choice, Document, Exact, Instant, Serial, Text
from loopeng.store.tables.columns import table, required, serial_id, run_id, loop_id, only

events = table(
    "events",
    sa.Column("repo", Text, primary_key=True),
    sa.Column("key", Text, primary_key=True),
    required("content", Text),
    required("received_at", Instant),
    required("tries", sa.Integer, default=0),
    sa.Column("next_try", Instant, index=True),  # null once it is processed
)

posts = table(
    "posts",
    serial_id(),
    run_id(index=True),
    required("content", Text),
    required("tries", sa.Integer, default=0),
    required("next_try", Instant),
)

notices = table(
    "notices",
    serial_id(),
    required("address", Text),
    required("title", Text),
    required("body", Text),
    required("tries", sa.Integer, default=0),
    required("next_try", Instant),
)

workers = table(
    "workers",
    sa.Column("name", Text, primary_key=True),
    required("pool", Text),
    required("slots", sa.Integer),
    required("busy", sa.Integer),
    required("alive_until", Instant),
)

background_jobs = table(
    "background_jobs",
    sa.Column("name", Text, primary_key=True),
    required("interval_seconds", sa.Float),
    required("last_success", Instant),  # or its first failure, if it has never succeeded
    required("failures", sa.BigInteger),
)

marks = table(
    "marks",
    sa.Column("name", Text, primary_key=True),
    required("at", Instant),
    required("value", Text),
)
