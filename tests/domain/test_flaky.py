from hypothesis import given
from hypothesis import strategies as st

from loopeng.domain.flaky import WHOLE_CHECK, Flaky, updated

KNOWN = (Flaky("tests", "a", "old", runs=4, failures=1),)


def runs(**tests):
    answers = zip(*tests.values(), strict=True)
    each = [{name: one == "P" for name, one in zip(tests, run, strict=True)} for run in answers]
    return [run | {WHOLE_CHECK: all(run.values())} for run in each]


def test_only_a_test_with_both_results_is_recorded():
    found = updated((), "tests", "c", runs(a="FPP", b="FFF", c="PPP"))
    assert found == (Flaky("tests", "a", "c", runs=3, failures=1, passes_since=2),)


def test_many_tests_that_fail_together_mark_the_check():
    [found] = updated((), "tests", "c", runs(**{f"t{n}": "FP" for n in range(21)}))
    assert found.test == WHOLE_CHECK


def test_a_test_that_only_fails_on_a_new_commit_keeps_its_rate():
    assert updated(KNOWN, "tests", "new", runs(a="FFF")) == KNOWN


def test_a_test_is_forgotten_when_it_is_removed_or_keeps_passing():
    assert updated(KNOWN, "tests", "new", runs(b="P")) == ()
    assert updated(KNOWN, "tests", "new", runs(b="F")) == KNOWN  # it may not have been reached
    assert updated(KNOWN, "other", "new", runs(b="P")) == KNOWN
    assert updated(KNOWN, "tests", "new", runs(a="P" * 29))
    assert updated(KNOWN, "tests", "new", runs(a="P" * 30)) == ()


@given(st.integers(1, 200), st.integers(1, 200))
def test_the_passes_needed_are_the_fewest_that_leave_luck_under_one_percent(failures, passes):
    needed = Flaky("tests", "a", "c", failures + passes, failures).passes_needed
    chance = passes / (failures + passes)
    assert chance**needed < 0.01 + 1e-12
    assert chance ** (needed - 1) >= 0.01 - 1e-12
