"""A maker is told what loopeng knows, and reads no noise."""

import re
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopeng.agents import edit_hints, output
from loopeng.domain.run import State
from loopeng.workspace.deadline import Deadline
from tests.support.models import DONE, bash
from tests.support.repos import FIX
from tests.support.waiting import eventually

NOISY = r"printf '\033[31mexpected right\033[0m\n10%%\r100%%\n'; grep -x right answer"


def test_the_first_prompt_has_the_failures_and_the_limits(run, model):
    maker, limits = {"model": "scripted", "turns": 7}, {"timeout": "10m", "budget": {"run": 2}}
    run(bash(FIX), DONE, maker=maker, gate={"tests": NOISY}, **limits)
    prompt = model.prompt(0)
    assert "`tests` failed with exit status 1: expected right\n100%" in prompt
    assert "attempt 1 of 3, and it has 7 turns" in prompt
    assert "The run has $2.00 and 10 min left" in prompt


def test_a_later_prompt_has_only_the_last_diff_and_less_money(run, model):
    wrong = [
        step for word in ("first", "second") for step in (bash(f"echo {word} > answer"), DONE, DONE)
    ]
    run(*wrong, bash(f"grep -x wrong answer && {FIX}"), DONE, budget={"run": "0.5"})
    assert ("+second" in model.prompt(6), "+first" in model.prompt(6)) == (True, False)
    assert "The run has $0.49" in model.prompt(6)


def test_the_work_of_an_attempt_that_ran_out_of_turns_is_shown_but_not_proposed(run, model):
    maker = {"model": "scripted", "turns": 1}
    run(bash(FIX), DONE, bash("true"), maker=maker, attempts=2, expect="rejected")
    assert ["+right" in model.prompt(number) for number in (1, 2)] == [True, True]


def test_the_last_diff_can_be_applied_and_a_lock_file_is_not_quoted(run, model):
    def resume(request):
        apply = re.search(r"`(git apply \S+)`", model.prompt())[1]
        return bash(f"{apply} && test -s uv.lock && sed -i s/half/right/ answer")

    run(bash("echo half > answer; seq 7000 9000 > uv.lock"), DONE, DONE, resume, DONE)
    for number in (2, 3):
        assert ("+half" in model.prompt(number), "+7000" in model.prompt(number)) == (True, False)


def test_it_is_told_what_each_check_asks_and_what_only_if_found(run, model):
    gate = {
        "length": {"run": "wc -c < answer", "improve": "lower"},
        "lint": {"run": "echo a.py:1: old; false", "no_worse": True},
        "types": {"run": "grep -q ok answer || { echo no-$((1 + 1)); false; }", "no_worse": True},
    }
    ended = run(bash("echo ok > answer"), DONE, gate=gate, only_if="echo found-$((6 * 7))")
    prompt = model.prompt(0)
    assert "must be lower than 6): wc" in prompt
    assert "lint (what fails already may stay" in prompt
    broken, found = prompt.partition("## What was broken")[2].split("## Why there is work")
    assert ("no-2" in broken, "old" in broken, "found-42" in found) == (True, False, True)
    assert ended["evidence"]["improved"] == ["`length` went from 6 to 3"]


def test_it_is_told_what_prepare_printed(run, model):
    run(bash(FIX), DONE, prepare="echo 2 > lock; echo Updated-$((6 * 7))")
    assert "Updated-42" in model.prompt(0)


def test_new_findings_come_with_their_lines_and_without_notes(run, model):
    lint = "echo a.py:1: old; sed -n 's/bad/b.py:7: new\\nb.py:7: note: why/p' answer; false"
    gate = {"lint": {"run": lint, "no_worse": True}}
    ended = run(bash("echo bad > answer"), DONE, gate=gate, attempts=1, expect="rejected")
    assert ended["reason"].endswith("1 new finding:\n- b.py: new (see b.py:7)")


def test_it_is_warned_before_its_turns_end(run, model):
    steps = [bash(f"echo {number}") for number in range(7)]
    run(*steps, bash(FIX), DONE, maker={"model": "scripted", "turns": 10})
    assert ["3 turns left" in model.prompt(number) for number in (6, 7)] == [False, True]


def test_long_output_is_counted_right_and_kept_whole(run, model):
    def search(request):
        file = re.search(r"All of it is in (.*)\]", request["messages"][-1]["content"])[1]
        return bash(f"wc -c < {file}; grep -c '^13000$' {file}")

    run(bash("seq 26449"), search, bash(FIX), DONE)
    size = sum(len(str(number)) + 1 for number in range(1, 26450))
    assert f"[… {size - 16_000} characters left out …]" in model.prompt(1)
    assert model.requests[2]["messages"][-1]["content"].split()[:2] == [str(size), "1"]


def test_a_stopping_worker_lets_a_call_finish_and_starts_none_that_may_be_cut_off(
    driver, loopeng, repo, model
):
    def slowly(_):
        eventually(lambda: not driver.worker.takes_work)
        grace.limit(5, TimeoutError())
        threading.Event().wait(2)
        return bash(FIX)

    model.answers, grace = [slowly, DONE], Deadline()
    repo.add_loop(maker={"model": "scripted"})
    loopeng.json("apply", model.fleet)
    [run] = loopeng.json("trigger", "shop/fix")
    threading.Thread(target=driver.worker.run_waiting).start()
    eventually(lambda: model.requests)
    driver.worker.stop(grace)
    run = loopeng.show(run)
    [call] = run["attempts"][0]["calls"]
    assert (run["state"], len(model.requests)) == (State.QUEUED, 1)
    assert call["cost_usd"] < call["reserved_usd"]


@pytest.mark.parametrize(
    ("printed", "read"),
    [
        ("\x1b[1;31mE\x1b[0m \x1b]8;;file:///a\x07a\x1b]8;;\x07\x1b(B\x1b[m", "E a"),
        ("1/3\r2/3\r3/3\r\ndone\r\n", "3/3\ndone\n"),
        ("tests/test_a.py ..s.    [ 50%]\n..F. [100%]\n", "..F. [100%]\n"),
        ("   ━━━━━━━━━━ 1.2/1.2 MB 3 MB/s\n100%|█████| 9/9\nok", "ok"),
        ("...\n━━━━━━\n-----\nx = a[50%]", "...\n━━━━━━\n-----\nx = a[50%]"),
    ],
)
def test_noise_is_removed(printed, read):
    assert output.readable(printed) == read


@given(st.text(st.characters(exclude_characters="\x1b\r%█━")))
def test_plain_text_is_left_alone(text):
    assert output.readable(text) == text


SOURCE = "def one():\n    return total + 1\n\ndef two():\n\treturn total + 1\n"


@pytest.mark.parametrize(
    ("old", "hint"),
    [
        ("def two():\n    return total + 1", "line 4:\n```\ndef two():\n\treturn total + 1\n```"),
        ("return totals + 1", "line 2:\n```\n    return total + 1\n```"),
    ],
)
def test_a_missed_edit_is_shown_the_nearest_lines(old, hint):
    assert edit_hints.nearest_match(SOURCE, old).endswith(hint)


def test_other_misses_of_an_edit():
    assert edit_hints.nearest_match(SOURCE, "nothing like it") == ""
    assert "lines 2, 5;" in edit_hints.where_found(SOURCE, "total + 1\n")


@given(st.text("ab \n", max_size=30), st.text("ab \n", min_size=1, max_size=10))
def test_the_nearest_match_is_in_the_file(text, old):
    assert (
        edit_hints.nearest_match(text, old).partition("```\n")[2].removesuffix("```")[:-1] in text
    )
