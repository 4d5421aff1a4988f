"""The built-in agent and the real LiteLLM, against a strict stand-in for each wire format."""

import pytest

from tests.support.models import PRICE
from tests.support.repos import FIX
from tests.support.vendors import Answer, cap_of

FORMATS = {
    "claude-budget": {"model": "anthropic/claude-haiku-4-5"},
    "claude-effort": {"model": "anthropic/claude-sonnet-5"},
    "chat": {"model": "openai/gpt-5-mini"},
    "responses": {"model": "openai/gpt-5.4"},  # LiteLLM chooses it, for tools with an effort
    "gemini": {"model": "gemini/gemini-3.8-flash"},
}
_OTHERS = ("deepseek/deepseek-reasoner", "openrouter/a/b", "mistral/mistral-large", "xai/grok-4")
_COMPATIBLE = ("openai/grok-4", "openai/mistral-large", "openai/kimi-k2")  # behind an `api_base`
QUIRKS = {name: {"model": name, "price": PRICE} for name in (*_OTHERS, *_COMPATIBLE)}
DONE = Answer("Done.")
each_format = pytest.mark.parametrize("name", FORMATS)


def bash(command, *more, **keys):
    more_calls = [{"command": one} for one in more]
    return Answer(tool="bash", arguments={"command": command}, more_calls=more_calls, **keys)


def verdict(passed):
    return Answer(tool="verdict", arguments={"passed": passed, "reasons": "So."}, thinks=True)


@pytest.fixture
def run(vendor, loopeng, repo, fleet, monkeypatch):
    """Runs a loop on that model. The vendor must refuse nothing, and its bill must be ours."""
    monkeypatch.setenv("VENDOR_API_KEY", vendor.key)

    def entry(name, **more):
        known = (FORMATS | QUIRKS).get(name, {"model": name, "price": PRICE})
        url = vendor.url if "claude" in name else f"{vendor.url}/v1"
        effort = {"reasoning": "medium"} if name in FORMATS else {}
        return known | {"api_base": url, "key": "VENDOR_API_KEY", **effort, **more}

    def run(name, *answers, expect="proposed", settings=None, refusals=0, **keys):
        vendor.answers, settings = answers, settings or {}
        models = {"main": entry(name, **settings)}
        models |= {spare: entry(spare) for spare in filter(None, [settings.get("fallback")])}
        repo.add_loop(**{"maker": {"model": "main"}, "attempts": 1, **keys})
        ended = loopeng.run("fix", "--fleet", fleet(models=models), expect=expect)
        assert len(vendor.refusals) == refusals, vendor.refusals
        assert ended["cost_usd"] == pytest.approx(float(vendor.bill), abs=1e-8)
        return ended

    return run


@pytest.mark.parametrize("name", FORMATS | QUIRKS)
def test_a_conversation_with_reasoning_and_parallel_calls_is_accepted(run, vendor, name):
    repeated = bash("true", thinks=True)  # a warning follows its result
    first = bash("echo one-$((1))", "echo two-$((2))", text="I look.", thinks=True)
    ended = run(name, first, *[repeated] * 3, bash(FIX), Answer("Fixed.", thinks=True))
    assert ended["attempts"][0]["summary"] == "Fixed."
    for words in ("one-1", "two-2", "repeating yourself", *list(vendor.issued)[:-1]):
        assert words in vendor.prompt()
    assert "medium" in vendor.prompt(0).lower() or name not in list(FORMATS)[1:]


@each_format
def test_a_rejection_a_reflection_and_a_checker_are_accepted(run, name):
    answers = [bash("echo no > answer"), DONE, Answer("Be right."), bash(FIX), DONE, verdict(True)]
    refusals = name == "claude-budget"  # it cannot both think and be forced to call
    ended = run(name, *answers, attempts=2, checker="main", refusals=refusals)
    assert ended["attempts"][0]["reflection"] == "Be right."


@each_format
def test_a_busy_vendor_is_waited_for_and_a_long_prompt_is_shortened(run, vendor, name):
    errors = [Answer(error=kind) for kind in ("busy", "limited", "too_long")]
    run(name, bash("seq 3000", thinks=True), *errors, bash(FIX), DONE)
    assert len(vendor.prompt(4)) < len(vendor.prompt(3)) - 3000


@each_format
@pytest.mark.parametrize("error", ["denied", "no_credit"])
def test_a_refused_account_blocks_at_once(run, vendor, name, error):
    run(name, Answer(error=error), expect="blocked")
    assert len(vendor.requests) == 1


@each_format
@pytest.mark.parametrize("ending", ["refusal", "filter"])
def test_a_declined_reply_fails_the_attempt_even_if_the_gate_would_pass(run, name, ending):
    answers = bash(FIX), Answer("I will not." * (ending == "refusal"), ending=ending), DONE
    reason = run(name, *answers, expect="rejected")["reason"]
    assert "I will not." in reason or "content filter" in reason


@each_format
def test_a_reply_that_is_cut_off_runs_nothing_and_ends_nothing(run, repo, name):
    cut = bash("touch half", ending="cut"), Answer(thinks=True, ending="cut")
    run(name, *cut, bash(FIX), DONE)
    assert repo.changed("loopeng/fix") == ["answer"]


@each_format
def test_the_end_of_a_budget_is_used_with_no_invalid_request(run, vendor, name):
    budget = {"claude-effort": 0.04, "responses": 0.05, "chat": 0.008}.get(name, 0.02)

    def endless(_):
        return bash(f"echo {len(vendor.requests)}", tokens=600, thinks=True)

    ended = run(name, endless, budget={"run": budget}, expect="over_budget")
    assert 0.7 * budget < ended["cost_usd"] <= budget
    assert cap_of(vendor.requests[-1]) < 1024


@pytest.mark.parametrize(
    ("name", "spare"),
    [
        ("gemini", "claude-budget"),
        ("claude-effort", "gemini"),
        ("responses", "mistral/mistral-large"),
        ("claude-budget", "responses"),
    ],
)
def test_a_fallback_in_another_format_accepts_the_history(run, vendor, name, spare):
    answers = bash("echo one-$((1))", "true", thinks=True), *[Answer(error="busy")] * 3
    run(name, *answers, bash(FIX), DONE, settings={"fallback": spare})
    assert vendor.requests[-1]["model"] in (FORMATS | QUIRKS)[spare]["model"]
    assert "one-1" in vendor.prompt()


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("gemini", Answer(ending="MALFORMED_FUNCTION_CALL")),
        ("gemini", Answer("I will edit it.", ending="MALFORMED_FUNCTION_CALL")),
        ("claude-effort", bash("touch half", ending="schema_enforcement_failed")),
        ("openrouter/a/b", Answer("I will", ending="error")),
        ("openrouter/a/b", Answer(error="limited_behind_a_gateway")),
    ],
)
def test_a_reply_that_its_vendor_calls_broken_is_made_again(run, repo, name, answer):
    run(name, answer, bash(FIX), DONE)
    assert repo.changed("loopeng/fix") == ["answer"]


@pytest.mark.parametrize("name", ["chat", "responses"])
def test_the_stand_ins_replies_have_the_types_of_openais_sdk(run, vendor, name):
    from openai.types.chat import ChatCompletion
    from openai.types.responses import Response

    run(name, bash(FIX, "true", text="So.", thinks=True), Answer(ending="cut"), DONE)
    for reply in vendor.replies:
        (ChatCompletion if name == "chat" else Response).model_validate(reply)
