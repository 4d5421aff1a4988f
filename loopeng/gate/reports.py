"""Which tests a check ran, from JUnit XML, and whether they are all still there.

junitparser is not used: it passes over the cases that Node's runner puts outside any suite.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from xml.etree import ElementTree

from loopeng.domain.run import CheckResult
from loopeng.domain.text import count, excerpt, some
from loopeng.gate.layout import TALLIES

_NAMED_FAILURES = 10


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"
    UNCOLLECTED = "uncollected"  # a whole file that pytest could not import


@dataclass(frozen=True)
class Report:
    tests: dict[str, str]
    failures: dict[str, str]  # with their messages

    @property
    def finding(self) -> str:
        """What the next maker needs, in place of the whole output."""
        named = [f"- {name}: {said}" for name, said in self.failures.items()][:_NAMED_FAILURES]
        more = (
            [f"and {len(self.failures) - len(named)} more"]
            if len(self.failures) > len(named)
            else []
        )
        return (
            "\n".join([f"{count(len(self.failures), 'test')} failed", *named, *more])
            if named
            else ""
        )


def read(documents: Iterable[bytes]) -> Report | None:
    """None unless there is a report, and all of it can be read."""
    try:
        roots = [ElementTree.fromstring(document) for document in documents]
    except (ElementTree.ParseError, ValueError, LookupError):
        return None
    report, seen = Report({}, {}), Counter[str]()
    for case in (case for root in roots for case in root.iter("testcase")):
        name = "::".join(filter(None, (case.get("classname"), case.get("name"))))
        seen[name] += 1
        name += f" ({seen[name]})" if seen[name] > 1 else ""
        fault = next((child for child in case if child.tag in ("failure", "error")), None)
        if fault is None:
            report.tests[name] = Status.PASSED if case.find("skipped") is None else Status.SKIPPED
            continue
        is_file = fault.get("message") == "collection failure"
        report.tests[name] = Status.UNCOLLECTED if is_file else Status.FAILED
        report.failures[name] = _message(fault, is_file)
    return report if roots else None


def missing_tests(base: CheckResult, now: CheckResult, may_rename: bool = False) -> str | None:
    """Why `now` does not show each test that ran at the base as passed, if it does not.

    With `may_rename`, the old tests are to be run as well, so one may give way to another.
    """
    if base.tests is None:
        return _fewer_told(base, now)
    if now.tests is None:
        return f"`{now.name}` left no report of its tests; it may have ended early"
    # A failure in a check that passed is no test of the project's: its tests may run pytest too.
    wanted = {Status.PASSED} if base.passed else {Status.PASSED, Status.FAILED, Status.UNCOLLECTED}
    owed = {name: status for name, status in base.tests.items() if status in wanted}
    missing = list(_missing(owed, now.tests))
    is_as_many = sum(status == Status.PASSED for status in now.tests.values()) >= len(owed)
    if may_rename and is_as_many:
        missing = [name for name in missing if name in now.tests]
    named = [f"{name} ({now.tests.get(name, 'gone')})" for name in missing]
    return f"each test that ran at the base must pass, but not so: {some(named)}" if named else None


def count_tests(check: CheckResult) -> int:
    """How many tests it ran, by its report or else by what it printed."""
    if check.tests is not None:
        return len(check.tests)
    return sum(int(number[:9]) for pattern in TALLIES for number in pattern.findall(check.output))


def _fewer_told(base: CheckResult, now: CheckResult) -> str | None:
    """With no report there are no names, but most runners end by saying how many tests they ran."""
    before, after = count_tests(base), count_tests(now)
    is_cut = "bytes left out" in now.output  # and the tallies in the middle with them
    if after < before and not (is_cut and after):
        return f"`{now.name}` ran {count(before, 'test')} at the base, and now tells of {after}"
    return None


def _missing(owed: Mapping[str, str], now: Mapping[str, str]) -> Iterator[str]:
    passed = {name for name, status in now.items() if status == Status.PASSED}
    had, has = (Counter(name.partition("[")[0] for name in names) for names in (owed, passed))
    for name in (name for name in owed if name not in passed):
        function = name.partition("[")[0]
        if owed[name] == Status.UNCOLLECTED:
            is_found = any(other.startswith((f"{name}.", f"{name}::")) for other in passed)
        else:  # a parameter's id may hold a time or a path, and so differ from run to run
            is_found = (
                owed[name] == Status.PASSED and name not in now and has[function] >= had[function]
            )
        if not is_found:
            yield name


def _message(fault: ElementTree.Element, is_file: bool) -> str:
    trace = (fault.text or "").strip().splitlines()
    if is_file:
        said = trace[-4:]
    elif message := fault.get("message", "").strip():
        where = [line for line in trace[-1:] if ".py:" in line]
        said = [message, *where] if len(message) > 12 or where else trace[:8] or [message]
    else:
        said = trace[:8]
    return excerpt("\n  ".join("\n".join(said).splitlines()), 600)


def has_failures(tests: Mapping[str, str]) -> bool:
    return not {Status.FAILED, Status.UNCOLLECTED}.isdisjoint(tests.values())
