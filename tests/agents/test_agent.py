"""The built-in agent, through the real LiteLLM."""

import json
import time
from email.utils import formatdate

import pytest

from loopeng.cli.demo.scripted import tool
from tests.support.models import DONE, bash, failure, raw_call
from tests.support.repos import FIX


def test_the_agent_reads_edits_and_sums_up(run, model, repo, each_format):
    finished = run(bash("cat answer"), tool("edit", path="answer", old="wrong", new="right"), DONE)
    assert r"wrong\n\n[exit 0]" in json.dumps(model.requests[1]["messages"][-1])
    assert (finished["report"], repo.read("loopeng/fix", "answer")) == ("Done.", "right")
    roles = [message["role"] for message in finished["attempts"][0]["transcript"]]
    assert roles == ["system", "user", "assistant", "tool", "assistant", "tool", "assistant"]


def test_the_next_attempt_gets_the_reflection_but_not_the_conversation(run, model):
    reflection = {"content": "Write the word in full."}
    finished = run(bash("echo r > answer # private"), DONE, reflection, bash(FIX), DONE)
    assert "+r" in model.prompt(2)
    assert "`tests` failed" in model.prompt(3)
    assert "Write the word in full." in model.prompt(3)
    assert "private" not in str(model.requests[3])
    assert [call["role"] for call in finished["attempts"][0]["calls"]][-1] == "reflection"


def test_no_model_is_called_if_an_earlier_command_maker_succeeds(run, model):
    run(maker=[{"command": FIX}, {"model": "scripted"}])
    assert model.requests == []


def test_a_wrong_call_is_answered_and_the_agent_goes_on(run, model):
    wrong = {
        "occurs 0 times": tool("edit", path="answer", old="absent", new="x"),
        "outside the repository": tool("edit", path="../escape", old="", new="x"),
        "there is no file": tool("edit", path="absent", old="a", new="x"),
        "null byte": tool("edit", path="nul\0", old="", new="x"),
        "takes a JSON object": tool("edit", path="answer"),
        "there is no tool": tool("browse the web", url="x"),
        "Error": bash("echo \0"),
        "not a whole JSON object": raw_call("bash", "[1]", key=None),
        "could not be parsed": {"content": '<tool_call>{"name": "bash", "argu'},
    }
    run(*wrong.values(), bash(FIX), DONE)
    for answer, request in zip(wrong, model.requests[1:], strict=False):
        assert answer in request["messages"][-1]["content"]


def test_the_edit_tool_follows_no_link_out_of_the_worktree(run, tmp_path):
    (tmp_path / "theirs").write_text("theirs")
    edit = tool("edit", path="link", old="theirs", new="mine")
    run(bash(f"ln -s {tmp_path}/theirs link"), edit, bash(f"rm link; {FIX}"), DONE)
    assert (tmp_path / "theirs").read_text() == "theirs"


def test_an_edit_keeps_a_files_line_ends_and_its_mark(run, repo):
    edit = tool("edit", path="notes", old="one\ntwo", new="one\nand\ntwo")
    run(edit, bash(FIX), DONE, files={"notes": b"\xef\xbb\xbfone\r\ntwo\r\n\xff"})
    assert repo.read("loopeng/fix", "notes") == "\ufeffone\r\nand\r\ntwo\r\n\udcff"


def test_truncated_arguments_are_never_sent_back(run, model):
    def strict(answer):
        def reply(request):
            calls = [c for message in request["messages"] for c in message.get("tool_calls", ())]
            is_whole = all(call["function"]["arguments"].endswith("}") for call in calls)
            return answer if is_whole else failure(400, "invalid JSON in a tool call")

        return reply

    run(raw_call("bash", '{"command": "echo ri'), strict(bash(FIX)), strict(DONE), attempts=1)


def test_a_reply_that_was_cut_off_neither_runs_nor_ends_the_attempt(run, model, repo, each_format):
    cut = {"finish_reason": "length"}
    run(bash("touch half") | cut, {"content": "I will"} | cut, bash(FIX), DONE, attempts=1)
    assert repo.changed("loopeng/fix") == ["answer"]
    assert model.prompt(2).count("cut off") == 2


@pytest.mark.parametrize("cycle", [["date +%T.%N; false"], ["ls absent", "cat absent"]])
def test_an_agent_that_repeats_itself_is_warned_and_then_stopped(run, model, cycle):
    def again(_):
        return bash(cycle[len(model.requests) % len(cycle)])

    finished = run(again, expect="rejected", attempts=1)
    assert "kept repeating itself" in finished["reason"]
    assert "You are repeating yourself" in model.prompt(-2)
    assert len(model.requests) == len(cycle) + 4 + 1  # the last is the reflection


def test_running_the_tests_after_each_new_edit_is_no_repetition(run):
    steps = [one for n in range(5) for one in (bash(f"echo {n} > answer"), bash("false"))]
    run(*steps, bash(FIX), DONE, attempts=1)


def test_trying_one_number_after_another_is_no_repetition(run):
    run(*(bash(f"echo 0.{n} > answer") for n in range(6)), bash(FIX), DONE, attempts=1)


def test_a_wait_that_would_outlast_the_run_is_not_begun(run):
    finished = run(failure(429, **{"Retry-After": "600"}), timeout="5m", expect="error")
    assert "cannot reach the model" in finished["reason"]


def test_a_limit_in_a_later_attempt_does_not_lose_the_reflection(run, loopeng):
    note = bash('echo "- 2027-01-04 02:03Z refunds are flaky" >> "$LOOPENG_MEMORY/STATE.md"')
    run(note, DONE, {"content": "Read first."}, tool("need_person", reason="?"), expect="blocked")
    remembered = loopeng("memory", "shop/fix").out
    assert "Lesson: Read first." in remembered
    assert "* 2027-01-04 02:03Z refunds are flaky" in remembered


def test_the_turns_are_capped(run, model):
    steps = [bash(f"echo {n}") for n in range(9)]
    finished = run(*steps, expect="rejected", attempts=1, maker={"model": "scripted", "turns": 2})
    assert "not done after 2 turns" in finished["reason"]


def test_an_agent_can_say_that_it_needs_a_person(run, model):
    finished = run(tool("need_person", reason="Which currency?"), expect="blocked")
    assert finished["reason"] == "the agent needs a person: Which currency?"
    assert len(model.requests) == 1


@pytest.mark.parametrize("is_known", [True, False])
def test_old_output_is_shortened_so_that_the_context_holds(
    run, model, fleet, each_format, is_known
):
    known = {"context": 6000, "max_tokens": 500} if is_known else {}
    fleet(models={"scripted": model.entry | known})
    steps, refused = [*(bash(f"seq {n}000 {n}900") for n in range(1, 9)), bash(FIX), DONE], []

    def within_its_context(request):
        if len(json.dumps(request)) // 4 <= 5500:
            return steps.pop(0)
        refused.append(request)
        too_long = {"openai": "maximum context length is", "anthropic": "prompt is too long:"}
        return failure(400, f"This model's {too_long[each_format]} 6000 tokens")

    run(within_its_context, attempts=1)
    assert bool(refused) != is_known
    assert "Make the answer right." in model.prompt()
    assert ("1500" in model.prompt(), "8500" in model.prompt(-2)) == (False, True)


def test_a_task_that_cannot_fit_ends_the_attempt(run):
    too_long = failure(400, "This model's maximum context length is 10 tokens")
    assert "does not fit" in run(too_long, expect="rejected", attempts=1)["reason"]


def test_claude_is_asked_to_cache_and_is_billed_for_it(run, claude):
    def used(answer, **tokens):
        return answer | {"usage": {"input_tokens": 10, "output_tokens": 100, **tokens}}

    finished = run(
        used(bash(FIX), cache_creation_input_tokens=1000), used(DONE, cache_read_input_tokens=1000)
    )
    for request in claude.requests:
        assert json.dumps(request).count("cache_control") == 2
        assert "cache_control" in request["system"][-1]
        assert "cache_control" in request["messages"][-1]["content"][-1]
    assert [call["cost_usd"] for call in finished["attempts"][0]["calls"]] == [0.00176, 0.00061]


def test_retry_after_is_honoured_however_often_and_spends_nothing(run, model, each_format):
    times = []

    def busy(_):
        times.append(time.time())
        asked = {1: "1", 2: formatdate(time.time() + 2, usegmt=True)}.get(len(times), "0")
        return failure(429, **{"Retry-After": asked}) if len(times) < 6 else bash(FIX)

    finished = run(*[busy] * 6, DONE, attempts=1)
    assert min(times[1] - times[0], times[2] - times[1]) >= 1
    assert [call["cost_usd"] for call in finished["attempts"][0]["calls"][:5]] == [0] * 5


def test_the_agent_is_told_the_checks_and_the_repositorys_instructions(run, model, repo):
    (repo.path / "AGENTS.md").symlink_to("docs/agents.md")
    files = {"docs/agents.md": "\ufeffUse tabs.\r\n", "web/AGENTS.md": "Only for the web."}
    run(bash(FIX), DONE, files=files)
    system = model.requests[0]["messages"][0]["content"]
    for told in ("\nUse tabs.\n", "web/AGENTS.md", "tests: grep -x right answer"):
        assert told in system


def test_the_agent_starts_only_what_is_allowed_and_the_checks(run, model, repo):
    steps = [bash("cat answer; touch stray"), bash(FIX), bash("grep -x right answer"), DONE]
    run(*steps, allow={"commands": ["cat"]})
    assert "`touch` is not allowed" in model.prompt(1)
    assert model.requests[3]["messages"][-1]["content"] == "right\n\n[exit 0]"
    assert repo.changed("loopeng/fix") == ["answer"]
