"""Adds why a run ended, whether a person is merging a change, and the background jobs' status."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("runs", sa.Column("cause", sa.Text()))
    op.add_column("changes", sa.Column("merging_by_person", sa.Boolean()))
    op.execute(
        "UPDATE changes SET merging_by_person = NOT (landing_by = 'loopeng' AND lands) "
        "WHERE landing_by IS NOT NULL"
    )
    op.create_table(
        "background_jobs",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("interval_seconds", sa.Float(), nullable=False),
        sa.Column("last_success", sa.DateTime(timezone=True), nullable=False),
        sa.Column("failures", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_background_jobs"),
    )
