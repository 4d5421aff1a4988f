"""Adds each loop's team, teams' limits and spending, sign-on sessions and the audit log."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

_SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("loops", sa.Column("owner", sa.Text()))
    op.add_column("incidents", sa.Column("team", sa.Text()))
    op.add_column("sessions", sa.Column("who", sa.Text()))
    op.add_column("sessions", sa.Column("groups", sa.JSON()))
    _add_tables()
    _copy_owners()
    # A team's budget counts what its loops have spent today and this month.
    for period in ("period", "substr(period, 1, 7)"):
        op.execute(
            f"INSERT INTO team_accounts (period, team, spent) SELECT {period}, owner, sum(spent) "
            "FROM accounts JOIN loops ON loops.id = loop_id WHERE owner IS NOT NULL GROUP BY 1, 2"
        )


def _copy_owners() -> None:
    db = op.get_bind()
    fleet = json.loads(db.scalar(sa.text("SELECT content FROM fleet")) or "{}")
    update = sa.text("UPDATE loops SET owner = :owner WHERE repo = :repo AND url = :url")
    for name, repo in fleet.get("repos", {}).items():
        db.execute(update, {"owner": repo.get("owner"), "repo": name, "url": repo["url"]})


def _add_tables() -> None:
    op.create_table(
        "team_limits",
        sa.Column("team", sa.Text(), nullable=False),
        sa.Column("max_running", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("team", name="pk_team_limits"),
    )
    op.create_table(
        "team_accounts",
        sa.Column("period", sa.Text(), nullable=False),
        sa.Column("team", sa.Text(), nullable=False),
        sa.Column("spent", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("period", "team", name="pk_team_accounts"),
    )
    op.create_table(
        "audit",
        sa.Column("id", _SERIAL, nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("who", sa.Text(), nullable=False),
        sa.Column("via", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("target", sa.Text(), nullable=False),
        sa.Column("why", sa.Text()),
        sa.Column("team", sa.Text()),
        sa.Column("details", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_audit"),
    )
    op.create_index("ix_audit_at", "audit", ["at"])
