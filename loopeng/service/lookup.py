"""Finds a run or a loop from what a person typed."""

from collections.abc import Collection, Sequence

import sqlalchemy as sa

from loopeng.domain import views
from loopeng.domain.errors import Invalid, NotFound
from loopeng.domain.schema import nearest
from loopeng.domain.text import some
from loopeng.store import loops, run_views
from loopeng.store.loops import LoopRecord


def run(db: sa.Connection, start: str) -> views.Run:
    """Returns the only run whose id starts with `start`."""
    found = run_views.starting_with(db, start.strip().lower()) if start.strip() else []
    if not found:
        raise NotFound(f"there is no run {start!r}; `loopeng runs` lists them")
    if len(found) > 1:
        raise Invalid(f"more than one run starts with {start!r}; give more of the id")
    return found[0]


def loop(db: sa.Connection, name: str) -> list[LoopRecord]:
    """Returns one loop, or several if `loopeng run` was used in folders with the same name."""
    return among([one for one in loops.every(db) if not one.retired], name)


def among(known: Sequence[LoopRecord], name: str) -> list[LoopRecord]:
    """Finds loops by REPO/NAME, or by a name that only one repository has."""
    found = [one for one in known if name in (str(one.key), one.name)]
    if not found:
        raise no_such_loop(name, [str(one.key) for one in known])
    if len(names := sorted({str(one.key) for one in found})) > 1:
        raise Invalid(f"{name!r} could be {some(names, ' or ')}; say which")
    return found


def no_such_loop(name: str, known: Collection[str]) -> NotFound:
    remedy = f"the nearest is {nearest(name, known)}" if known else "run `loopeng apply FILE` first"
    return NotFound(f"there is no loop {name!r}; {remedy}")
