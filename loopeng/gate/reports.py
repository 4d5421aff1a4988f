"""The tests that a check ran, as `runners` reads them."""

from dataclasses import dataclass
from enum import StrEnum
from itertools import islice

from loopeng.domain.text import count

_NAMED_FAILURES = 10


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"
    UNCOLLECTED = "uncollected"  # a file, package or suite that could not be loaded


@dataclass(frozen=True)
class Report:
    tests: dict[str, str]
    failures: dict[str, str]  # with their messages

    @property
    def finding(self) -> str:
        """A summary of the failures, which the next maker gets in place of the whole output."""
        first = list(islice(self.failures.items(), _NAMED_FAILURES))
        if not any(message for _, message in first):
            return ""  # the output says more
        named = [f"- {name}: {message}".replace("\n", "\n  ") for name, message in first]
        if more := len(self.failures) - len(named):
            named.append(f"and {more} more")
        return "\n".join([f"{count(len(self.failures), 'test')} failed", *named])


def belongs_to(test: str, uncollected: str) -> bool:
    """Whether a test is in the file, package or suite that could not be loaded."""
    outer = name_parts(uncollected)
    return name_parts(test)[: len(outer)] == outer


def name_parts(name: str) -> list[str]:
    """Splits a name at both separators, since Python's runners use either for the same thing."""
    return name.replace("::", ".").split(".")
