"""The tables of rollouts. Their rows stay when a rollout or a repository leaves the fleet file."""

import sqlalchemy as sa

from loopeng.domain.rollout import RepoState, RolloutState
from loopeng.store.tables.columns import required, serial_id, table
from loopeng.store.types import Choice, Exact, Instant, Text


def _rollout(primary_key: bool) -> sa.Column[str]:
    return required("rollout", Text, sa.ForeignKey("rollouts.name"), primary_key=primary_key)


# `RolloutRecord` in store/rollouts.py explains the columns.
rollouts = table(
    "rollouts",
    sa.Column("name", Text, primary_key=True),
    required("state", Choice(RolloutState)),
    sa.Column("reason", Text),
    required("started_at", Instant),
    required("version", Text),
    required("waves", sa.JSON),
)

# `Member` in domain/rollout.py explains the columns.
rollout_repos = table(
    "rollout_repos",
    _rollout(primary_key=True),
    sa.Column("repo", Text, primary_key=True),
    required("wave", sa.Integer),
    required("since", Instant),
    required("state", Choice(RepoState)),
    sa.Column("run_id", Text),
    sa.Column("cause", Text),
    sa.Column("reason", Text),
    sa.Column("ended_at", Instant),
    sa.Column("version", Text),
    required("is_forgiven", sa.Boolean),
    required("cost", Exact),
)

rollout_events = table(
    "rollout_events",
    serial_id(),
    _rollout(primary_key=False),
    required("at", Instant),
    required("kind", Text),
    required("who", Text),
    required("text", Text),
)
