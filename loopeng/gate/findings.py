"""Counts the findings in a check's output: lines that name a place in a file."""

from collections import Counter

import re2

MAX_FINDINGS = 200_000

_PATH = r"""[^\s:()\[\]<>"'`=,]*[/.][\pL_][^\s:()\[\]<>"'`=,]*|^[\pL_][\w-]*"""
_PLACE = re2.compile(rf"""({_PATH})(?::\d+|\(\d+,\d+\)|", line \d+| line \d+:|,line=\d+)""")
_UNFORMATTED = re2.compile(rf"^(?i:would reformat:?|\[warn\]) ({_PATH})$")  # these name no line
_UNDER_A_FILE = re2.compile(r"^\s+\d+:\d+\s")  # ESLint puts the file on a line above
_NUMBER = re2.compile(r"\b(?:0x[0-9a-f]+|\d+)\b|/tmp/\S+")
_WORD = re2.compile(r"\pL")


class Findings:
    """Reads one line at a time. Numbers are left out, so a finding may move within its file."""

    def __init__(self, checkout: str) -> None:
        self._checkout = f"{checkout}/"
        self._counts = Counter[str]()
        self._previous = self._file = ""

    @property
    def counts(self) -> dict[str, int] | None:
        """Each finding as "file: message", and how often it came. None if there are too many."""
        return dict(self._counts) if len(self._counts) <= MAX_FINDINGS else None

    def read(self, line: str) -> None:
        line = line.replace(self._checkout, "")
        if self._file and _UNDER_A_FILE.match(line):
            self._add(self._file, line)
        elif place := _PLACE.search(line):
            rest = line[: place.start()] + line[place.end() :]
            # Ruff and rustc give the message first, and then a line with only the place.
            self._add(place[1], rest if _WORD.search(rest) else self._previous)
        elif file := _UNFORMATTED.match(line):
            self._add(file[1], "it is not formatted")
        elif line[:1].strip():
            self._file = line.removesuffix(":")
        self._previous = line.strip() or self._previous

    def _add(self, file: str, message: str) -> None:
        if len(self._counts) <= MAX_FINDINGS:
            words = _NUMBER.sub("", message).strip(":- \t").split()
            self._counts[f"{file.removeprefix('./')}: {' '.join(words)[:300]}"] += 1
