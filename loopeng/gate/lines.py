"""Splits a command's output into lines as it arrives, however much there is."""

import threading
from collections.abc import Callable

import re2

MAX_LINE_BYTES = 4096  # the rest of a longer line is dropped
_ESCAPE = re2.compile(rb"\x1b\[[0-9;?]*[ -/]*[@-~]")


class Lines:
    """Calls each reader with each line, without its colours and its line end."""

    def __init__(self, *readers: Callable[[str], None]) -> None:
        self._readers = readers
        self._unfinished = b""
        self._reading = threading.Lock()  # a background process may print during `close`

    def add(self, chunk: bytes) -> None:
        with self._reading:
            if self._readers:
                self._read(chunk)

    def close(self) -> None:
        """Reads the last line, if it has no line end. Later output is ignored."""
        with self._reading:
            if self._unfinished:
                self._read(b"\n")
            self._readers = ()

    def _read(self, chunk: bytes) -> None:
        *lines, rest = (self._unfinished + chunk).split(b"\n")
        self._unfinished = rest[:MAX_LINE_BYTES]
        for line in lines:
            kept = line[:MAX_LINE_BYTES]
            plain = _ESCAPE.sub(b"", kept) if b"\x1b" in kept else kept
            text = plain.decode(errors="replace").rstrip("\r")
            for read in self._readers:
                read(text)
