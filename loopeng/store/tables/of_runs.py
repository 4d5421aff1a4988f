"""The tables of runs, and of what happens within one."""

from decimal import Decimal

import sqlalchemy as sa

from loopeng.domain.evidence import ChangeEvidence
from loopeng.domain.faults import Fault, Party
from loopeng.domain.inputs import WhatChanged
from loopeng.domain.item import Item
from loopeng.domain.memory import Edit
from loopeng.domain.run import Outcome, State, Trigger
from loopeng.store.tables.columns import (
    counter,
    flag,
    loop_id,
    only,
    required,
    run_id,
    serial_id,
    table,
)
from loopeng.store.types import Choice, Document, Exact, Instant, Record, Text

IN_FIGURES = "succeeded IS NOT NULL OR cost > 0 OR failed_checks > 0"

runs = table(
    "runs",
    sa.Column("id", Text, primary_key=True),
    loop_id(),
    required("trigger", Choice(Trigger)),
    required("dry_run", sa.Boolean, default=False),
    sa.Column("item", Text),  # its id
    sa.Column("about", Document(Item), key="whole_item"),
    required("rank", sa.Integer, default=0),  # 1 if it waits for room under `max_open`
    sa.Column("change_id", Text),  # the change that it made or revises
    sa.Column("feedback", Text),  # what a revision has to fix
    sa.Column("url", Text),  # of the issue that holds its report
    sa.Column("scheduled_for", Instant),
    required("queued_at", Instant, index=True),
    sa.Column("started_at", Instant),
    sa.Column("finished_at", Instant),
    required("state", Choice(State)),
    required("claim", sa.Integer, default=0),  # every write of a running run must carry it
    required("last_write", sa.Integer, default=0),  # under that claim
    sa.Column("lease_until", Instant),
    required("lost_leases", sa.Integer, default=0),
    sa.Column("worker", Text),  # the last to claim it
    counter("worker_faults"),  # how often it was handed back for one
    sa.Column("waiting_on", Record(Fault)),  # a model or its repository, and how that answers
    sa.Column("waiting_since", Instant),
    flag("is_postponed"),  # nobody has it, and it is queued again at `lease_until`
    sa.Column("postponed_since", Instant),  # the first time, since it last saved a commit
    sa.Column("cancelled_by", Text),
    sa.Column("outcome", Choice(Outcome)),
    sa.Column("cause", Text),
    sa.Column("fault", Choice(Party)),  # null unless it failed
    sa.Column("succeeded", sa.Boolean),  # null unless it counts as a success or a failure
    sa.Column("reason", Text),
    sa.Column("report", Text),
    sa.Column("level", Text),
    sa.Column("sandbox", Text),
    sa.Column("base", Text),
    sa.Column("base_branch", Text),
    sa.Column("commit", Text),
    sa.Column("skills", sa.JSON),
    required("cost", Exact, default=Decimal(0)),  # set at its end
    required("attempts", sa.Integer, default=0),  # set at its end
    required("shut", sa.Integer, default=0, key="gate_failures"),  # attempts that failed a check
    required("failed_checks", sa.Integer, server_default="0"),  # in all its attempts
    sa.Column("what_changed", Document(WhatChanged)),  # since the loop's run before it
    required("pruned", sa.Boolean, default=False),
    sa.UniqueConstraint("loop_id", "scheduled_for"),  # one run for each scheduled time
    sa.Index(None, "loop_id", "queued_at"),
    sa.Index("ix_runs_counted", "loop_id", "queued_at", **only("succeeded IS NOT NULL")),
    sa.Index("ix_runs_in_figures", "loop_id", "finished_at", **only(IN_FIGURES)),
    sa.Index("ix_runs_change_id", "change_id", **only("change_id IS NOT NULL")),
    # However long the history grows, claims and sweeps read only these two small indexes.
    sa.Index("ix_runs_queued", "loop_id", "rank", "queued_at", **only("state = 'queued'")),
    sa.Index("ix_runs_running", "loop_id", **only("state = 'running'")),
)

attempts = table(
    "attempts",
    run_id(primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
    required("maker", Text),
    sa.Column("summary", Text),
    sa.Column("diff", Text),
    sa.Column("passed", sa.Boolean),  # null until there is a verdict
    sa.Column("reason", Text),
    sa.Column("reflection", Text),
    required("flags", sa.JSON, default=[]),
    sa.Column("memory_edit", Document(Edit)),
    sa.Column("evidence", Document(ChangeEvidence)),
)

checks = table(
    "checks",
    serial_id(),
    run_id(index=True),
    required("stage", Text),
    sa.Column("attempt", sa.Integer),
    required("name", Text),
    required("passed", sa.Boolean),
    required("output", Text),
    required("finding", Text),
    sa.Column("tests", sa.Integer),  # how many it reported
    sa.Column("status", sa.Integer),
    required("timed_out", sa.Boolean),
    required("seconds", sa.Float),
    required("runs", sa.Integer, server_default="1"),
)

transcripts = table(
    "transcripts",
    serial_id(),
    run_id(index=True),
    required("attempt", sa.Integer),
    required("role", Text),
    required("text", Text),
)

steps = table(
    "steps",
    run_id(primary_key=True),
    sa.Column("at", Instant, primary_key=True),
    required("what", Text),
    required("commands", sa.Integer),
    sa.Column("seconds", sa.Float),  # null until it ends
    sa.Column("output", Text),  # of a command that is running, or was cut off
)

model_calls = table(
    "model_calls",
    serial_id(),
    run_id(index=True),
    required("attempt", sa.Integer),
    required("model", Text),
    required("role", Text),
    required("at", Instant),
    required("reserved", Exact),
    required("cost", Exact),  # the reservation, until it is settled
    required("settled", sa.Boolean, default=False),
    sa.Column("awaited_by", sa.Integer),  # the claim, until the model answers
    sa.Column("input_tokens", sa.Integer),
    sa.Column("output_tokens", sa.Integer),
    sa.Column("provider", Text),
    sa.Column("result", Text),  # a `CallResult`
    sa.Column("seconds", sa.Float),
)

confirmations = table(
    "confirmations",
    sa.Column("id", Text, primary_key=True),  # the same for the same call of the same run
    run_id(index=True),
    required("server", Text),
    required("definition", Text),
    required("tool", Text),
    required("arguments", Text),
    required("state", Text, index=True),
    required("asked_at", Instant),
    sa.Column("result", Text),
    sa.Column("decided_by", Text),
)
