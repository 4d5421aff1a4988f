"""loopeng itself merges an open change: for a person who approved it, or alone at L3."""

from collections.abc import Callable
from datetime import timedelta

from loopeng.domain.errors import ActionRequired
from loopeng.service.changes import transitions
from loopeng.service.context import Service
from loopeng.service.source import Source
from loopeng.store import changes
from loopeng.store.changes import Change

_LONGEST_PUSH = timedelta(minutes=10)


def hold_and_merge(
    service: Service,
    change: Change,
    who: str,
    push: Callable[[], str | None],
    is_amended: bool = False,
) -> bool:
    """A rejection comes either before the push, and stops it, or too late."""
    with service.db.transaction() as db:
        if not changes.hold_open(db, change.run_id, who, _LONGEST_PUSH):
            raise ActionRequired("someone else has decided on it meanwhile")
    commit = None
    try:
        commit = push()
    finally:
        with service.db.transaction() as db:
            if commit:
                transitions.merge(service, db, change, commit, who, is_amended)
            else:
                changes.hold_open(db, change.run_id, None, timedelta(0))
    return commit is not None


def on_the_forge(change: Change, source: Source, head: str) -> str | None:
    """A forge pins the head and not the base, so that is looked at in the last moment."""
    if (target := source.forge.pull(change.row.pull).target) != change.row.target:
        raise ActionRequired(
            f"its pull request now goes to {target}, and it was gated on {change.row.target}; "
            "point it back, or reject it"
        )
    if source.mirror.tip(str(source.base.branch)) != source.base.commit:
        return None
    return source.forge.merge(change.row.pull, head)
