import pytest

from loopeng.cli.demo.scripted import tool
from tests.support.models import DONE, failure, verdict
from tests.support.repos import FIX


@pytest.fixture
def run(loopeng, repo, model):
    def run(*answers, expect, votes=1, **keys):
        model.answers = answers
        checker = {"model": "scripted", "criteria": "It fixes the cause.", "votes": votes}
        repo.add_loop(**{"checker": checker, "attempts": 1, **keys})
        return loopeng.run("fix", "--fleet", model.fleet, expect=expect)

    return run


def test_it_sees_the_task_criteria_and_result_and_nothing_of_the_maker(run, model):
    finished = run(verdict(True), expect="proposed", maker=f"{FIX}; echo trust me # by-name")
    for seen in ("Make the answer right.", "It fixes the cause.", "+right"):
        assert seen in model.prompt()
    for unseen in ("trust me", "by-name"):
        assert unseen not in str(model.requests)
    [call] = finished["attempts"][0]["calls"]
    assert (call["role"], call["cost_usd"]) == ("checker", finished["cost_usd"])


def test_it_runs_only_after_the_gate_passes_and_its_reasons_are_passed_on(run, model):
    maker = f"cat; touch x; test $LOOPENG_ATTEMPT = 1 || {FIX}"
    finished = run(
        verdict(False, "only the symptom"),
        verdict(True),
        expect="proposed",
        maker=maker,
        attempts=3,
    )
    assert len(model.requests) == 2
    assert "only the symptom" in finished["attempts"][2]["summary"]


@pytest.mark.parametrize(
    "answer",
    [
        DONE,
        verdict("true"),
        tool("verdict"),
        {"tool_calls": verdict(True)["tool_calls"] + verdict(False)["tool_calls"]},
    ],
    ids=["none", "not a boolean", "empty", "two"],
)
def test_a_verdict_that_cannot_be_read_is_a_no(run, answer):
    assert "no verdict" in run(answer, expect="rejected")["reason"]


@pytest.mark.parametrize(("third", "outcome"), [(True, "proposed"), (False, "rejected")])
def test_the_majority_of_independent_votes_stands(run, model, third, outcome):
    run(verdict(True, "first opinion"), verdict(False), verdict(third), expect=outcome, votes=3)
    assert "first opinion" not in str(model.requests)


def test_a_result_is_shown_whole_or_refused(run, model):
    too_long = failure(400, "This model's maximum context length is 4096 tokens")
    assert (
        "too large"
        in run(too_long, expect="rejected", maker=f"{FIX}; (printf '\\0'; seq 30000) > big")[
            "reason"
        ]
    )
    assert "\n+15000\n" in model.prompt()
    assert (
        "too large"
        in run(verdict(True), expect="rejected", maker=f"{FIX}; seq 300000 > big")["reason"]
    )
    assert len(model.requests) == 1


def test_nothing_is_delivered_if_it_cannot_be_paid_or_reached(run, repo):
    run(verdict(True), expect="over_budget", budget={"run": 0.0001})
    run(failure(401), expect="blocked")
    assert run(expect="blocked", checker="openai/never-heard-of")["attempts"] == []
    assert repo.branches() == ["main"]


def test_at_l1_the_report_is_the_result(run, model):
    run(verdict(True), expect="reported", level="L1", gate=None, maker="echo three dead links")
    assert "three dead links" in model.prompt()
