"""What goes into a loop's memory when a run ends, and when its change is decided."""

from collections.abc import Sequence
from functools import reduce

import sqlalchemy as sa

from loopeng.domain.memory import Edit, Memory
from loopeng.domain.run import FAILURES, SUCCESSES, ChangeState, Ending, Outcome
from loopeng.domain.text import excerpt, one_line
from loopeng.domain.units import show_dollars
from loopeng.store import attempts, memories, runs
from loopeng.store.database import Row, now

_NOTHING = Edit(before=Memory(), after=Memory())


def ending(db: sa.Connection, run: Row, ending: Ending, made: Sequence[Row]) -> None:
    """`made` is the run's attempts. One that a limit cut short must not hide those before it."""
    last = made[-1] if made else None
    telling = [last] if ending.outcome in SUCCESSES | {Outcome.IDLE} else list(reversed(made))
    edit = _edit_of(next((one for one in telling if one and one.memory_edit), None))
    lesson = next((one.reflection for one in telling if one and one.reflection), "")
    did_something = ending.outcome in SUCCESSES | FAILURES or (
        last is not None and ending.outcome is Outcome.CANCELLED
    )
    if edit is _NOTHING and not did_something:
        return
    # A plan follows the work: it waits for a change to be merged, and goes with work that failed.
    keeps_plan = ending.outcome in (Outcome.REPORTED, Outcome.IDLE)

    def alter(memory: Memory) -> Memory:
        memory = memory.with_edit(edit if keeps_plan else edit.of_notes)
        line = _line(run, ending, last, edit, lesson)
        return (
            memory.with_line(run.finished_at, line) if did_something or edit.size_error else memory
        )

    memories.change(db, run.loop_id, alter)


def fate(db: sa.Connection, loop_id: int, change_id: str, state: ChangeState, how: str) -> None:
    at, line = now(db), f"the change of run {change_id[:8]} was {state} {how}"
    made = runs.of_change(db, change_id) if state is ChangeState.MERGED else ()
    kept = [run.id for run in made if run.outcome in SUCCESSES]
    edits = [_edit_of(last).of_plan for run in kept for last in attempts.of_run(db, run)[-1:]]
    memories.change(
        db, loop_id, lambda memory: reduce(Memory.with_edit, edits, memory).with_line(at, line)
    )


def _edit_of(attempt: Row | None) -> Edit:
    return Edit.from_json(attempt.memory_edit) if attempt and attempt.memory_edit else _NOTHING


def _line(run: Row, ending: Ending, last: Row | None, edit: Edit, lesson: str) -> str:
    cost = f" for {show_dollars(run.cost)}" if run.cost else ""
    summary = last.summary if last and ending.outcome in SUCCESSES else None
    about = excerpt((summary or "").strip() or ending.reason, 360)
    lesson = lesson and f" Lesson: {one_line(lesson, 450)}"
    excess = f" ({edit.size_error}, so not all was kept.)" if edit.size_error else ""
    item = f" on {one_line(run.item, 60)}" if run.item else ""
    return f"run {run.id[:8]}{item} {ending.outcome}{cost}: {about}{lesson}{excess}"
