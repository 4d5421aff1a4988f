"""The schema. A change here needs a migration, and a test checks that the two agree.

Column names are released. Where one is unclear, `key` gives the name that the code uses.
"""

from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from loopeng.domain.change import ChangeState, Proposal
from loopeng.domain.item import Item
from loopeng.domain.loop import DEFAULT_POOL
from loopeng.domain.memory import Edit
from loopeng.domain.run import Level, Outcome, State, Trigger
from loopeng.store.types import Choice, Document, Exact, Instant, Serial, Text

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)


def _table(name: str, *parts: sa.schema.SchemaItem) -> sa.Table:
    return sa.Table(name, metadata, *parts)


def _required(name: str, *definition: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, *definition, nullable=False, **options)


def _serial_id() -> sa.Column[int]:
    return sa.Column("id", Serial, primary_key=True)


def _run_id(**options: Any) -> sa.Column[str]:
    return _required("run_id", Text, sa.ForeignKey("runs.id", ondelete="CASCADE"), **options)


def _loop_id(**options: Any) -> sa.Column[int]:
    return _required("loop_id", Serial, sa.ForeignKey("loops.id"), **options)


def _only(condition: str) -> dict[str, Any]:
    return {"postgresql_where": sa.text(condition), "sqlite_where": sa.text(condition)}


_LEVEL_IN_FORCE = "CASE WHEN earned < ceiling THEN earned ELSE ceiling END"

fleet = _table(
    "fleet",
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),  # one row, numbered 1
    _required("version", sa.Integer),
    _required("content", Text),
)

# `LoopRecord` in store/loops.py explains the columns.
loops = _table(
    "loops",
    _serial_id(),
    _required("repo", Text),
    _required("name", Text),
    _required("url", Text),
    _required("in_fleet", sa.Boolean, default=False),
    _required("retired", sa.Boolean, default=False),
    sa.Column("problem", Text),
    sa.Column("branch", Text),
    sa.Column("ceiling", Choice(Level)),
    _required("earned", Choice(Level), default=Level.L2),
    sa.Column("level", Choice(Level), sa.Computed(_LEVEL_IN_FORCE, persisted=True)),
    _required("score", sa.Integer, default=0),
    _required("epoch", sa.Integer, default=0),
    sa.Column("definition", Text),
    _required("unreviewed", sa.Integer, default=0),
    sa.Column("promoted_at", Instant),
    sa.Column("demoted_at", Instant),
    _required("events", sa.JSON, default=[]),
    _required("after", sa.JSON, default=[]),
    _required("max_open", sa.Integer, default=3),
    sa.Column("schedule", Text),
    sa.Column("timezone", Text),
    _required("checks", sa.JSON, default=[]),
    _required("pool", Text, default=DEFAULT_POOL),
    _required("concurrency", sa.Integer, default=1),
    sa.Column("day_budget", Exact),
    sa.Column("paused_by", Text),
    sa.Column("served_at", Instant),  # when one of its runs was last claimed
    sa.Column("last_outcome", Choice(Outcome)),
    sa.Column("last_run_at", Instant),
    _required("health_is_stale", sa.Boolean, default=False),
    sa.Column("health_rests_until", Instant, key="health_due_at"),
    sa.Column("next_due", Instant, index=True),
    sa.Column("since", Text),
    sa.UniqueConstraint("repo", "name", "url"),
)

baselines = _table(
    "baselines",
    _loop_id(primary_key=True),  # only the latest base is kept
    _required("key", Text),
    _required("checks", Text),
)

memories = _table(
    "memories",
    _loop_id(primary_key=True),
    _required("notes", Text, default=""),
    _required("log", Text, default=""),
    _required("plan", Text, default=""),
)

items = _table(
    "items",
    _loop_id(primary_key=True),
    sa.Column("item", Text, primary_key=True),
    _required("version", Text),
    _required("strikes", sa.Integer),
    sa.Column("labeling", sa.BigInteger),  # the event that labelled an issue
    sa.Column("vouched", Text, key="labeled_version"),
)

promotions = _table(
    "promotions",
    _serial_id(),
    _loop_id(index=True),
    _required("level", Text),
    _required("who", Text),
    _required("why", Text),
    _required("at", Instant),
)

totals = _table(
    "totals",
    _loop_id(primary_key=True),
    sa.Column("subject", Text, primary_key=True),
    sa.Column("label", Text, primary_key=True),
    _required("number", sa.BigInteger),
    _required("amount", Exact),
)

accounts = _table(
    "accounts",
    sa.Column("period", Text, primary_key=True),  # a day or a month, in UTC
    sa.Column("loop_id", Serial, primary_key=True, autoincrement=False),  # 0 is the whole fleet
    _required("spent", Exact),
)

signals = _table(
    "signals",
    _loop_id(primary_key=True),
    sa.Column("signal", Text, primary_key=True),
    _required("baseline", sa.JSON),
)

runs = _table(
    "runs",
    sa.Column("id", Text, primary_key=True),
    _loop_id(),
    _required("trigger", Choice(Trigger)),
    _required("dry_run", sa.Boolean, default=False),
    sa.Column("item", Text),  # its id
    sa.Column("about", Document(Item), key="whole_item"),
    _required("rank", sa.Integer, default=0),  # 1 if it waits for room under `max_open`
    sa.Column("change_id", Text),  # the change that it made or revises
    sa.Column("feedback", Text),  # what a revision has to fix
    sa.Column("url", Text),  # of the issue that holds its report
    sa.Column("scheduled_for", Instant),
    _required("queued_at", Instant, index=True),
    sa.Column("started_at", Instant),
    sa.Column("finished_at", Instant),
    _required("state", Choice(State)),
    _required("claim", sa.Integer, default=0),  # every write of a running run must carry it
    _required("last_write", sa.Integer, default=0),  # under that claim
    sa.Column("lease_until", Instant),
    _required("lost_leases", sa.Integer, default=0),
    sa.Column("cancelled_by", Text),
    sa.Column("outcome", Choice(Outcome)),
    sa.Column("cause", Text),
    sa.Column("succeeded", sa.Boolean),  # null unless it counts as a success or a failure
    sa.Column("reason", Text),
    sa.Column("report", Text),
    sa.Column("level", Text),
    sa.Column("sandbox", Text),
    sa.Column("base", Text),
    sa.Column("base_branch", Text),
    sa.Column("commit", Text),
    sa.Column("skills", sa.JSON),
    _required("cost", Exact, default=Decimal(0)),  # set at its end
    _required("attempts", sa.Integer, default=0),  # set at its end
    _required("shut", sa.Integer, default=0, key="gate_failures"),  # attempts that failed a check
    _required("pruned", sa.Boolean, default=False),
    sa.UniqueConstraint("loop_id", "scheduled_for"),  # one run for each scheduled time
    sa.Index(None, "loop_id", "queued_at"),
    sa.Index("ix_runs_counted", "loop_id", "queued_at", **_only("succeeded IS NOT NULL")),
    sa.Index("ix_runs_change_id", "change_id", **_only("change_id IS NOT NULL")),
    # However long the history grows, claims and sweeps read only these two small indexes.
    sa.Index("ix_runs_queued", "loop_id", "rank", "queued_at", **_only("state = 'queued'")),
    sa.Index("ix_runs_running", "loop_id", **_only("state = 'running'")),
)

attempts = _table(
    "attempts",
    _run_id(primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
    _required("maker", Text),
    sa.Column("summary", Text),
    sa.Column("diff", Text),
    sa.Column("passed", sa.Boolean),  # null until there is a verdict
    sa.Column("reason", Text),
    sa.Column("reflection", Text),
    _required("flags", sa.JSON, default=[]),
    sa.Column("memory_edit", Document(Edit)),
)

checks = _table(
    "checks",
    _serial_id(),
    _run_id(index=True),
    _required("stage", Text),
    sa.Column("attempt", sa.Integer),
    _required("name", Text),
    _required("passed", sa.Boolean),
    _required("output", Text),
    _required("finding", Text),
    sa.Column("tests", sa.Integer),  # how many it reported
    sa.Column("status", sa.Integer),
    _required("timed_out", sa.Boolean),
    _required("seconds", sa.Float),
)

transcripts = _table(
    "transcripts",
    _serial_id(),
    _run_id(index=True),
    _required("attempt", sa.Integer),
    _required("role", Text),
    _required("text", Text),
)

model_calls = _table(
    "model_calls",
    _serial_id(),
    _run_id(index=True),
    _required("attempt", sa.Integer),
    _required("model", Text),
    _required("role", Text),
    _required("at", Instant),
    _required("reserved", Exact),
    _required("cost", Exact),  # the reservation, until it is settled
    _required("settled", sa.Boolean, default=False),
    sa.Column("awaited_by", sa.Integer),  # the claim, until the model answers
    sa.Column("input_tokens", sa.Integer),
    sa.Column("output_tokens", sa.Integer),
)

confirmations = _table(
    "confirmations",
    sa.Column("id", Text, primary_key=True),  # the same for the same call of the same run
    _run_id(index=True),
    _required("server", Text),
    _required("definition", Text),
    _required("tool", Text),
    _required("arguments", Text),
    _required("state", Text, index=True),
    _required("asked_at", Instant),
    sa.Column("result", Text),
)

deliveries = _table(
    "deliveries",
    _run_id(primary_key=True),
    _loop_id(),
    _required("branch", Text),
    _required("proposal", Document(Proposal)),
    _required("reason", Text),
    _required("pack", sa.LargeBinary),
)

# `Change` in domain/change.py explains the columns.
changes = _table(
    "changes",
    _run_id(primary_key=True),
    _loop_id(),
    sa.Column("item", Text),
    _required("branch", Text),
    sa.Column("target", Text),
    _required("state", Choice(ChangeState)),
    _required("opened_at", Instant),
    sa.Column("epoch", sa.Integer),
    _required("last_run", Text),
    _required("proposal", Document(Proposal)),
    _required("head", Text),
    _required("fingerprint", Text),
    _required("pushed_at", Instant),
    sa.Column("pack", sa.LargeBinary),  # kept while it is open, in case its branch is deleted
    sa.Column("pull", sa.Integer),
    sa.Column("url", Text),
    sa.Column("seen", Text, key="base_seen"),
    sa.Column("their_tip", Text, key="human_tip"),
    _required("conflicts", sa.Boolean, default=False),
    _required("heard", sa.JSON, default=[], key="handled"),
    _required("revisions", sa.Integer, default=0),
    _required("answering", sa.JSON, default=[], key="in_revision"),
    sa.Column("rests_until", Instant, key="retry_at"),
    _required("lands", sa.Boolean, default=False),
    sa.Column("landing_by", Text, key="merging_by"),
    sa.Column("landing_until", Instant, key="merging_until"),
    sa.Column("merging_by_person", sa.Boolean),
    sa.Column("decided_at", Instant, index=True),
    sa.Column("decided_by", Text),
    sa.Column("why", Text),
    sa.Column("merged_as", Text, index=True),
    sa.Column("unread_lines", sa.Integer),
    sa.Column("is_clean", sa.Boolean),  # null until it counts for the score
    sa.Column("judged_at", Instant, key="scored_at"),
    sa.Index(None, "loop_id", "decided_at"),
    sa.Index("uq_changes_open", "loop_id", "branch", unique=True, **_only("state = 'open'")),
)

closed_diffs = _table(
    "closed_diffs",
    _loop_id(primary_key=True),
    sa.Column("fingerprint", Text, primary_key=True),
    _required("who", Text),
    _required("why", Text),
    _required("summary", Text),
    _required("at", Instant),
)

interventions = _table(
    "interventions",
    _serial_id(),
    _loop_id(),
    sa.Column("run_id", Text, sa.ForeignKey("runs.id", ondelete="SET NULL"), index=True),
    _required("kind", Text),
    _required("who", Text),
    sa.Column("why", Text),
    _required("at", Instant, index=True),
    sa.Index(None, "loop_id", "at"),
)

IS_OPEN = changes.c.state == sa.literal_column("'open'")  # a literal, for the partial index


events = _table(
    "events",
    sa.Column("repo", Text, primary_key=True),
    sa.Column("key", Text, primary_key=True),
    _required("content", Text),
    _required("received_at", Instant),
    _required("tries", sa.Integer, default=0),
    sa.Column("next_try", Instant, index=True),  # null once it is processed
)

posts = _table(
    "posts",
    _serial_id(),
    _run_id(index=True),
    _required("content", Text),
    _required("tries", sa.Integer, default=0),
    _required("next_try", Instant),
)

notices = _table(
    "notices",
    _serial_id(),
    _required("address", Text),
    _required("title", Text),
    _required("body", Text),
    _required("tries", sa.Integer, default=0),
    _required("next_try", Instant),
)

workers = _table(
    "workers",
    sa.Column("name", Text, primary_key=True),
    _required("pool", Text),
    _required("slots", sa.Integer),
    _required("busy", sa.Integer),
    _required("alive_until", Instant),
)

background_jobs = _table(
    "background_jobs",
    sa.Column("name", Text, primary_key=True),
    _required("interval_seconds", sa.Float),
    _required("last_success", Instant),  # or its first failure, if it has never succeeded
    _required("failures", sa.BigInteger),
)

marks = _table(
    "marks",
    sa.Column("name", Text, primary_key=True),
    _required("at", Instant),
    _required("value", Text),
)
