"""Agents as the fleet file defines them, and those that cannot work."""

import pytest

from tests.support.repos import FIX
from tests.support.vendors import MODELS

CHAT = MODELS["chat"]


@pytest.mark.parametrize(
    ("agent", "model", "remedy"),
    [
        ("cladue", CHAT, "use claude-code, codex, absent, or define it under `agents`"),
        ("absent", CHAT, "needs the program `no-such-agent`; install it"),
        ("claude-code", CHAT, "give it a model written anthropic/NAME"),
        ("codex", MODELS["messages"], "give it a model written openai/NAME"),
    ],
)
def test_an_unusable_agent_blocks_before_an_earlier_maker_spends(
    loopeng, repo, fleet, vendor, agent, model, remedy
):
    repo.add_loop(maker=[{"model": CHAT}, {"agent": agent, "model": model}])
    file = fleet(agents={"absent": {"run": "no-such-agent --yes", "format": "chat"}})
    assert remedy in loopeng.run("fix", "--fleet", file, expect="blocked")["reason"]
    assert vendor.requests == []


def test_an_entry_replaces_a_built_in_one_and_gets_its_variables_files_and_prompt(
    loopeng, repo, fleet, vendor
):
    codex = {
        "run": f"cmp - $LOOPENG_PROMPT && {FIX} && echo $NAME && cat ~/.own/settings",
        "format": "chat",
        "env": {"NAME": "own/$LOOPENG_MODEL"},
        "files": {".own/settings": "$schema ${LOOPENG_MODEL}"},
    }
    repo.add_loop(maker={"agent": "codex", "model": CHAT})
    run = loopeng.run("fix", "--fleet", fleet(agents={"codex": codex}), expect="proposed")
    assert run["attempts"][0]["summary"] == "own/gpt-5-mini\n$schema gpt-5-mini"


def test_the_output_of_an_agent_that_exits_0_with_no_change_is_quoted(loopeng, repo, fleet, vendor):
    agents = {"shy": {"run": "echo my sandbox failed >&2", "format": "chat"}}
    repo.add_loop(maker={"agent": "shy", "model": CHAT}, attempts=1)
    run = loopeng.run("fix", "--fleet", fleet(agents=agents), expect="rejected")
    assert "shy exited 0 after 0 calls to its model (my sandbox failed)" in str(run["attempts"])


@pytest.mark.parametrize(
    ("keys", "remedy"),
    [
        ({"run": "KEY=1 agent"}, "put variables in `env`"),
        ({"format": "gemini"}, "'messages', 'responses' or 'chat'"),
        ({"files": {"../beside": ""}}, "give a path within the home"),
    ],
)
def test_a_wrong_definition_is_refused_with_its_remedy(loopeng, repo, fleet, keys, remedy):
    file = fleet(agents={"mine": {"run": "agent", "format": "chat", **keys}})
    assert remedy in loopeng("run", "fix", "--fleet", file).refusal(2)
