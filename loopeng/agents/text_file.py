"""Reads and writes the files that a model edits. This runs in the worker, not in the sandbox."""

import os
from pathlib import Path

from loopeng.workspace import contained

_MAX_BYTES = 10 * 1024 * 1024
_BOM = "\N{BYTE ORDER MARK}"


class TextFile:
    """A file shown to a model with LF line ends. Writing keeps its own line ends and BOM."""

    def __init__(self, path: Path, *within: Path) -> None:
        self._path = Path(os.path.realpath(path))
        if not (tops := [folder for folder in within if folder in self._path.parents]):
            raise ValueError("it is outside the repository")
        self._top = tops[0]
        self.exists = os.path.lexists(self._path)
        is_file = self._path.is_file()
        data = contained.read(self._path, self._top, _MAX_BYTES + 1) if is_file else b""
        if self.exists and (not is_file or len(data) > _MAX_BYTES):
            raise ValueError(f"it is not a file of up to {_MAX_BYTES >> 20} MiB")
        content = data.decode(errors="surrogateescape")
        self._bom = _BOM if content.startswith(_BOM) else ""
        self._is_crlf = 0 < content.count("\r\n") == content.count("\n")
        self.text = self.plain(content.removeprefix(self._bom))

    def plain(self, text: str) -> str:
        return text.replace("\r\n", "\n") if self._is_crlf else text

    def write(self, text: str) -> None:
        own = self.plain(text).replace("\n", "\r\n") if self._is_crlf else text
        content = (self._bom + own).encode(errors="surrogateescape")
        contained.write(self._path, self._top, content)
