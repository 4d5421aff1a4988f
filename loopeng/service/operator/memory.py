"""Reads and edits a loop's memory for a person."""

from collections.abc import Mapping

import sqlalchemy as sa

from loopeng.domain import views
from loopeng.domain.audit import Action
from loopeng.domain.errors import Invalid
from loopeng.domain.memory import PLAN, STATE, Edit, Memory
from loopeng.domain.run import Actor
from loopeng.service import queries
from loopeng.service.context import Service
from loopeng.store import audit, memories
from loopeng.store.loops import LoopRecord


def read(service: Service, name: str, near: str | None = None) -> views.Memory:
    """Returns a loop's memory. If two folders have one name, `near` is the right one's path."""
    with service.db.transaction(read_only=True) as db:
        loop = _loop(db, name, near)
        return _view(loop, memories.read(db, loop.id))


def edit(
    service: Service, seen: views.Memory, files: Mapping[str, str], near: str | None, actor: Actor
) -> views.Memory:
    """Saves an edit, merged with whatever runs have written since `seen` was read."""
    before = Memory.from_files(seen.state, seen.plan)
    change = Edit(before=before, after=Memory.from_files(files[STATE], files[PLAN]))
    if change.size_error:
        raise Invalid(f"{change.size_error}; make it shorter")
    with service.db.transaction() as db:
        loop = _loop(db, seen.name, near)
        if change.before != change.after:
            audit.record_for_loop(db, actor, Action.EDIT_MEMORY, loop)
        return _view(loop, memories.update(db, loop.id, lambda kept: kept.with_edit(change)))


def _loop(db: sa.Connection, name: str, near: str | None) -> LoopRecord:
    found = queries.find_loop(db, name)
    return next((loop for loop in found if loop.url == near), found[-1])


def _view(loop: LoopRecord, memory: Memory) -> views.Memory:
    files = memory.files
    return views.Memory(repo=loop.repo, loop=loop.name, state=files[STATE], plan=files[PLAN])
