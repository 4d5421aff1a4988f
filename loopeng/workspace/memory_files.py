"""A loop's memory as the files that one attempt may edit."""

import contextlib
import tempfile
from pathlib import Path

from loopeng.domain.memory import LONGEST_PLAN, PLAN, STATE, Edit, Memory
from loopeng.workspace.worktree import Worktree

_MAX_BYTES = 8 * LONGEST_PLAN  # bytes. Enough to tell that a file is past its bound


class MemoryFiles:
    def __init__(self, memory: Memory, worktree: Worktree) -> None:
        self.memory = memory
        self.folder = Path(tempfile.mkdtemp(prefix="memory-", dir=worktree.staging.folder))
        self._mask = worktree.secrets.mask
        for name, text in memory.files.items():
            (self.folder / name).write_text(text, encoding="utf-8")

    def edit(self) -> Edit | None:
        """The lines about runs are the service's, so a maker's changes to them are left out."""
        before = self.memory.model_copy(update={"log": ""})
        after = Memory.from_files(self._read(STATE), self._read(PLAN))
        # A maker may date a note as the service does. Another bullet keeps the two apart.
        known = set(self.memory.log.splitlines())
        dated = [f"*{line[1:]}\n" for line in after.log.splitlines() if line not in known]
        after = Memory(notes="".join([after.notes, *dated]), plan=after.plan)
        return Edit(before=before, after=after) if after != before else None

    def _read(self, name: str) -> str:
        """A file that has become anything else counts as unchanged."""
        path = self.folder / name
        with contextlib.suppress(OSError):
            if not path.is_symlink() and path.is_file():
                with path.open("rb") as file:
                    file.seek(max(0, path.stat().st_size - _MAX_BYTES))
                    return self._mask(file.read().decode("utf-8-sig", errors="replace"))
        return self.memory.files[name]
