"""The tables of changes, and of what people do about them."""

import sqlalchemy as sa

from loopeng.domain.approval import ApprovalState
from loopeng.domain.change import ChangeState, Proposal
from loopeng.domain.diff import Diff
from loopeng.store.tables.columns import loop_id, only, required, run_id, serial_id, table
from loopeng.store.types import Choice, Document, Instant, Text

deliveries = table(
    "deliveries",
    run_id(primary_key=True),
    loop_id(),
    required("branch", Text),
    required("proposal", Document(Proposal)),
    required("reason", Text),
    required("pack", sa.LargeBinary),
)

# `Change` in domain/change.py explains the columns.
changes = table(
    "changes",
    run_id(primary_key=True),
    loop_id(),
    sa.Column("item", Text),
    required("branch", Text),
    sa.Column("target", Text),
    required("state", Choice(ChangeState)),
    required("opened_at", Instant),
    sa.Column("epoch", sa.Integer),
    required("last_run", Text),
    required("proposal", Document(Proposal)),
    required("head", Text),
    required("fingerprint", Text),
    required("pushed_at", Instant),
    sa.Column("pack", sa.LargeBinary),  # kept while it is open, in case its branch is deleted
    sa.Column("pull", sa.Integer),
    sa.Column("url", Text),
    sa.Column("seen", Text, key="base_seen"),
    sa.Column("their_tip", Text, key="human_tip"),
    sa.Column("forge_read_at", Instant),
    required("conflicts", sa.Boolean, default=False),
    required("heard", sa.JSON, default=[], key="handled"),
    required("revisions", sa.Integer, default=0),
    required("answering", sa.JSON, default=[], key="in_revision"),
    sa.Column("rests_until", Instant, key="retry_at"),
    required("lands", sa.Boolean, default=False),
    sa.Column("landing_by", Text, key="merging_by"),
    sa.Column("landing_until", Instant, key="merging_until"),
    sa.Column("merging_by_person", sa.Boolean),
    sa.Column("decided_at", Instant, index=True),
    sa.Column("decided_by", Text),
    sa.Column("why", Text),
    sa.Column("merged_as", Text, index=True),
    sa.Column("amendment", Text),  # the diff of what people changed in it
    sa.Column("unread_lines", sa.Integer),
    sa.Column("is_clean", sa.Boolean),  # null until it counts for the score
    sa.Column("judged_at", Instant, key="scored_at"),
    sa.Index(None, "loop_id", "decided_at"),
    sa.Index("uq_changes_open", "loop_id", "branch", unique=True, **only("state = 'open'")),
)

diffs = table(
    "diffs",
    run_id(primary_key=True),  # the change's id
    sa.Column("commit", Text, primary_key=True),
    required("diff", Document(Diff)),
    required("patch", sa.LargeBinary),
)

_IN_PROGRESS = "approvals.state IN ('queued', 'checking', 'merging')"

# `Approval` in domain/approval.py explains the columns.
approvals = table(
    "approvals",
    serial_id(),
    run_id(index=True),
    required("change_id", Text, index=True),
    required("who", Text),
    sa.Column("commit", Text),
    sa.Column("base", Text),
    required("at", Instant),
    required("state", Choice(ApprovalState)),
    required("claim", sa.Integer),
    required("lease_until", Instant),
    required("step", Text, default=""),
    sa.Column("why", Text),
    sa.Index("uq_approvals_in_progress", "change_id", unique=True, **only(_IN_PROGRESS)),
)

closed_diffs = table(
    "closed_diffs",
    loop_id(primary_key=True),
    sa.Column("fingerprint", Text, primary_key=True),
    required("who", Text),
    required("why", Text),
    required("summary", Text),
    required("at", Instant),
)

interventions = table(
    "interventions",
    serial_id(),
    loop_id(),
    sa.Column("run_id", Text, sa.ForeignKey("runs.id", ondelete="SET NULL"), index=True),
    required("kind", Text),
    required("who", Text),
    sa.Column("why", Text),
    required("at", Instant, index=True),
    sa.Index(None, "loop_id", "at"),
)

fleet_interventions = table(
    "fleet_interventions",
    serial_id(),
    required("kind", Text),
    required("who", Text),
    required("at", Instant),
)

# These are literals, so that the partial indexes are used.
IS_OPEN = changes.c.state == sa.literal_column("'open'")
IN_PROGRESS = approvals.c.state.in_(
    [sa.literal_column(f"'{state}'") for state in ApprovalState if not state.has_ended]
)
