"""Adds whose fault a failure is, what a run waits for, workers' health, outages and incidents."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_INSTANT = sa.DateTime(timezone=True)


def _count(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger(), nullable=False, server_default="0")


def _flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false())


def upgrade() -> None:
    _add_columns()
    _add_tables()
    # People have been told of the active signals. Three of those are no longer stored.
    op.execute(
        "INSERT INTO incidents (key, since, is_announced, repo, loop_id, recovery) "
        "SELECT 'loop ' || repo || '/' || name || ' ' || signal, CURRENT_TIMESTAMP, true, repo, "
        "loop_id, repo || '/' || name || ' has recovered (' || signal || ')' "
        "FROM signals JOIN loops ON loops.id = loop_id WHERE in_fleet"
    )
    op.execute("DELETE FROM signals WHERE signal IN ('blocked', 'overdue', 'invalid')")
    op.execute("UPDATE loops SET health_is_stale = true WHERE id IN (SELECT loop_id FROM signals)")


def _add_columns() -> None:
    texts = {
        "runs": ("worker", "fault", "waiting_on"),
        "model_calls": ("provider", "result"),
        "loops": ("last_cause", "last_fault"),
        "signals": ("finding",),
        "workers": ("trouble", "problem"),
    }
    for table, names in texts.items():
        for name in names:
            op.add_column(table, sa.Column(name, sa.Text()))
    op.add_column("runs", sa.Column("waiting_since", _INSTANT))
    op.add_column("runs", sa.Column("postponed_since", _INSTANT))
    op.add_column("runs", _flag("is_postponed"))
    op.add_column("runs", _count("worker_faults"))
    op.add_column("model_calls", sa.Column("seconds", sa.Float()))
    op.add_column("loops", _count("repo_faults"))
    op.add_column("changes", sa.Column("forge_read_at", _INSTANT))
    op.add_column("workers", sa.Column("version", sa.Text(), nullable=False, server_default=""))
    op.add_column("workers", _flag("is_stopping"))
    for name in ("disk_free_bytes", "successes", "failures", "handed_back"):
        op.add_column("workers", _count(name))


def _add_tables() -> None:
    op.create_table(
        "outages",
        sa.Column("repo", sa.Text(), nullable=False),
        sa.Column("trouble", sa.Text(), nullable=False),
        sa.Column("why", sa.Text(), nullable=False),
        sa.Column("since", _INSTANT, nullable=False),
        sa.Column("failed_at", _INSTANT, nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("is_confirmed", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("repo", name="pk_outages"),
    )
    op.create_table(
        "provider_faults",
        sa.Column("loop_id", _SERIAL, nullable=False),
        sa.Column("provider", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("trouble", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["loop_id"], ["loops.id"], name="fk_provider_faults_loop_id"),
        sa.PrimaryKeyConstraint("loop_id", name="pk_provider_faults"),
    )
    op.create_table(
        "incidents",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("since", _INSTANT, nullable=False),
        sa.Column("is_announced", sa.Boolean(), nullable=False),
        sa.Column("repo", sa.Text()),
        sa.Column("loop_id", _SERIAL),
        sa.Column("recovery", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("key", name="pk_incidents"),
    )
