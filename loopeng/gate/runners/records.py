"""Keeps the results that runners report, and joins the runs of one check into one report.

A shim writes one line to a pipe for each result: `test`, an id of the run, the status, the name and
the message, with tabs between them. A vertical tab stands for a line end in the message. A line is
under 4096 bytes, so that the lines of processes that run at once are never mixed.
"""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass

from loopeng.domain.text import excerpt, storable
from loopeng.gate.reports import Report, Status, outer_names, plain_name
from loopeng.workspace.collect import MAX_BYTES

MAX_RESULTS = 500_000
MAX_TEXT = MAX_BYTES  # of all names and messages
MAX_MESSAGE = 600
_MAX_NAME = 2000
_SEVERITY = {Status.PASSED: 0, Status.SKIPPED: 1, Status.FAILED: 2, Status.UNCOLLECTED: 3}


@dataclass(frozen=True, slots=True)
class Result:
    status: Status
    message: str = ""

    @property
    def is_failure(self) -> bool:
        return self.status in (Status.FAILED, Status.UNCOLLECTED)


class Records:
    """The results of each run. A run is one process of a runner, or one JUnit document."""

    def __init__(self, top: str = "") -> None:
        """`top` is the checkout's path, which is removed from names and messages."""
        self.is_full = False
        self._top = f"{top}/" if top else ""
        self._runs: dict[Hashable, dict[str, Result]] = {}
        self._count = self._text = 0

    def has_room(self, characters: int) -> bool:
        """Counts one more result, and says whether it may be kept."""
        self._count += 1
        self._text += characters
        self.is_full |= self._count > MAX_RESULTS or self._text > MAX_TEXT
        return not self.is_full

    def add(self, run: Hashable, name: str, status: Status, message: str = "") -> None:
        """Keeps a result. Of two for one test in one run, the worse one counts."""
        name = excerpt(storable(name.replace(self._top, "")), _MAX_NAME)
        message = excerpt(storable(message.replace(self._top, "")).strip(), MAX_MESSAGE)
        if not name or not self.has_room(len(name) + len(message)):
            return
        results = self._runs.setdefault(run, {})
        old = results.get(name)
        if not old or (_SEVERITY[status], not old.message) > (_SEVERITY[old.status], False):
            results[name] = Result(status, message)

    def read_line(self, fields: list[str]) -> None:
        """Reads the fields after `test` in a shim's line."""
        if len(fields) >= 4 and fields[1] in _SEVERITY:
            run, status, name, *message = fields
            self.add(run[:40], name, Status(status), " ".join(message).replace("\v", "\n"))

    def report(self, has_passed: bool) -> Report | None:
        """Joins the runs. `has_passed` says whether the check exited with 0.

        A name that comes again after a run with a failure is a rerun of that test. Otherwise it is
        another test, or the same one in another environment, and gets a number.
        """
        joined: dict[str, Result] = {}
        seen, may_rerun = Counter[str](), set[str]()
        for results in map(_blame_tests, self._runs.values()):
            for name, result in results.items():
                seen[name] += name not in may_rerun
                key = numbered(name, seen[name])
                if has_passed or key not in joined or not joined[key].is_failure:
                    joined[key] = result
            if any(result.is_failure for result in results.values()):
                may_rerun.update(results)
            else:
                may_rerun.difference_update(results)
        tests: dict[str, str] = {name: result.status for name, result in joined.items()}
        failures = {name: one.message for name, one in joined.items() if one.is_failure}
        return Report(tests, failures) if self._runs else None

    def add_empty_run(self, run: Hashable) -> None:
        """Notes a run even if it has no tests, since an empty report differs from none."""
        self._runs.setdefault(run, {})


def _blame_tests(results: dict[str, Result]) -> dict[str, Result]:
    """Gives the failure of a suite, as in a hook, to the tests in it that ran.

    A suite stays uncollected only if none ran. Its tests are then unknown, and not skipped.
    """
    broken = {
        plain_name(name): name
        for name, result in results.items()
        if result.status == Status.UNCOLLECTED
    }
    blamed = dict(results)
    for name, result in results.items() if broken else ():
        outer = outer_names(name)[:-1]
        suite = next((broken[one] for one in outer if one in broken), None)
        if suite and result.status == Status.SKIPPED:
            del blamed[name]
        elif suite and result.status != Status.UNCOLLECTED:
            blamed[name] = Result(Status.FAILED, result.message or results[suite].message)
            blamed.pop(suite, None)
    return blamed


def numbered(name: str, number: int) -> str:
    return f"{name} ({number})" if number > 1 else name
