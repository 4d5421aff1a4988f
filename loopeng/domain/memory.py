"""A loop's memory between runs: its state and its plan.

STATE.md has the makers' notes, then a log with one line for each run. Both have a size limit, and
lose their oldest lines first. A plan must keep its start, so an edit over its limit is refused.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from difflib import SequenceMatcher

from loopeng.domain.schema import Stored
from loopeng.domain.text import one_line

STATE, PLAN = "STATE.md", "PLAN.md"
LONGEST_NOTES, LONGEST_LOG, LONGEST_PLAN = 16_000, 32_000, 64_000  # characters
_LONGEST_LINE = 1000
_MAX_COMPARED_LINES = 1000  # difflib can take cubic time
_HEADING = "## Runs"
_LOG_LINE = re.compile(r"- \d{4}-\d\d-\d\d \d\d:\d\dZ ")


class Memory(Stored):
    notes: str = ""
    log: str = ""
    plan: str = ""

    @classmethod
    def from_files(cls, state: str, plan: str) -> "Memory":
        lines = state.replace(f"\n\n{_HEADING}\n", "\n").splitlines()
        lines = [line for line in lines if line.strip() != _HEADING]
        notes = "\n".join(line for line in lines if not _LOG_LINE.match(line)).strip("\n")
        log = [line for line in lines if _LOG_LINE.match(line)]
        return cls(notes=_text(notes.splitlines()), log=_text(log), plan=_text(plan.splitlines()))

    @property
    def files(self) -> dict[str, str]:
        log = self.log and f"{_HEADING}\n{self.log}"
        return {STATE: "\n".join(filter(None, (self.notes, log))), PLAN: self.plan}

    def with_line(self, at: datetime, text: str) -> "Memory":
        line = f"- {at:%Y-%m-%d %H:%M}Z {one_line(text, _LONGEST_LINE)}\n"
        return self.model_copy(update={"log": _newest(self.log + line, LONGEST_LOG)})

    def with_edit(self, edit: "Edit") -> "Memory":
        """Applies an edit, and keeps what others have changed since it began."""
        before, after = edit.before, edit.after
        plan = merge(before.plan, self.plan, after.plan)
        return Memory(
            notes=_newest(merge(before.notes, self.notes, after.notes), LONGEST_NOTES),
            log=_newest(merge(before.log, self.log, after.log), LONGEST_LOG),
            plan=plan if len(plan) <= LONGEST_PLAN else self.plan,
        )


class Edit(Stored):
    before: Memory
    after: Memory

    @property
    def of_notes(self) -> "Edit":
        return Edit(before=Memory(notes=self.before.notes), after=Memory(notes=self.after.notes))

    @property
    def of_plan(self) -> "Edit":
        return Edit(before=Memory(plan=self.before.plan), after=Memory(plan=self.after.plan))

    @property
    def size_error(self) -> str | None:
        """A message if a file is over its limit, or None."""
        if len(self.after.plan) > LONGEST_PLAN:
            return f"{PLAN} is over {LONGEST_PLAN} characters"
        if len(self.after.notes) > LONGEST_NOTES:
            return f"the notes in {STATE} are over {LONGEST_NOTES} characters"
        return None


def merge(base: str, ours: str, theirs: str) -> str:
    """A three-way merge by line with no conflicts: each side's additions and removals apply."""
    if base in (ours, theirs):
        return theirs if base == ours else ours
    lines, removed = base.splitlines(), set[int]()
    added: dict[int, list[str]] = defaultdict(list)  # by the base line that they come before
    rewritten: set[tuple[int, str]] = set()
    for side in (ours.splitlines(), theirs.splitlines()):
        for start, end, first, last in _differences(lines, side):
            removed.update(range(start, end))
            for at, line in enumerate(side[first:last], start):
                if at >= end:
                    added[end].append(line)
                elif (at, line) not in rewritten:  # both may have ticked the same box
                    rewritten.add((at, line))
                    added[at].append(line)
    kept = [[] if at in removed else [line] for at, line in enumerate(lines)] + [[]]
    return _text([line for at, own in enumerate(kept) for line in added[at] + own])


def _differences(old: list[str], new: list[str]) -> Iterator[tuple[int, int, int, int]]:
    """Yields the start and the end of each changed part, in the old lines and in the new."""
    head = tail = 0
    if max(len(old), len(new)) > _MAX_COMPARED_LINES:
        head = _equal_lines(old, new)
        tail = _equal_lines(old[head:][::-1], new[head:][::-1])
    was, now = old[head : len(old) - tail], new[head : len(new) - tail]
    if max(len(was), len(now)) > _MAX_COMPARED_LINES:
        yield head, head + len(was), head, head + len(now)
        return
    for tag, start, end, first, last in SequenceMatcher(None, was, now).get_opcodes():
        if tag != "equal":
            yield head + start, head + end, head + first, head + last


def _equal_lines(old: list[str], new: list[str]) -> int:
    """Returns how many lines at the start are the same."""
    pairs = enumerate(zip(old, new, strict=False))
    return next((at for at, (one, other) in pairs if one != other), min(len(old), len(new)))


def _newest(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return text[-limit - 1 :].partition("\n")[2] or text[-limit:]


def _text(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
