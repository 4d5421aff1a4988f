"""Reads which tests a check ran, while it runs."""

from collections.abc import Callable, Collection, Sequence

from loopeng.gate.lines import Lines
from loopeng.gate.reports import Report
from loopeng.gate.runners import junit
from loopeng.gate.runners.cargo import Cargo
from loopeng.gate.runners.go import Go
from loopeng.gate.runners.records import MAX_RESULTS, MAX_TEXT, Records
from loopeng.gate.runners.tap import Tap
from loopeng.gate.runners.totals import Totals
from loopeng.workspace.tree import Tree


class TooLarge(Exception):
    def __str__(self) -> str:
        limits = f"{MAX_RESULTS:,} results and {MAX_TEXT >> 20} MiB"
        return f"its report of tests is over the limit of {limits}; divide the check"


class Listener:
    """Reads all that one check reports: the shims' lines, its output, and JUnit documents."""

    def __init__(self, top: str, formats: Collection[str], *others: Callable[[str], None]) -> None:
        """`formats` are read from the output: cargo, go or tap. `others` also get each line."""
        self._records = records = Records(top)
        self._cargo, self._go = Cargo(records), Go(records)
        self._tap, self.totals = Tap(top), Totals()
        readers: dict[str, Cargo | Go | Tap] = {
            "cargo": self._cargo,
            "go": self._go,
            "tap": self._tap,
        }
        chosen = (readers[name].read_output for name in formats)
        self.output = Lines(*chosen, self.totals.read_output, *others)
        self.shims = Lines(self._read_shim_line)

    def report(self, documents: Sequence[bytes], has_passed: bool, tree: Tree) -> Report | None:
        """Returns None if there is no report, or a part of it is invalid. May raise `TooLarge`."""
        self.output.close()
        self.shims.close()
        self._cargo.finish(tree)
        self._go.finish(tree)
        self._records.is_full |= sum(map(len, documents)) > MAX_TEXT
        reader = junit.Reader(self._records, has_passed)
        try:
            for number, document in enumerate(documents):
                reader.read(number, document)
        except junit.Invalid:
            return None
        if self._records.is_full:
            raise TooLarge
        if report := self._records.report(has_passed):
            return report
        if (report := self._tap.report(has_passed)) and self._tap.records.is_full:
            raise TooLarge
        return report

    def _read_shim_line(self, line: str) -> None:
        kind, *fields = line.split("\t")
        if kind == "test":
            self._records.read_line(fields)
        elif kind == "cargo":
            self._cargo.read_line(fields)
