"""Adds a change's evidence, how often a check ran, and the record of flaky tests."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("attempts", sa.Column("evidence", sa.Text()))
    op.add_column("checks", sa.Column("runs", sa.Integer(), nullable=False, server_default="1"))
    serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.create_table(
        "flaky_tests",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("repo_key", sa.Text(), nullable=False),
        sa.Column("loop_id", serial, nullable=False),
        sa.Column("check_name", sa.Text(), nullable=False),
        sa.Column("test", sa.Text(), nullable=False),
        sa.Column("base", sa.Text(), nullable=False),
        sa.Column("runs", sa.Integer(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("passes_since", sa.Integer(), nullable=False),
        sa.Column("failed_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("key", name="pk_flaky_tests"),
        sa.ForeignKeyConstraint(["loop_id"], ["loops.id"], name="fk_flaky_tests_loop_id"),
    )
    op.create_index("ix_flaky_tests_repo_key", "flaky_tests", ["repo_key"])
