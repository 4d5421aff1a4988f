"""A model's `reasoning` and `params`."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopeng.domain.model_entry import ModelEntry
from tests.support.models import DONE, bash
from tests.support.repos import FIX


def test_params_reach_the_provider_with_their_types(run, model, loopeng, tmp_path):
    (tmp_path / "fleet.yml").write_text(f"""
repos: {{shop: {{url: shop}}}}
models:
  scripted:
    model: openai/scripted
    api_base: {model.url}
    price: {{input: 1, output: 5}}
    reasoning: high
    params:
      temperature: 0.2
      stop: [END]
      extra_headers: {{X-Team: 42}}
      extra_body: {{top_k: 20, chat_template_kwargs: {{enable_thinking: false}}}}
""")
    run(bash(FIX), DONE)
    wanted = {"temperature": 0.2, "stop": ["END"], "top_k": 20, "reasoning_effort": "high"}
    wanted["chat_template_kwargs"] = {"enable_thinking": False}
    assert [{key: one.get(key) for key in wanted} for one in model.requests] == [wanted] * 2


@given(st.integers(-(10**17), 10**17) | st.floats(1e-9, 1e9) | st.booleans())
def test_a_typed_value_is_read_back(value):
    read = ModelEntry(params={"a": [str(value)]}).typed_params["a"][0]
    assert (read, type(read)) == (value, type(value))


@pytest.mark.parametrize(
    ("keys", "remedy"),
    [
        ({"params": {"max_tokens": 9}}, "use the model's `max_tokens`"),
        ({"params": {"extra_body": {"n": 3}}}, "its cost cannot be reserved"),
        ({"params": {"api_key": "sk-1"}}, "name its variable"),
        ({"params": {"service_tier": "priority"}}, "give the model its `price`"),
        ({"params": {"extra_headers": "X: 1"}}, "write it as in `extra_headers: {"),
        ({"params": {"retry_policy": {"a": 1}}}, "loopeng sets it"),
        ({"params": {"extra_body": {"generationConfig": {"candidateCount": 8}}}}, "be reserved"),
        ({"params": {"thinking": "enabled"}}, "write it as in `thinking: {"),
        ({"fallback": "a"}, "the model itself"),
        ({"reasoning": "hard"}, "medium"),
    ],
)
def test_a_setting_that_cannot_work_is_refused_with_its_remedy(loopeng, fleet, keys, remedy):
    result = loopeng("validate", fleet(models={"a": keys}))
    assert result.status == 2
    assert remedy in result.out + result.err


@pytest.mark.parametrize("name", ["openrouter/a/b", "openai/gpt-5.4"])
def test_a_loops_effort_is_not_sent_where_it_may_be_refused(run, model, fleet, name):
    fleet(models={"scripted": model.entry | {"model": name}})
    run(bash(FIX), DONE, maker={"model": "scripted", "reasoning": "medium"})
    assert "reasoning_effort" not in model.requests[0]


@pytest.mark.parametrize(("of_fleet", "sent"), [({}, "medium"), ({"reasoning": "low"}, "low")])
def test_the_fleets_effort_wins_over_the_loops(run, claude, fleet, of_fleet, sent):
    fleet(models={"scripted": claude.entry | {"model": "anthropic/claude-sonnet-5", **of_fleet}})
    run(bash(FIX), DONE, maker={"model": "scripted", "reasoning": "medium"})
    assert claude.requests[0]["output_config"] == {"effort": sent}
