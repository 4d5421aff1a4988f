"""Learns which tests a check ran, from pytest, unittest, Node, Jest, Vitest, Mocha, cargo or Go."""

from collections.abc import Collection

_RUNNERS = {
    *("pytest", "py.test", "unittest"),
    *("node --test", "jest", "vitest", "mocha"),
    *("cargo test", "go test"),
}


def is_runner(programs: Collection[str]) -> bool:
    """Whether one of a check's programs is a test runner that reports with no setting."""
    return not _RUNNERS.isdisjoint(programs)
