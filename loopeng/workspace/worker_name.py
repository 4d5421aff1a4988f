"""A worker's name. It survives a restart, so that a cordon does."""

import contextlib
import secrets
import socket
from pathlib import Path

from loopeng.workspace import files


class WorkerName:
    """The host's name and an id. A lock file holds the id, since workers may share a home."""

    def __init__(self, home: Path) -> None:
        folder, self._held = home / "locks" / "workers", contextlib.ExitStack()
        known = sorted(folder.glob("*"))  # the oldest first
        for file in (*known, folder / f"{len(known):04}.{secrets.token_hex(4)}"):
            if self._held.enter_context(files.try_lock(file)):
                self.text = f"{socket.gethostname()}-{file.suffix[1:]}"
                return
            self._held.close()

    def release(self) -> None:
        self._held.close()
