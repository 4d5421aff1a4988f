"""Adds rollouts, what people changed in a change, and the loops that follow a report."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

_SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_INSTANT = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.add_column("changes", sa.Column("amendment", sa.Text()))
    op.add_column(
        "loops", sa.Column("after_reports", sa.JSON(), nullable=False, server_default="[]")
    )
    op.create_table(
        "rollouts",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("started_at", _INSTANT, nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("waves", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_rollouts"),
    )
    op.create_table(
        "rollout_repos",
        sa.Column("rollout", sa.Text(), nullable=False),
        sa.Column("repo", sa.Text(), nullable=False),
        sa.Column("wave", sa.Integer(), nullable=False),
        sa.Column("since", _INSTANT, nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("run_id", sa.Text()),
        sa.Column("cause", sa.Text()),
        sa.Column("reason", sa.Text()),
        sa.Column("ended_at", _INSTANT),
        sa.Column("version", sa.Text()),
        sa.Column("is_forgiven", sa.Boolean(), nullable=False),
        sa.Column("cost", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["rollout"], ["rollouts.name"], name="fk_rollout_repos_rollout"),
        sa.PrimaryKeyConstraint("rollout", "repo", name="pk_rollout_repos"),
    )
    op.create_table(
        "rollout_events",
        sa.Column("id", _SERIAL, nullable=False),
        sa.Column("rollout", sa.Text(), nullable=False),
        sa.Column("at", _INSTANT, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("who", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["rollout"], ["rollouts.name"], name="fk_rollout_events_rollout"),
        sa.PrimaryKeyConstraint("id", name="pk_rollout_events"),
    )
