"""The loops whose last run a provider stopped, until that provider's model answers again."""

from collections.abc import Collection

import sqlalchemy as sa

from loopeng.domain.faults import Fault, Party
from loopeng.domain.run import LoopKey
from loopeng.store.database import replacing
from loopeng.store.tables import loops, provider_faults

_OF = provider_faults.c
_CLEAR = sa.delete(provider_faults).where(
    (_OF.loop_id == sa.bindparam("loop"))
    | (_OF.provider + " " + _OF.model).in_(sa.bindparam("answered", expanding=True))
)


def clear(db: sa.Connection, loop_id: int, answered: Collection[tuple[str, str]]) -> None:
    """Forgets the loop's fault, and all faults of the providers' models that have answered."""
    db.execute(_CLEAR, {"loop": loop_id, "answered": list(map(" ".join, answered))})


def add(db: sa.Connection, loop_id: int, fault: Fault) -> None:
    row = {"provider": fault.provider, "model": fault.model, "trouble": fault.trouble}
    db.execute(replacing(db, provider_faults), {"loop_id": loop_id, **row})


def in_fleet(db: sa.Connection) -> dict[LoopKey, Fault]:
    query = sa.select(*loops.c["repo", "name", "url"], *_OF["trouble", "provider", "model"])
    rows = db.execute(query.join_from(provider_faults, loops).where(loops.c.in_fleet))
    return {LoopKey(*row[:3]): Fault(Party.PROVIDER, *row[3:]) for row in rows}
