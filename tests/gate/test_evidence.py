"""What a change states about itself, and what finding that out costs."""

import pytest

from tests.support.projects import CALC, FIX_CALC, PYTEST, UNITTEST

T = "tests/test_calc.py"
ONCE = {"run": PYTEST, "confirm": 1}
TEST_ADD = "tests.test_calc.TestCalc::test_add"


def adding(**tests):
    lines = "".join(f"\\ndef test_{name}(): {body}" for name, body in tests.items())
    return f"printf '{lines}\\n' >> {T}"


def test_a_change_states_what_it_fixed_and_which_new_tests_need_it(attempt, loopeng):
    tests = adding(sum="assert add(2, 2) == 4", zero="assert add(2, 0) == 2")
    run = attempt(f"{FIX_CALC}; {tests}", PYTEST, "proposed", confirm=None)
    assert run["evidence"] == {
        "fixed": [TEST_ADD],
        "flaky_checks": [],
        "improved": [],
        "new_tests": ["tests.test_calc::test_sum", "tests.test_calc::test_zero"],
        "new_tests_that_fail_at_base": ["tests.test_calc::test_sum"],
        "repeats": {"tests": 3},
        "faults": None,
        "caught": None,
        "survived": [],
    }
    shown = loopeng("show", run["id"]).out
    assert f"1 test went from failing to passing:\n        {TEST_ADD}\n" in shown
    assert "1 new test would fail:\n        tests.test_calc::test_sum\n" in shown


def test_a_new_test_that_cannot_be_imported_without_the_change_fails_at_the_base(attempt):
    test = "printf 'from calc import half\\ndef test_it(): pass' > tests/test_half.py"
    run = attempt(f"{FIX_CALC}; echo 'half = 1' >> calc.py; {test}", ONCE, "proposed")
    assert run["evidence"]["new_tests_that_fail_at_base"] == ["tests.test_half::test_it"]


def test_a_new_test_of_an_unsure_file_is_run_without_that_edit(attempt):
    test = "printf 'from mocks import half\\ndef test_it(): pass' > tests/test_half.py"
    files = {"mocks.py": "", "calc.py": CALC.replace("a - b", "a + b")}
    run = attempt(f"echo 'half = 1' > mocks.py; {test}", ONCE, "proposed", files=files)
    assert run["evidence"]["new_tests_that_fail_at_base"] == ["tests.test_half::test_it"]


def test_a_test_that_the_base_did_not_reach_is_neither_new_nor_fixed(attempt):
    run = attempt(f"{FIX_CALC}; {adding(new='pass')}", f"{PYTEST} -x", "proposed")
    assert run["evidence"]["fixed"] == [TEST_ADD]
    assert run["evidence"]["new_tests"] == ["tests.test_calc::test_new"]


@pytest.mark.parametrize(
    ("maker", "outcome", "runs"),
    [
        (FIX_CALC, "proposed", 1),
        (f"{FIX_CALC}; echo more > README.md; sed -i s/1/2/ pyproject.toml", "proposed", 1),
        (f"{FIX_CALC}; echo >> {T}", "proposed", 2),
        (f"{FIX_CALC}; {adding(new='pass')}", "proposed", 3),
        (f"sed -i 's/1), 3/1), 1/' {T}", "rejected", 1),
    ],
)
def test_the_suite_runs_no_more_often_than_the_change_needs(attempt, script, maker, outcome, runs):
    attempt(maker, ONCE | {"run": f"{script.command}; {PYTEST}"}, outcome)
    assert script.runs == 1 + runs


def test_a_weak_fix_is_rejected_and_the_next_maker_sees_the_faults_that_survived(attempt):
    function = "printf 'def is_adult(age):\\n    return age >= 18\\n' >> calc.py"
    test = "from calc import is_adult; assert is_adult(18) and not is_adult(17)"
    second = f"grep -q '`>=` to `>`' && {function} && {adding(adult=test)}"
    makers = [{"command": f"{FIX_CALC}; {function}"}, {"command": f"{FIX_CALC}; {second}"}]
    keys = {"attempts": 2, "evidence": {"faults": 8, "min_caught": 1}}
    run = attempt(makers, ONCE, "proposed", **keys)
    assert "`evidence.min_caught` is 1" in run["attempts"][0]["reason"]
    assert run["evidence"]["caught"] == run["evidence"]["faults"] >= 3


@pytest.mark.parametrize(
    ("test", "outcome"), [("add(2, 3)", "rejected"), ("assert add(2, 3) == 5", "proposed")]
)
def test_only_the_new_tests_can_catch_a_fault_for_a_change_of_tests_alone(attempt, test, outcome):
    files, evidence = {"calc.py": CALC.replace("a - b", "a + b")}, {"faults": 4, "min_caught": 0.5}
    attempt(adding(new=test), ONCE, outcome, files, evidence=evidence)


def test_a_fault_that_makes_the_tests_hang_is_caught(attempt, monkeypatch):
    monkeypatch.setattr("loopeng.gate.evidence.time_limits", lambda _: {"tests": 2})
    loop = "sed -i 's/    return a - b/    while False: pass\\n    return a + b/' calc.py"
    run = attempt(loop, {"run": UNITTEST, "confirm": 1}, "proposed", evidence={"faults": 8})
    assert not any("False" in fault for fault in run["evidence"]["survived"])
    assert run["evidence"]["caught"] >= 2
