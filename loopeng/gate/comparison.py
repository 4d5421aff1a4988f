"""Compares the tests of two runs of a check, by name.

A name may hold a time, an address or a random value, and so differ from run to run. A test that is
gone is therefore paired with a new one, where that cannot hide a failure.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

import re2

from loopeng.domain.run import CheckResult
from loopeng.domain.text import count, some
from loopeng.gate.reports import Status, outer_names, plain_name

NO_REPORT = "left no report of its tests; they may be gone, or it may have ended early"
FAILING = (Status.FAILED, Status.UNCOLLECTED)
# A long number, or a long word with a digit in it, such as a hash or an address.
_GENERATED = re2.compile(r"\d{5,}|\d+(?:[-:.T]\d+){2,}|\b(?:0x)?[0-9a-f]{4,}(?:-?[0-9a-f]{3,})+\b")


def named(result: CheckResult, *statuses: Status) -> list[str]:
    """Returns the tests that have one of these statuses."""
    return [name for name, status in (result.tests or {}).items() if status in statuses]


def missing_tests(
    base: CheckResult, now: CheckResult, may_rename: bool = False, may_fail: bool = False
) -> str | None:
    """Returns an error message unless every test that ran in `base` passes in `now`.

    With `may_rename`, any new test may replace an old one, because the old tests are run as well.
    With `may_fail`, a test only has to run, because its failure is judged elsewhere.
    """
    if base.tests is None:
        fewer = (
            f"`{now.name}` ran {count(base.test_count, 'test')}, and now reports {now.test_count}"
        )
        return fewer if now.test_count < base.test_count else None
    if now.tests is None:
        return f"`{now.name}` {NO_REPORT}"
    # If the check passed, a failed test is from a nested run, and not the project's own.
    required = named(base, Status.PASSED, *(() if base.passed else FAILING))
    passed = set(named(now, Status.PASSED, *(FAILING if may_fail else ())))
    spare = [name for name in passed if name not in base.tests]
    shapes, varying = set(map(shape, spare)), set(base.varying)
    loaded = {outer for name in spare for outer in outer_names(name)}
    missing, gone = list[str](), list[str]()
    for name in (name for name in required if name not in passed):
        status = base.tests[name]
        if status == Status.UNCOLLECTED and plain_name(name) in loaded:
            continue
        may_differ = may_rename or status == Status.PASSED or name in varying
        is_replaced = name not in now.tests and (may_differ or shape(name) in shapes)
        (gone if is_replaced else missing).append(name)
    missing += gone if len(gone) > len(spare) else []
    listed = [f"{name} ({now.tests.get(name, 'gone')})" for name in missing]
    was_renamed = spare and any(base.tests[n] in FAILING and n not in now.tests for n in missing)
    hint = "; a test that failed must keep its name" if was_renamed else ""
    rule = "every test that ran at the base must pass"
    return f"{rule}, but not: {some(listed)}{hint}" if listed else None


def added(before: CheckResult, now: CheckResult) -> Iterator[str]:
    """Yields the tests that only `now` has, except old ones whose names have merely varied."""
    old, new = before.tests or {}, now.tests or {}
    gone = Counter(_function(name) for name in old if name not in new)
    for name in (name for name in new if name not in old):
        gone[function := _function(name)] -= 1
        if gone[function] < 0:
            yield name


def newly_failing(base: CheckResult, now: CheckResult) -> list[str]:
    """Returns the tests that fail now, and did not fail at the base."""
    new, failed = set(added(base, now)), set(named(base, *FAILING))
    functions = set(map(_function, failed))
    return [
        name
        for name in named(now, *FAILING)
        if name not in failed
        if name in new or name in (base.tests or {}) or _function(name) not in functions
    ]


def failing_among(tests: Iterable[str], result: CheckResult) -> list[str]:
    """Returns those of `tests`, from another run, that fail in `result` or cannot be loaded."""
    reported, unloaded = result.tests or {}, set(map(plain_name, named(result, Status.UNCOLLECTED)))
    failed = set(map(_function, named(result, Status.FAILED)))
    return [
        name
        for name in tests
        if reported.get(name) in FAILING
        or (name not in reported and _function(name) in failed)
        or (name not in reported and not unloaded.isdisjoint(outer_names(name)))
    ]


def shape(name: str) -> str:
    """Returns the name without the values that look generated."""
    return str(_GENERATED.sub("…", name))


def _function(name: str) -> str:
    """Returns what the cases of one parametrized test have in common."""
    return shape(name.partition("[")[0] if name.endswith("]") else name)
