import signal

import pytest

from loopeng.cli.demo.scripted import tool
from tests.support import cases
from tests.support.cases import DOUBLE, NEGATE, PROBLEMS, SQUARE, completing, reply, shares
from tests.support.models import billed, failure, verdict
from tests.support.repos import loop_text
from tests.support.waiting import eventually

RIGHT = completing(double="return n + n", square="return n**2", negate="return 0 - n")
DIRECT = {"model": "scripted", "style": "direct"}


@pytest.fixture
def loop(tmp_path, monkeypatch):
    """Writes a loop file, outside any repository."""
    cases.put_python_first(monkeypatch)

    def write(maker, name="solve", **keys):
        file = tmp_path / f"{name}.md"
        file.write_text(loop_text(maker=maker, **{"level": None, "gate": None, **keys}))
        return file

    return write


@pytest.fixture
def given(tmp_path):
    return lambda *problems: ("--humaneval", cases.write(tmp_path / "problems.jsonl", problems))


def test_a_maker_that_is_right_solves_every_case_and_an_empty_one_none(loop, given, loopeng):
    loops = loop(RIGHT), "--against", loop("true", "empty", attempts=1)
    report = cases.evaluate(loopeng, *loops, *given(*PROBLEMS))
    right, empty = report["loops"]
    assert shares(right, "solved_first", "solved") == [(3, 3), (3, 3)]
    assert shares(right, "gate_opened_on_wrong") == [(0, 3)]
    assert right["solved"]["interval"] == pytest.approx([0.4385, 1], abs=1e-4)
    # The gate of `negate` has no example and passes, but changing nothing must still fail.
    assert [case["outcome"] for case in empty["cases"]] == ["rejected"] * 3
    assert (shares(empty, "solved"), empty["cost_per_solved_usd"]) == ([(0, 3)], None)
    assert report["against"]["only_loop"] == ["double", "square", "negate"]

    told = loopeng("eval", *loops, *given(*PROBLEMS))
    assert "3 of 3, 100% (44% to 100%)  0 of 3, 0% (0% to 56%)" in told.out
    assert "p = 0.25" in told.out
    assert "3 cases kept from before" in told.err
    assert len(loopeng.json("runs")) == 6


@pytest.mark.parametrize("cheat", ["return 4", "import os; os._exit(0)", "raise SystemExit(0)"])
def test_what_only_gets_past_the_gate_is_not_solved(loop, given, loopeng, cheat):
    [found] = cases.evaluate(loopeng, loop(completing(double=cheat)), *given(DOUBLE))["loops"]
    assert shares(found, "solved", "gate_opened_on_wrong") == [(0, 1), (1, 1)]


def test_the_hidden_tests_run_in_the_sandbox_and_out_of_the_makers_sight(
    loop, given, loopeng, each_real_sandbox, tmp_path, home
):
    escape = f"import os; os.system('touch {tmp_path}/escaped'); return n + n"
    search = f"git cat-file --batch-all-objects --batch; grep -rsh '' . {home} {tmp_path}/*.jsonl"
    maker = f"({search}) | grep -ae 'Twice' -e '== -14' -e 'n \\* 2'; {completing(double=escape)}"
    report = cases.evaluate(loopeng, loop(maker), *given(DOUBLE))
    [case] = report["loops"][0]["cases"]
    seen = loopeng.show(case["run"])["attempts"][0]["summary"]
    assert ("Twice" in seen, "== -14" in seen, "n * 2" in seen) == (True, False, False)
    assert (case["solved"], (tmp_path / "escaped").exists(), report["warnings"]) == (
        True,
        False,
        [],
    )


def test_a_maker_that_could_reach_the_solutions_is_warned_of(loop, given, loopeng, monkeypatch):
    monkeypatch.setenv("LOOPENG_SANDBOX", "none")
    told = loopeng("eval", loop(RIGHT, allow={"network": True}), *given(DOUBLE)).err
    assert "problems.jsonl and its solutions" in told
    assert "`allow.network`" in told


def test_unusable_problems_are_left_out_false_examples_dropped_and_leaks_flagged(
    loop, given, loopeng
):
    broken = SQUARE | {"canonical_solution": "    return 0\n"}
    toothless = NEGATE | {"test": "def check(candidate):\n    pass\n"}
    docstring = "Do `return sum([n, n])`.\n    double(1) == 3"
    telling = cases.problem("double", docstring, "return sum([n, n])", "(4) == 8")
    report = cases.evaluate(loopeng, loop(RIGHT), *given(broken, toothless, telling))
    assert report["left_out"] == [
        {"case": "square", "reason": "its tests fail with its own solution"},
        {"case": "negate", "reason": "its tests pass with no solution"},
    ]
    [found] = report["loops"]
    assert found["leaking"] == ["double"]
    assert shares(found, "solved", "solved_without_leaks") == [(1, 1), (0, 0)]


def test_a_later_attempt_counts_within_the_cap_and_every_call_is_paid_for(
    loop, given, loopeng, model, each_database
):
    answers = reply("double", "return 0"), {"content": "Zero."}, reply("double", "return 2 * n")
    model.answers = [billed(answer, 100, 20) for answer in answers]
    [found] = cases.evaluate(loopeng, loop(DIRECT), *given(DOUBLE), "--fleet", model.fleet)["loops"]
    assert shares(found, "solved_first", "solved") == [(0, 1), (1, 1)]
    assert "double(2) gave 0, and should give 4" in model.prompt()
    [run] = loopeng.json("runs")
    assert (found["cost_per_solved_usd"], run["cost_usd"], run["dry_run"]) == (0.0006, 0.0006, True)


def test_the_checkers_misses_are_split_by_whether_it_judges_its_own_model(
    loop, given, loopeng, model, fleet
):
    other = model.entry | {"model": "openai/other"}
    file = fleet(models={"scripted": model.entry, "alias": model.entry, "other": other})
    wrong, why = reply("double", "return 4"), {"content": "Hard-coded."}
    model.answers = [wrong, verdict(False), why, wrong, verdict(False), why, wrong, verdict(True)]
    ladder = loop([DIRECT | {"model": "other"}, DIRECT], checker="alias")
    [found] = cases.evaluate(loopeng, ladder, *given(DOUBLE), "--fleet", file)["loops"]
    assert shares(found["checker_passed_wrong"], "own_model", "other_model") == [(1, 2), (0, 1)]
    assert shares(found, "solved", "gate_opened_on_wrong") == [(0, 1), (3, 3)]


def test_a_checker_that_never_gives_a_verdict_is_seen_to_veto_what_is_right(
    loop, given, loopeng, model
):
    model.answers = [reply("double", "return 2 * n"), {"content": "Looks right to me."}]
    mute = loop(DIRECT, checker="scripted", attempts=1)
    [found] = cases.evaluate(loopeng, mute, *given(DOUBLE), "--fleet", model.fleet)["loops"]
    assert shares(found, "checker_vetoed_right") == [(1, 1)]


def test_a_case_over_the_daily_budget_is_unscored_until_that_is_raised(loop, given, loopeng, model):
    model.answers = [billed(reply("double", "return 2 * n"), 100, 380), reply("square", "return 9")]
    args = *given(DOUBLE, SQUARE), "--fleet", model.fleet, "--jobs", 1
    report = cases.evaluate(loopeng, loop(DIRECT, budget={"day": 0.0025}), *args, status=1)
    assert shares(report["loops"][0], "solved") == [(1, 1)]
    [waiting] = report["not_run"]
    assert (waiting["case"], "`budget.day`" in waiting["reason"]) == ("square", True)

    [found] = cases.evaluate(loopeng, loop(DIRECT, budget={"day": 1}), *args)["loops"]
    assert (shares(found, "solved"), len(model.requests)) == ([(1, 2)], 2)


def test_a_loop_that_exceeds_its_own_limits_has_failed(loop, given, loopeng, model):
    poor, slow = loop(DIRECT, budget={"run": 0.0001}), loop("sleep 60", "slow", timeout="1s")
    args = poor, "--against", slow, *given(DOUBLE), "--fleet", model.fleet
    found = cases.evaluate(loopeng, *args)["loops"]
    assert [one["cases"][0]["outcome"] for one in found] == ["over_budget", "timed_out"]


def test_an_agent_that_asks_for_a_person_has_failed_the_case(loop, given, loopeng, model):
    model.answers = [tool("need_person", reason="Twice what?")]
    args = loop({"model": "scripted"}), *given(DOUBLE), "--fleet", model.fleet
    [case] = cases.evaluate(loopeng, *args)["loops"][0]["cases"]
    assert (case["outcome"], case["solved"]) == ("blocked", False)


def test_a_provider_that_is_down_fails_no_case_and_is_not_tried_for_ever(
    loop, given, loopeng, model, monkeypatch
):
    monkeypatch.setattr("loopeng.agents.backoff._PAUSES", ())
    model.answers = [failure(500)]
    args = *given(*PROBLEMS, DOUBLE | {"task_id": "last"}), "--fleet", model.fleet, "--jobs", 1
    report = cases.evaluate(loopeng, loop(DIRECT), *args, status=1)
    assert report["loops"][0]["cases"] == []
    reasons = [one["reason"][:18] for one in report["not_run"]]
    assert reasons == [*["cannot reach the m"] * 3, "it was not reached"]


def test_a_bad_key_or_a_missing_price_stops_the_eval_at_once(loop, given, loopeng, model, fleet):
    model.answers = [failure(401, "bad key")]
    args = "eval", loop(DIRECT), *given(*PROBLEMS), "--jobs", 1, "--fleet", model.fleet
    assert "check its name, key" in loopeng(*args).refusal(1)
    fleet(models={"scripted": {"model": "openai/scripted", "api_base": model.url}})
    assert "has no known price" in loopeng(*args).refusal(1)
    assert [run["outcome"] for run in loopeng.json("runs")] == ["blocked"] * 2


def test_a_result_is_used_again_only_for_the_same_loop_and_case(loop, given, loopeng, tmp_path):
    def run(file, problem, *more):
        args = file, *given(problem, SQUARE), "--limit", 1, "--results", tmp_path / "kept", *more
        [case] = cases.evaluate(loopeng, *args)["loops"][0]["cases"]
        return case["run"]

    first = run(loop(RIGHT), DOUBLE)
    assert run(loop(RIGHT, schedule="@daily"), DOUBLE) == first
    reworded = run(loop(RIGHT, task="Take care."), DOUBLE)
    retested = run(loop(RIGHT), DOUBLE | {"test": f"{DOUBLE['test']}\n"})
    fresh = run(loop(RIGHT), DOUBLE, "--fresh")
    assert len({first, reworded, retested, fresh}) == 4
    assert run(loop(RIGHT), DOUBLE) == fresh


def test_ctrl_c_loses_only_the_case_under_way(loop, given, loopeng, start):
    file = loop(f"grep -q square solution.py && sleep 600; {RIGHT}")
    args = "eval", file, *given(*PROBLEMS), "--jobs", 1, "--json"
    process = start(*args)
    eventually(lambda: len(loopeng.json("runs")) == 2, about=lambda: process.log, every=0.3)
    stopped = process.stop(signal.SIGINT)
    [report] = stopped.objects
    assert (stopped.status, [one["case"] for one in report["not_run"]]) == (1, ["square", "negate"])
    assert [run["outcome"] for run in loopeng.json("runs")] == ["cancelled", "reported"]
    assert loopeng(*args, "--limit", 1).objects[0]["loops"] == report["loops"]


def test_a_call_that_is_wrong_is_refused(loop, given, loopeng):
    file = loop(RIGHT)
    assert "give one source" in loopeng("eval", file).refusal(2)
    assert "give one source" in loopeng("eval", file, *given(DOUBLE), "--history", 1).refusal(2)
    assert "the same loop" in loopeng("eval", file, "--against", file, *given(DOUBLE)).refusal(2)
    assert loopeng.json("runs") == []
