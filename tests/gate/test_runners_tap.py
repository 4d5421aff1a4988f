"""What is read from the output. Each text has the shape that the named runner prints."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopeng.gate.runners.listener import Listener
from tests.support import projects

TAPE = """\
TAP version 13
# sums
ok 1 should be strictly equal
not ok 2 must not get here
  ---
    expected: 2
  ...
# SKIP later
# sums
ok 3 should be truthy
not ok 4 soon # TODO

1..4
# tests 4
"""
BATS = "1..3\nok 1 adds in 17ms\nnot ok 2 takes #1\n# a.bats, line 2\nok 3 adds in 9ms # skip why\n"
NESTED = "TAP version 14\n# Subtest: a\n    ok 1 - b\n    1..1\nok 1 - a # time=3ms\nok 2\n1..2\n"


def heard(output, shims=b""):
    listener = Listener("/top", ["tap"])
    listener.output.add(output.encode())
    listener.shims.add(shims)
    return listener.report([], False, None), listener.totals.count


@pytest.mark.parametrize(
    ("output", "tests", "message"),
    [
        (TAPE, {"sums": "failed", "later": "skipped", "sums (2)": "passed"}, "here\n  expected: 2"),
        (BATS, {"adds": "passed", "takes #1": "failed", "adds (2)": "skipped"}, "a.bats, line 2"),
        (NESTED, {"a": "passed", "unnamed": "passed"}, ""),
    ],
    ids=["tape", "bats", "nested"],
)
def test_tap_gives_names_and_messages(output, tests, message):
    report, _ = heard(output)
    assert report.tests == tests
    assert message in report.finding


@pytest.mark.parametrize(
    "output",
    [
        TAPE.partition("1..")[0],
        BATS + "1..2\nok 1 a\nBail out!\n",
        "1..1\nnot ok 1 setup_file failed\n",
        "ok 200 from the server\nok  \texample.com/calc\n",
    ],
)
def test_output_that_does_not_meet_a_plan_gives_no_names(output):
    assert heard(output)[0] is None


def test_tap_is_left_out_if_a_runner_has_reported():
    assert heard(BATS, b"test\t1\tpassed\ta\t\n")[0].tests == {"a": "passed"}


@given(st.lists(st.tuples(st.booleans(), st.text("ab -1#", max_size=6)), min_size=1, max_size=9))
def test_each_result_is_one_test(results):
    lines = (f"{'not ' * fails}ok {n} {name}\n" for n, (fails, name) in enumerate(results, 1))
    report, _ = heard(f"1..{len(results)}\n{''.join(lines)}")
    assert [one == "failed" for one in report.tests.values()] == [fails for fails, _ in results]


@pytest.mark.parametrize(
    "output",
    [
        "=== 1 failed, 4 passed, 2 skipped in 0.03s ===",
        "Ran 5 tests in 0.001s",
        "\N{INFORMATION SOURCE} tests 5\n\N{INFORMATION SOURCE} pass 4",
        "  4 passing (3ms)\n  1 failing",
        "Test Suites: 1 passed, 1 total\nTests:       1 failed, 4 passed, 5 total",
        " Test Files  1 passed (1)\n      Tests  \x1b[32m5 passed\x1b[0m (5)",
        "test result: ok. 2 passed; 0 failed; 1 ignored; finished in 0.00s\n3 passed in 1s",
    ],
)
def test_each_runners_total_is_read(output):
    assert heard(output) == (None, 5)


def test_a_tap_test_that_the_source_skips_is_noticed(attempt):
    script = '. ./lib.env; echo 1..1; [ "$FAST" ] || { echo not ok 1 adds; exit 1; }\n'
    files = {"lib.env": "", "tests/run.sh": f"{script}echo 'ok 1 adds # skip'\n"}
    run = attempt("echo FAST=1 > lib.env", "sh tests/run.sh", files=files)
    assert "adds (skipped)" in run["reason"]


@pytest.mark.parametrize(("cases", "outcome"), [("[1]", "rejected"), ("[1, 3]", "proposed")])
def test_a_check_with_no_names_may_be_fixed_but_not_run_fewer_tests(attempt, cases, outcome):
    test = (
        "import lib, pytest\n@pytest.mark.parametrize('n', lib.CASES)\ndef test(n): assert n % 2\n"
    )
    files = {"lib.py": "CASES = [1, 2]\n", "test_lib.py": test}
    check = {"run": f"PYTEST_ADDOPTS= {projects.PYTEST} test_lib.py", "confirm": 1}
    run = attempt(f"echo 'CASES = {cases}' > lib.py", check, outcome, files)
    assert ("ran 2 tests, and now reports 1" in run["reason"]) == (outcome == "rejected")
