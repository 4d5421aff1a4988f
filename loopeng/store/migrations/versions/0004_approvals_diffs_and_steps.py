"""Adds approvals, whole diffs, the steps of runs, sessions, and what the figures need."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_INSTANT = sa.DateTime(timezone=True)


def _of_run(table: str) -> tuple[sa.Column[str], sa.ForeignKeyConstraint]:
    name = f"fk_{table}_run_id"
    link = sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name=name, ondelete="CASCADE")
    return sa.Column("run_id", sa.Text(), nullable=False), link


def upgrade() -> None:
    _add_for_reviews()
    _add_for_figures()


def _add_for_figures() -> None:
    op.add_column("loops", sa.Column("ceiling_reason", sa.Text()))
    op.add_column("loops", sa.Column("inputs", sa.Text()))
    op.add_column("runs", sa.Column("what_changed", sa.Text()))
    op.add_column(
        "runs", sa.Column("failed_checks", sa.Integer(), nullable=False, server_default="0")
    )
    failed = "FROM checks WHERE stage = 'attempt' AND NOT passed"
    op.execute(
        f"UPDATE runs SET failed_checks = (SELECT count(*) {failed} AND run_id = runs.id) "
        f"WHERE state = 'finished' AND id IN (SELECT run_id {failed})"
    )
    in_figures = sa.text("succeeded IS NOT NULL OR cost > 0 OR failed_checks > 0")
    op.create_index(
        "ix_runs_in_figures",
        "runs",
        ["loop_id", "finished_at"],
        postgresql_where=in_figures,
        sqlite_where=in_figures,
    )
    op.create_table(
        "fleet_interventions",
        sa.Column("id", _SERIAL, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("who", sa.Text(), nullable=False),
        sa.Column("at", _INSTANT, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_fleet_interventions"),
    )


def _add_for_reviews() -> None:
    op.add_column("confirmations", sa.Column("decided_by", sa.Text()))
    op.create_table(
        "approvals",
        sa.Column("id", _SERIAL, nullable=False),
        *_of_run("approvals"),
        sa.Column("change_id", sa.Text(), nullable=False),
        sa.Column("who", sa.Text(), nullable=False),
        sa.Column("commit", sa.Text()),
        sa.Column("base", sa.Text()),
        sa.Column("at", _INSTANT, nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("claim", sa.Integer(), nullable=False),
        sa.Column("lease_until", _INSTANT, nullable=False),
        sa.Column("step", sa.Text(), nullable=False),
        sa.Column("why", sa.Text()),
        sa.PrimaryKeyConstraint("id", name="pk_approvals"),
    )
    op.create_index("ix_approvals_run_id", "approvals", ["run_id"])
    op.create_index("ix_approvals_change_id", "approvals", ["change_id"])
    in_progress = sa.text("approvals.state IN ('queued', 'checking', 'merging')")
    op.create_index(
        "uq_approvals_in_progress",
        "approvals",
        ["change_id"],
        unique=True,
        postgresql_where=in_progress,
        sqlite_where=in_progress,
    )
    op.create_table(
        "diffs",
        *_of_run("diffs"),
        sa.Column("commit", sa.Text(), nullable=False),
        sa.Column("diff", sa.Text(), nullable=False),
        sa.Column("patch", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("run_id", "commit", name="pk_diffs"),
    )
    op.create_table(
        "steps",
        *_of_run("steps"),
        sa.Column("at", _INSTANT, nullable=False),
        sa.Column("what", sa.Text(), nullable=False),
        sa.Column("commands", sa.Integer(), nullable=False),
        sa.Column("seconds", sa.Float()),
        sa.Column("output", sa.Text()),
        sa.PrimaryKeyConstraint("run_id", "at", name="pk_steps"),
    )
    op.create_table(
        "sessions",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("ends_at", _INSTANT, nullable=False),
        sa.PrimaryKeyConstraint("key", name="pk_sessions"),
    )
