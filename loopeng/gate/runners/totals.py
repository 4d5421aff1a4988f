"""Adds up the numbers of tests that runners print at their end, for a check that gives no names."""

import re2

_TOTAL = re2.compile(
    r"Ran (\d{1,9}) tests? in "  # unittest
    r"|[#ℹ] tests +(\d{1,9})$"  # noqa: RUF001 (Node's runner and tape)
    r"| +(\d{1,9}) (?:passing \(|failing$)"  # Mocha
    r"|Tests: .* (\d{1,9}) total$"  # Jest
    r"| +Tests .*\((\d{1,9})\)$"  # Vitest
)
# pytest and cargo print these before the time.
_PASSED_OR_FAILED = re2.compile(r"\b(\d{1,9}) (?:passed|failed)\b")
_TIME = re2.compile(r" in [\d.]+s")


class Totals:
    def __init__(self) -> None:
        self.count = 0

    def read_output(self, line: str) -> None:
        # A search for plain text is much quicker than a call of RE2.
        if not ("est" in line or " pass" in line or " fail" in line):
            return
        if total := _TOTAL.match(line):
            self.count += int("".join(total.groups("")))
        elif " in " in line and _TIME.search(line):
            self.count += sum(map(int, _PASSED_OR_FAILED.findall(line)))
