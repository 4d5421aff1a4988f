"""Gives a loop's memory to one attempt as files, and reads back its edits."""

import contextlib
import tempfile
from pathlib import Path

from loopeng.domain.memory import LONGEST_PLAN, PLAN, STATE, Edit, Memory
from loopeng.workspace.worktree import Worktree

_MAX_BYTES = 8 * LONGEST_PLAN  # enough to see that a file is over its limit


class MemoryFiles:
    def __init__(self, memory: Memory, worktree: Worktree) -> None:
        self.memory = memory
        self.folder = Path(tempfile.mkdtemp(prefix="memory-", dir=worktree.staging.folder))
        self._mask = worktree.secrets.mask
        for name, text in memory.files.items():
            (self.folder / name).write_text(text, encoding="utf-8")

    def edit(self) -> Edit | None:
        """Returns the maker's edit, if any. Its edits to the service's run log are ignored."""
        before = self.memory.model_copy(update={"log": ""})
        after = Memory.from_files(self._read(STATE), self._read(PLAN))
        # A maker's note may look like a run log line. A different bullet keeps it as a note.
        known = set(self.memory.log.splitlines())
        dated = [f"*{line[1:]}\n" for line in after.log.splitlines() if line not in known]
        after = Memory(notes="".join([after.notes, *dated]), plan=after.plan)
        return Edit(before=before, after=after) if after != before else None

    def _read(self, name: str) -> str:
        """Returns the file's text, or its original text if it is no longer a regular file."""
        path = self.folder / name
        with contextlib.suppress(OSError):
            if not path.is_symlink() and path.is_file():
                with path.open("rb") as file:
                    file.seek(max(0, path.stat().st_size - _MAX_BYTES))
                    return self._mask(file.read().decode("utf-8-sig", errors="replace"))
        return self.memory.files[name]
