"""Reads the Test Anything Protocol (TAP) from a check's output, as tape and bats print it."""

from collections import Counter
from dataclasses import dataclass, field

import re2

from loopeng.gate.reports import Report, Status
from loopeng.gate.runners.records import MAX_MESSAGE, Records, numbered

_PLAN = re2.compile(r"1\.\.(\d{1,9})(?: |$)")
# Its groups are the description and the directive. A time, from bats or node-tap, is left out.
_RESULT = re2.compile(
    r"(?:not )?ok \d+(?: -)?( .*?)??(?: in \d+ms)?(?: # (?:((?i:skip|todo))|time).*)?$"
)
# bats prints these in place of tests that it could not run.
_NOT_A_TEST = re2.compile(r"(setup|teardown)_(file|suite)( failed)?|bats-gather-tests")
_MAX_MESSAGE_LINES = 8


@dataclass
class _Test:
    name: str
    statuses: set[Status] = field(default_factory=set)
    message: list[str] = field(default_factory=list)


class Tap:
    """tape prints a heading for each test, and a result for each assertion. Others print one result
    for each test. An assertion is no test, because some are printed only when they fail.
    """

    def __init__(self, top: str) -> None:
        self.records = Records(top)
        self._test = _Test("")
        self._seen = Counter[str]()
        self._has_headings = self._follows_version = self._has_plan = self._is_broken = False
        self._missing = 0  # the results that the plans announce, less those that came

    def read_output(self, line: str) -> None:
        if self._follows_version:
            self._has_headings = line.startswith("# ") and not line.startswith("# Subtest")
        self._follows_version = line.startswith("TAP version ")
        if line.startswith(("ok ", "not ok ")) and (result := _RESULT.match(line)):
            status = Status.PASSED if line.startswith("ok") else Status.FAILED
            self._add_result((result[1] or "").strip(), Status.SKIPPED if result[2] else status)
        elif line.startswith("1..") and (plan := _PLAN.match(line)):
            self._missing += int(plan[1])
            self._has_plan, self._has_headings = True, False
            self._start("")
        elif self._has_headings and line.startswith("# "):
            self._start(line[2:].removeprefix("SKIP "))
            self._test.statuses |= {Status.SKIPPED} if line.startswith("# SKIP ") else set()
        elif 0 < len(self._test.message) < _MAX_MESSAGE_LINES and line.strip(" #.-"):
            self._test.message.append(line.lstrip(" #")[:MAX_MESSAGE])

    def report(self, has_passed: bool) -> Report | None:
        """Returns None unless the results are as many as planned. The runner may have crashed."""
        self._start("")
        is_whole = self._has_plan and not (self._missing or self._is_broken)
        return self.records.report(has_passed) if is_whole else None

    def _add_result(self, description: str, status: Status) -> None:
        if status == Status.FAILED and _NOT_A_TEST.fullmatch(description):
            self._is_broken = True
        self._missing -= 1
        if not self._has_headings:
            self._start(description or "unnamed")
        self._test.statuses.add(status)
        if status == Status.FAILED and not self._test.message:
            self._test.message.append(description if self._has_headings else "")

    def _start(self, name: str) -> None:
        """Keeps the test that has ended, and starts the next."""
        test, self._test = self._test, _Test(name)
        if test.statuses and not self.records.is_full:
            status = min(test.statuses, key=[Status.FAILED, Status.PASSED, Status.SKIPPED].index)
            self._seen[test.name] += 1
            name = numbered(test.name, self._seen[test.name])
            self.records.add("tap", name, status, "\n".join(test.message))
