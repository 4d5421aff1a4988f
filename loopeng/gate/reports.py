"""The tests that a check ran, as `runners` reads them."""

from dataclasses import dataclass
from enum import StrEnum
from itertools import accumulate, islice

from loopeng.domain.text import count

_NAMED_FAILURES = 10
_MAX_NESTING = 20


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


def outer_names(test: str) -> list[str]:
    """Returns the plain name of each package, file and suite that holds a test, and its own."""
    return list(accumulate(plain_name(test).split(".")[:_MAX_NESTING], "{}.{}".format))


def plain_name(name: str) -> str:
    """Returns a name with one kind of separator, since Python's runners use either."""
    return name.replace("::", ".")
