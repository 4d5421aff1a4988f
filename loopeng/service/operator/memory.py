"""A person reads or edits what a loop remembers."""

from collections.abc import Mapping

import sqlalchemy as sa

from loopeng.domain.errors import Invalid
from loopeng.domain.memory import PLAN, STATE, Edit, Memory
from loopeng.service import lookup
from loopeng.service.context import Service
from loopeng.service.views import View
from loopeng.store import memories
from loopeng.store.database import Row


def read(service: Service, name: str, near: str | None = None) -> View:
    """Of two folders with one name, `near` is the address of the one that is meant."""
    with service.db.transaction(read_only=True) as db:
        loop = _loop(db, name, near)
        return _view(loop, memories.read(db, loop.id))


def edit(service: Service, seen: View, files: Mapping[str, str], near: str | None) -> View:
    """Merges with whatever runs have written since `seen` was read."""
    before = Memory.from_files(seen["state"], seen["plan"])
    change = Edit(before=before, after=Memory.from_files(files[STATE], files[PLAN]))
    if change.size_error:
        raise Invalid(f"{change.size_error}; make it shorter")
    with service.db.transaction() as db:
        loop = _loop(db, f"{seen['repo']}/{seen['loop']}", near)
        return _view(loop, memories.change(db, loop.id, lambda kept: kept.with_edit(change)))


def _loop(db: sa.Connection, name: str, near: str | None) -> Row:
    found = lookup.loop(db, name)
    return next((loop for loop in found if loop.url == near), found[-1])


def _view(loop: Row, memory: Memory) -> View:
    files = memory.files
    return {"repo": loop.repo, "loop": loop.name, "state": files[STATE], "plan": files[PLAN]}
