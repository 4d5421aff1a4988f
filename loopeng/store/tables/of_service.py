"""The tables of the service's own queues and status."""

import sqlalchemy as sa

from loopeng.domain.faults import Trouble
from loopeng.store.tables.columns import counter, flag, required, run_id, serial_id, table
from loopeng.store.types import Choice, Instant, Serial, Text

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

# `WorkerReport` in domain/worker.py explains the columns.
workers = table(
    "workers",
    sa.Column("name", Text, primary_key=True),
    required("pool", Text),
    required("slots", sa.Integer),
    required("busy", sa.Integer),
    required("alive_until", Instant),
    required("version", Text, server_default=""),
    counter("disk_free_bytes"),
    sa.Column("trouble", Choice(Trouble)),
    sa.Column("problem", Text),
    flag("is_stopping"),
    counter("successes"),
    counter("failures"),
    counter("handed_back"),
)

# `Outage` in domain/outage.py explains the columns.
outages = table(
    "outages",
    sa.Column("repo", Text, primary_key=True),
    required("trouble", Choice(Trouble)),
    required("why", Text),
    required("since", Instant),
    required("failed_at", Instant),
    required("failures", sa.Integer),
    required("is_confirmed", sa.Boolean),
)

# `IncidentRecord` in store/incidents.py explains the columns.
incidents = table(
    "incidents",
    sa.Column("key", Text, primary_key=True),
    required("since", Instant),
    required("is_announced", sa.Boolean),
    sa.Column("repo", Text),
    sa.Column("loop_id", Serial),
    required("recovery", Text),
    sa.Column("team", Text),
)

background_jobs = table(
    "background_jobs",
    sa.Column("name", Text, primary_key=True),
    required("interval_seconds", sa.Float),
    required("last_success", Instant),  # or its first failure, if it has never succeeded
    required("failures", sa.BigInteger),
)

sessions = table(
    "sessions",
    sa.Column("key", Text, primary_key=True),
    required("ends_at", Instant),
    sa.Column("who", Text),  # this and the next are null unless it is from single sign-on
    sa.Column("groups", sa.JSON),
)

# `Entry` in domain/audit.py explains the columns.
audit = table(
    "audit",
    serial_id(),
    required("at", Instant, index=True),
    required("who", Text),
    required("via", Text),
    required("action", Text),
    required("target", Text),
    sa.Column("why", Text),
    sa.Column("team", Text),
    required("details", sa.JSON),
)

marks = table(
    "marks",
    sa.Column("name", Text, primary_key=True),
    required("at", Instant),
    required("value", Text),
)
