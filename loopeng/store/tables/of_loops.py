"""The tables of the fleet and its loops."""

import sqlalchemy as sa

from loopeng.domain.faults import Fault, Trouble
from loopeng.domain.health import Finding
from loopeng.domain.inputs import Inputs
from loopeng.domain.loop import DEFAULT_POOL
from loopeng.domain.run import Level, Outcome
from loopeng.store.tables.columns import counter, loop_id, required, serial_id, table
from loopeng.store.types import Choice, Document, Exact, Instant, Record, Serial, Text

_LEVEL_IN_FORCE = "CASE WHEN earned < ceiling THEN earned ELSE ceiling END"

fleet = table(
    "fleet",
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),  # one row, numbered 1
    required("version", sa.Integer),
    required("content", Text),
)

# `LoopRecord` in store/loops.py explains the columns.
loops = table(
    "loops",
    serial_id(),
    required("repo", Text),
    required("name", Text),
    required("url", Text),
    sa.Column("owner", Text),
    required("in_fleet", sa.Boolean, default=False),
    required("retired", sa.Boolean, default=False),
    sa.Column("problem", Text),
    sa.Column("branch", Text),
    sa.Column("ceiling", Choice(Level)),
    sa.Column("ceiling_reason", Text),
    required("earned", Choice(Level), default=Level.L2),
    sa.Column("level", Choice(Level), sa.Computed(_LEVEL_IN_FORCE, persisted=True)),
    required("score", sa.Integer, default=0),
    required("epoch", sa.Integer, default=0),
    sa.Column("definition", Text),
    required("unreviewed", sa.Integer, default=0),
    sa.Column("promoted_at", Instant),
    sa.Column("demoted_at", Instant),
    required("events", sa.JSON, default=[]),
    required("after", sa.JSON, default=[]),
    required("after_reports", sa.JSON, server_default="[]"),
    required("max_open", sa.Integer, default=3),
    sa.Column("schedule", Text),
    sa.Column("timezone", Text),
    required("checks", sa.JSON, default=[]),
    required("pool", Text, default=DEFAULT_POOL),
    required("concurrency", sa.Integer, default=1),
    sa.Column("day_budget", Exact),
    sa.Column("paused_by", Text),
    sa.Column("served_at", Instant),  # when one of its runs was last claimed
    sa.Column("last_outcome", Choice(Outcome)),
    sa.Column("last_cause", Text),  # of that run
    sa.Column("last_fault", Record(Fault)),
    counter("repo_faults"),  # its latest runs in a row that its repository did not answer
    sa.Column("last_run_at", Instant),
    required("health_is_stale", sa.Boolean, default=False),
    sa.Column("health_rests_until", Instant, key="health_due_at"),
    sa.Column("next_due", Instant, index=True),
    sa.Column("since", Text),
    sa.Column("inputs", Document(Inputs)),  # of its last run
    sa.UniqueConstraint("repo", "name", "url"),
)

baselines = table(
    "baselines",
    loop_id(primary_key=True),  # only the latest base is kept
    required("key", Text),
    required("checks", Text),
)

flaky_tests = table(
    "flaky_tests",
    sa.Column("key", Text, primary_key=True),  # a hash, since a name may be too long for an index
    required("repo_key", Text, index=True),
    loop_id(),  # the last to see it fail
    required("check_name", Text, key="check"),
    required("test", Text),
    required("base", Text, key="commit"),
    required("runs", sa.Integer),
    required("failures", sa.Integer),
    required("passes_since", sa.Integer),
    required("failed_at", Instant),
)

memories = table(
    "memories",
    loop_id(primary_key=True),
    required("notes", Text, default=""),
    required("log", Text, default=""),
    required("plan", Text, default=""),
)

items = table(
    "items",
    loop_id(primary_key=True),
    sa.Column("item", Text, primary_key=True),
    required("version", Text),
    required("strikes", sa.Integer),
    sa.Column("labeling", sa.BigInteger),  # the event that labelled an issue
    sa.Column("vouched", Text, key="labeled_version"),
)

promotions = table(
    "promotions",
    serial_id(),
    loop_id(index=True),
    required("level", Text),
    required("who", Text),
    required("why", Text),
    required("at", Instant),
)

totals = table(
    "totals",
    loop_id(primary_key=True),
    sa.Column("subject", Text, primary_key=True),
    sa.Column("label", Text, primary_key=True),
    required("number", sa.BigInteger),
    required("amount", Exact),
)

accounts = table(
    "accounts",
    sa.Column("period", Text, primary_key=True),  # a day or a month, in UTC
    sa.Column("loop_id", Serial, primary_key=True, autoincrement=False),  # 0 is the whole fleet
    required("spent", Exact),
)

# The teams that have a `max_running`. A claim locks its team's row.
team_limits = table(
    "team_limits",
    sa.Column("team", Text, primary_key=True),
    required("max_running", sa.Integer),
)

team_accounts = table(
    "team_accounts",
    sa.Column("period", Text, primary_key=True),
    sa.Column("team", Text, primary_key=True),
    required("spent", Exact),
)

signals = table(
    "signals",
    loop_id(primary_key=True),
    sa.Column("signal", Text, primary_key=True),
    required("baseline", sa.JSON),
    sa.Column("finding", Record(Finding)),
)

provider_faults = table(
    "provider_faults",
    loop_id(primary_key=True),
    required("provider", Text),
    required("model", Text),
    required("trouble", Choice(Trouble)),
)
