"""Reads the log that `cargo-test.sh` forwards, and the messages in what cargo prints."""

from collections import Counter
from dataclasses import dataclass

import re2

from loopeng.gate.reports import Status
from loopeng.gate.runners import packages
from loopeng.gate.runners.records import MAX_MESSAGE, Records, numbered
from loopeng.workspace.tree import Tree

_STATUSES = {"ok": Status.PASSED, "failed": Status.FAILED, "ignored": Status.SKIPPED}
_KEPT_MESSAGES = 1000
_DOCTEST = re2.compile(r"(\S+ -(?: .*)?) \(line (\d{1,9})\)")
_NOT_COMPILED = re2.compile(
    r"error: (?:could not compile|failed to run custom build \w+ for) `([\w-]+)"
)


@dataclass(slots=True)
class _Entry:
    """The log's entry for one test: a status, perhaps a reason of several lines, and the name."""

    target: str
    status: Status
    last_line: str


class Cargo:
    def __init__(self, records: Records) -> None:
        self._records = records
        self._logs: dict[str, list[_Entry]] = {}
        self._messages: dict[str, list[str]] = {}
        self._message: list[str] | None = None  # the one that is being printed
        self._errors: list[str] = []
        self._not_built: set[str] = set()

    def read_line(self, fields: list[str]) -> None:
        """Reads the fields after `cargo` in a line from the shim: the run, the target, the log."""
        if len(fields) < 3 or not (line := " ".join(fields[2:])):
            return
        run, target = fields[:2]
        if status := _STATUSES.get(line.partition(" ")[0].removesuffix(":")):
            if self._records.has_room(len(run) + len(target) + len(line)):
                self._logs.setdefault(run, []).append(_Entry(target, status, line))
        elif run in self._logs and self._records.has_room(len(line)):
            self._logs[run][-1].last_line = line

    def read_output(self, line: str) -> None:
        if line.startswith("---- ") and line.endswith(" stdout ----"):
            has_room = len(self._messages) < _KEPT_MESSAGES
            self._message = self._messages.setdefault(line[5:-12], []) if has_room else None
        elif line == "failures:" or line.startswith("test result: "):
            self._message = None
        elif self._message is not None:
            if line and not line.startswith("note: run with `RUST_BACKTRACE"):
                self._message[:] = [*self._message[-7:], line[:MAX_MESSAGE]]
        elif line.startswith("error: ") and (package := _NOT_COMPILED.match(line)):
            if self._records.has_room(len(line)):
                self._not_built.add(package[1])
        elif len(self._errors) < 12 and (self._errors or line.startswith(("error[", "error: "))):
            self._errors.append(line)

    def finish(self, tree: Tree) -> None:
        """Adds the tests to the records. Only now are their messages known."""
        for crate in sorted(self._not_built and self._not_built & packages.crates(tree)):
            self._records.add("cargo", crate, Status.UNCOLLECTED, "\n".join(self._errors))
        for run, log in self._logs.items():
            seen = Counter[str]()
            for name, _, printed, entry in sorted(map(_named, log), key=lambda one: one[:2]):
                seen[name] += 1
                message = "\n".join(self._messages.get(printed, ()))
                full_name = numbered(f"{entry.target}::{name}", seen[name])
                self._records.add(run, full_name, entry.status, message)


def _named(entry: _Entry) -> tuple[str, int, str, _Entry]:
    """Returns a test's name, its line, and the name as printed. A doctest's has a line number."""
    if entry.target.endswith("::doc") and (doctest := _DOCTEST.search(entry.last_line)):
        return doctest[1].removesuffix(" -"), int(doctest[2]), doctest[0], entry
    name = entry.last_line.rpartition(" ")[2]
    return name, 0, name, entry
