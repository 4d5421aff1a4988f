"""Counts the findings in a check's output: lines that name a place in a file."""

from collections import Counter

import re2

MAX_FINDINGS = 200_000

_PATH = r"""[^\s:()\[\]<>"'`=,]*[/.][\pL_][^\s:()\[\]<>"'`=,]*|^[\pL_][\w-]*"""
_PLACE = re2.compile(rf"""({_PATH})(?::\d+|\(\d+,\d+\)|", line \d+| line \d+:|,line=\d+)""")
_UNFORMATTED = re2.compile(rf"^(?i:would reformat:?|\[warn\]) ({_PATH})$")  # these name no line
_UNDER_A_FILE = re2.compile(r"^\s+\d+:\d+\s")  # ESLint puts the file on a line above
# A line of source that a tool quotes behind its number, and the line that ruff's fix would remove.
_QUOTED = re2.compile(r"^[\s>]*\d+(?: *[|│]| [-+~] )")
_REMOVED = re2.compile(r"^\s+- ")
_OPENS_QUOTE = re2.compile(r"^help: |^\s+\|$")
_STACK_FRAME = re2.compile(
    r'^\s*(?:at |\x{276f} |File ".*", line \d+, in )'  # JavaScript and Rust, Vitest, Python
    r"|^\S+:\d+:(?: in \S+)? ?$"  # pytest
    r"|^\s+[^:()]+ \(\S+:\d+:\d+\)$"  # Node's runner, in TAP
    r"|^\t\S+\.go:\d+(?: \+0x\w+)?$"
)
_NUMBER = re2.compile(r"\b(?:0x[0-9a-f]+|\d+)\b|/tmp/\S+")
_WORD = re2.compile(r"\pL")


class Findings:
    """Reads one line at a time. Numbers are left out, so a finding may move within its file."""

    def __init__(self, checkout: str) -> None:
        self._checkout = f"{checkout}/"
        self._counts = Counter[str]()
        self._stack_frames = Counter[str]()
        self.places: dict[str, list[str]] | None = None  # is filled if it is set
        self._previous = self._file = ""
        self._is_in_quote = False

    def counts(self, has_named_tests: bool = False) -> dict[str, int] | None:
        """Each finding as "file: message", and how often it came. None if there are too many.

        A failed test is compared by its name. So its stack, which any refactoring changes, counts
        only where tests have no names.
        """
        if self._is_full:
            return None
        return dict(self._counts if has_named_tests else self._counts + self._stack_frames)

    @property
    def _is_full(self) -> bool:
        return len(self._counts) + len(self._stack_frames) > MAX_FINDINGS

    def read(self, line: str) -> None:
        line = line.replace(self._checkout, "")
        is_quoted = bool(_QUOTED.match(line) or (self._is_in_quote and _REMOVED.match(line)))
        self._is_in_quote = is_quoted or bool(_OPENS_QUOTE.match(line))
        if is_quoted or ": note: " in line:  # a note explains the finding above it
            return
        if self._file and _UNDER_A_FILE.match(line):
            self._add(self._counts, self._file, line)
        elif place := _PLACE.search(line):
            rest = line[: place.start()] + line[place.end() :]
            counts = self._stack_frames if _STACK_FRAME.match(line) else self._counts
            # Ruff and rustc give the message first, and then a line with only the place.
            self._add(counts, place[1], rest if _WORD.search(rest) else self._previous, place[0])
        elif file := _UNFORMATTED.match(line):
            self._add(self._counts, file[1], "it is not formatted")
        elif line[:1].strip():
            self._file = line.removesuffix(":")
        self._previous = line.strip() or self._previous

    def _add(self, counts: Counter[str], file: str, message: str, place: str = "") -> None:
        if not self._is_full:
            words = _NUMBER.sub("", message).strip(":- \t").split()
            counts[finding := f"{file.removeprefix('./')}: {' '.join(words)[:300]}"] += 1
            if place and self.places is not None:
                self.places.setdefault(finding, []).append(place)


def places_in(output: str) -> dict[str, list[str]]:
    """Returns the files and lines at which the output gives each finding."""
    reader = Findings(checkout="\0")
    places: dict[str, list[str]] = {}
    reader.places = places
    for line in output.split("\n"):
        reader.read(line)
    return places
