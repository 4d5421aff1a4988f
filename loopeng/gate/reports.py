"""Reads the tests that a check ran from JUnit XML, and compares them with the base's.

junitparser is not used: it skips the cases that Node's runner puts outside any suite.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from xml.etree import ElementTree

from loopeng.domain.run import CheckResult
from loopeng.domain.text import count, excerpt, some
from loopeng.gate.layout import TEST_COUNTS

NO_REPORT = "left no report of its tests; it may have ended early"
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
        """A summary of the failures, which the next maker gets in place of the whole output."""
        named = [f"- {name}: {message}" for name, message in self.failures.items()]
        if len(named) > _NAMED_FAILURES:
            named[_NAMED_FAILURES:] = [f"and {len(named) - _NAMED_FAILURES} more"]
        return "\n".join([f"{count(len(self.failures), 'test')} failed", *named]) if named else ""


def belongs_to(test: str, uncollected: str) -> bool:
    """Whether a test is in the file, package or suite that could not be loaded."""
    # Python's runners join the parts of a name with either separator.
    inner, outer = (f"{name.replace('::', '.')}." for name in (test, uncollected))
    return inner.startswith(outer)


def read(documents: Iterable[bytes]) -> Report | None:
    """Returns None if there is no report, or a part of it is invalid."""
    try:
        roots = [ElementTree.fromstring(document) for document in documents]
    except (ElementTree.ParseError, ValueError, LookupError):
        return None
    report, seen = Report({}, {}), Counter[str]()
    for case in (case for root in roots for case in root.iter("testcase")):
        name = "::".join(filter(None, (case.get("classname"), case.get("name"))))
        seen[name] += 1
        name += f" ({seen[name]})" if seen[name] > 1 else ""
        failure = next((child for child in case if child.tag in ("failure", "error")), None)
        if failure is None:
            report.tests[name] = Status.PASSED if case.find("skipped") is None else Status.SKIPPED
            continue
        is_file = failure.get("message") == "collection failure"
        report.tests[name] = Status.UNCOLLECTED if is_file else Status.FAILED
        report.failures[name] = _message(failure, is_file)
    return report if roots else None


def missing_tests(base: CheckResult, now: CheckResult, may_rename: bool = False) -> str | None:
    """Returns an error message unless every test that ran at the base passes in `now`.

    With `may_rename`, a new test may replace an old one, because the old tests are run as well.
    """
    if base.tests is None:
        return _fewer_tests(base, now)
    if now.tests is None:
        return f"`{now.name}` {NO_REPORT}"
    # If the check passed, a failed test is from a nested pytest run, and not the project's own.
    wanted = {Status.PASSED} if base.passed else {Status.PASSED, Status.FAILED, Status.UNCOLLECTED}
    required = {name: status for name, status in base.tests.items() if status in wanted}
    missing = list(_missing(required, now.tests))
    is_as_many = sum(status == Status.PASSED for status in now.tests.values()) >= len(required)
    if may_rename and is_as_many:
        missing = [name for name in missing if name in now.tests]
    named = [f"{name} ({now.tests.get(name, 'gone')})" for name in missing]
    return f"every test that ran at the base must pass, but not: {some(named)}" if named else None


def count_tests(check: CheckResult) -> int:
    """The number of tests that a check ran, from its report or else from its output."""
    if check.tests is not None:
        return len(check.tests)
    return sum(int(found[:9]) for one in TEST_COUNTS for found in one.findall(check.output))


def _fewer_tests(base: CheckResult, now: CheckResult) -> str | None:
    """Compares the counts that most test runners print, for checks that have no report."""
    before, after = count_tests(base), count_tests(now)
    if after < before and not (now.is_cut and after):  # some counts may have been cut out
        return f"`{now.name}` ran {count(before, 'test')} at the base, and now reports {after}"
    return None


def _missing(required: Mapping[str, str], now: Mapping[str, str]) -> Iterator[str]:
    passed = {name for name, status in now.items() if status == Status.PASSED}
    had, has = (Counter(name.partition("[")[0] for name in names) for names in (required, passed))
    for name, status in (test for test in required.items() if test[0] not in passed):
        function = name.partition("[")[0]
        if status == Status.UNCOLLECTED:
            is_found = any(other.startswith((f"{name}.", f"{name}::")) for other in passed)
        else:  # a parameter's id may hold a time or a path, and so differ from run to run
            is_renamed = name not in now and has[function] >= had[function]
            is_found = status == Status.PASSED and is_renamed
        if not is_found:
            yield name


def _message(failure: ElementTree.Element, is_file: bool) -> str:
    trace = (failure.text or "").strip().splitlines()
    if is_file:
        lines = trace[-4:]
    elif message := failure.get("message", "").strip():
        where = [line for line in trace[-1:] if ".py:" in line]
        lines = [message, *where] if len(message) > 12 or where else trace[:8] or [message]
    else:
        lines = trace[:8]
    return excerpt("\n  ".join("\n".join(lines).splitlines()), 600)


def has_failures(tests: Mapping[str, str]) -> bool:
    return not {Status.FAILED, Status.UNCOLLECTED}.isdisjoint(tests.values())
