"""Tests are compared by name, although some names vary."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopeng.domain.run import CheckResult
from loopeng.gate.comparison import added, missing_tests, newly_failing
from loopeng.gate.reports import Status

NAMES = st.lists(st.text("abc[]:", min_size=1, max_size=6), min_size=1, max_size=8, unique=True)


def result(passed=(), failed=(), skipped=(), **fields):
    statuses = {Status.PASSED: passed, Status.FAILED: failed, Status.SKIPPED: skipped}
    tests = {name: status for status, names in statuses.items() for name in names}
    return CheckResult("tests", not failed, "", int(bool(failed)), tests=tests, **fields)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("t[1798500000123456789]", "t[1798500004987654321]"),
        ("t[<Cart object at 0x7f3a2c1d9e50>]", "t[<Cart object at 0x7f01bb02c310>]"),
        ("t[0b9c1f7e-52aa-4c1e-9d0f-3e5a6b7c8d9e]", "t[f1e2d3c4-b5a6-4789-8abc-def012345678]"),
        ("parses 2026-01-02T03:04:05.678Z", "parses 2026-01-03T23:59:01.002Z"),
        ("t[0.8444218515250481]", "t[0.7579544029403025]"),
    ],
)
def test_a_failed_test_whose_name_holds_a_generated_value_can_be_fixed(before, after):
    base, fixed = result(failed=[before]), result([after])
    assert missing_tests(base, fixed) is None
    assert list(added(base, fixed)) == []
    assert newly_failing(base, result(failed=[after])) == []


def test_a_failed_case_may_be_replaced_only_if_its_name_was_seen_to_vary():
    now = result(["t[1]", "t[4]"])
    assert "t[3] (gone)" in missing_tests(result(["t[1]"], ["t[3]"]), now)
    assert missing_tests(result(["t[1]"], ["t[3]"], varying=["t[3]"]), now) is None


@given(NAMES, st.data())
def test_no_test_can_be_dropped_skipped_or_failed(names, data):
    failed = data.draw(st.sets(st.sampled_from(names)))
    base = result([name for name in names if name not in failed], failed, varying=names)
    assert missing_tests(base, result(names)) is None
    lost = data.draw(st.sampled_from(names))
    rest = [name for name in names if name != lost]
    for now in (result(rest), result([*rest, "new"], [lost]), result([*rest, "new"], (), [lost])):
        assert lost in missing_tests(base, now, may_rename=data.draw(st.booleans()))
