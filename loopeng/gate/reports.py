"""Reads the tests that a check ran from JUnit XML.

junitparser is not used: it skips the cases that Node's runner puts outside any suite.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from xml.etree import ElementTree

from loopeng.domain.text import count, excerpt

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
