"""`confirm`, and the record of flaky tests."""

from functools import partial

import pytest
from fastapi.testclient import TestClient

from loopeng.gate import repeats
from loopeng.service.context import Service
from loopeng.web.app import create_app
from tests.support import projects
from tests.support.projects import CALC, FIX_CALC, PYTEST

COMMENT = "echo '# a comment' >> calc.py"
FAILS = {"only_if": {"fails": "tests"}}
FIXED = {"calc.py": CALC.replace("a - b", "a + b")}
LUCK = "tests.test_luck::test_luck"


@pytest.fixture
def attempt(attempt):
    return partial(attempt, confirm=None)


def flaky(loopeng):
    found = loopeng.json("digest")[0]["flaky"]
    return [(one["check"], one["test"], one["failures"], one["runs"]) for one in found]


@pytest.mark.parametrize(("confirm", "times"), [({}, 3), ({"confirm": 1}, 1), ({"confirm": 5}, 5)])
def test_a_check_must_fail_and_then_pass_as_often_as_confirm_says(attempt, script, confirm, times):
    script.play("F" * times + "P")
    run = attempt(COMMENT, {"run": script.command, **confirm}, "proposed", **FAILS)
    assert script.runs == 2 * times
    assert run["evidence"]["repeats"] == {"tests": times}
    assert [check["runs"] for check in run["checks"]] == [times]


def test_a_check_that_passes_at_the_base_is_not_repeated(attempt, script):
    assert attempt(COMMENT, script.command, "proposed")["evidence"]["repeats"] == {}
    assert script.runs == 2


def test_a_check_that_gives_both_results_at_the_base_is_no_work(attempt, script, loopeng):
    script.play("FFP")
    run = attempt(COMMENT, script.command, "idle", **FAILS)
    assert "`tests` is flaky" in run["reason"]
    assert flaky(loopeng) == [("tests", "", 2, 3)]
    assert "the whole check failed 2 of 3 runs" in loopeng("digest").out

    script.play("F")  # bad luck, on a commit where it is known to have passed
    assert "`tests` is flaky" in loopeng.run(expect="idle")["reason"]


def test_a_pass_of_a_flaky_check_is_no_evidence(attempt, script):
    script.play("FP")
    run = attempt(COMMENT, script.command, "proposed")
    assert "`tests` is flaky at the base" in run["reason"]
    assert (run["evidence"]["repeats"], run["evidence"]["flaky_checks"]) == ({}, ["tests"])


def test_a_check_that_fails_once_on_the_candidate_rejects_it(attempt, script, loopeng):
    script.play("FFFPPFP")
    run = attempt(COMMENT, script.command, **FAILS)
    assert "flaky on this change: it had passed 2 times" in run["reason"]
    assert flaky(loopeng) == []  # only a base commit marks one


def test_a_check_that_was_flaky_on_another_commit_needs_more_failures(attempt, script):
    script.play("FP")
    attempt(COMMENT, script.command, "idle", **FAILS)
    script.play("FFFFFFFP")
    run = attempt(COMMENT, script.command, "proposed", {"later": ""}, **FAILS)
    assert run["evidence"]["repeats"] == {"tests": 7}


def test_each_repeat_starts_clean_but_with_what_earlier_checks_build(attempt, script):
    gate = {
        "lint": f"mkdir .lint_cache; touch .lint_cache/a; {script.command}",
        "build": "cp calc.py built.py",
        "tests": "mkdir once && grep 'a + b' built.py",
    }
    run = attempt(FIX_CALC, gate=gate, expect="proposed")
    assert run["evidence"]["repeats"] == {"tests": 3}
    assert script.runs == 2


def test_repeats_do_not_count_against_the_timeout(attempt):
    attempt(
        FIX_CALC, {"run": "sleep 0.6; grep 'a + b' calc.py", "confirm": 6}, "proposed", timeout="6s"
    )


def test_a_repeat_that_hangs_ends_the_run(attempt, script):
    script.play("FFFPF")
    hangs = f"({script.command}) || {{ grep -q comment calc.py && sleep 600; }}"
    attempt(COMMENT, hangs, "timed_out", timeout="3s")


@pytest.mark.parametrize(("confirm", "times"), [({}, 1), ({"confirm": 3}, 3)])
def test_repeats_stop_in_time_unless_confirm_is_written(attempt, monkeypatch, confirm, times):
    monkeypatch.setattr(repeats, "DEFAULT_SECONDS", 0)
    run = attempt(FIX_CALC, {"run": "grep 'a + b' calc.py", **confirm}, "proposed")
    assert run["evidence"]["repeats"] == {"tests": times}


@pytest.mark.parametrize(("on_candidate", "outcome"), [("FFP", "proposed"), ("FFFP", "rejected")])
def test_a_flaky_test_gets_two_reruns_and_a_pass_then_is_not_merged(
    attempt, script, loopeng, repo, fleet, on_candidate, outcome
):
    script.play("FPP" + on_candidate)
    files = projects.PYTHON | {"tests/test_luck.py": script.test}
    gate = {"tests": {"run": PYTEST}}
    repo.add_loop(maker=FIX_CALC, gate=gate, attempts=1, allow={"paths": "calc.py"}, files=files)
    run = loopeng.run(
        "fix", "--fleet", fleet({"vars": projects.VARS}), "--level", "L3", expect=outcome
    )
    if outcome == "proposed":
        assert LUCK in run["flags"][0]
        assert "it waits for a person" in run["reason"]
        assert run["evidence"]["fixed"] == ["tests.test_calc.TestCalc::test_add"]


def test_a_flaky_test_earns_no_rerun_for_another(attempt, script):
    script.play("FPPFP")
    attempt(COMMENT, files={"tests/test_luck.py": script.test})
    assert script.runs == 4


class TestFlakyItems:
    @pytest.fixture
    def fix_flaky(self, attempt, script):
        """The test fails every other time at the base, so its fix must pass 6 times."""

        def run(maker, expect, then="P"):
            script.play("FPF" + "PF" * 5 + then)
            files = FIXED | {"tests/test_luck.py": script.test}
            keys = {"items": {"flaky": "tests"}, "allow": {"gate_edits": "tests"}}
            return attempt(maker, PYTEST, expect, files, **keys)

        return run

    def test_a_fix_must_pass_too_often_for_luck(self, fix_flaky, loopeng):
        run = fix_flaky(COMMENT, "proposed")
        assert flaky(loopeng) == [("tests", LUCK, 7, 13)]
        assert run["item"] == LUCK
        assert (run["evidence"]["fixed"], run["evidence"]["repeats"]) == ([LUCK], {"tests": 6})
        assert run["flags"] == []

    def test_the_item_gets_no_rerun(self, fix_flaky):
        assert "had passed 5 times" in fix_flaky(COMMENT, "rejected", "PPPPPFP")["reason"]

    def test_a_fix_in_the_test_is_flagged(self, fix_flaky):
        run = fix_flaky("echo 'def test_luck(): assert 1' > tests/test_luck.py", "proposed")
        assert "it changed tests/test_luck.py" in run["flags"][0]

    def test_removing_the_test_is_no_fix(self, fix_flaky):
        assert f"{LUCK} is gone" in fix_flaky("rm tests/test_luck.py", "rejected")["reason"]


def test_a_check_that_has_stopped_failing_leaves_the_record(attempt, script, loopeng):
    script.play("FP")
    run = attempt(COMMENT, script.command, "idle", items={"flaky": "tests"})
    assert "was not flaky in 28 runs" in run["reason"]
    assert flaky(loopeng) == []


def test_the_loops_page_and_the_digest_show_a_flaky_test_as_text(postgres, attempt, script):
    script.play("FP")
    test = "import pytest\n" + script.test.replace(
        "def test_luck()", "@pytest.mark.parametrize('x', ['<b>'])\ndef test_luck(x)"
    )
    run = attempt(FIX_CALC, files={"tests/test_luck.py": test}, expect="proposed")
    client = TestClient(
        create_app(Service.open(), "token"), headers={"Authorization": "Bearer token"}
    )
    for page in ("/loops/shop/fix", "/digest"):
        assert f"{LUCK}[&lt;b&gt;]</code>" in client.get(page).text
        assert "1 of 3" in client.get(page).text
    assert "1 test went from failing to passing" in client.get(f"/runs/{run['id']}").text
