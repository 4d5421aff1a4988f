"""A model that fails is waited for once by all runs of a process, or its fallback takes over."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from loopeng.agents import backoff
from loopeng.agents.conversation import Conversation
from loopeng.agents.provider import Provider
from loopeng.cli.demo.scripted import scripted_model
from loopeng.domain.budget import Grant
from loopeng.domain.errors import Unavailable
from loopeng.domain.faults import Trouble
from loopeng.domain.model_entry import ModelEntry
from loopeng.workspace.deadline import Deadline
from tests.support.models import DONE, Model, bash, failure
from tests.support.repos import FIX
from tests.support.waiting import eventually

THINKING = {"thinking_blocks": [{"type": "thinking", "thinking": "Hm.", "signature": "signed"}]}


class Records:
    """A run's journal, with no budget."""

    def __init__(self):
        self.waits, self.calls = [], 0

    def reserve(self, ask):
        self.calls += 1
        return self.calls, Grant(ask.output_tokens, Decimal(0))

    def report_wait(self, fault):
        self.waits.append(fault.trouble)

    def add_message(self, *_):
        pass

    settle = add_message


@pytest.fixture
def ask(model):
    """Starts a conversation in a thread. Returns its records, and its future reply."""

    def ask(text="Go.", seconds=60):
        provider = Provider("scripted", {"scripted": ModelEntry(**model.entry)})
        (deadline := Deadline()).limit(seconds, TimeoutError())
        chat = Conversation(provider, "maker", Records(), deadline)
        chat.add("user", text)
        return chat.records, threads.submit(chat.ask)

    with ThreadPoolExecutor(12) as threads:
        yield ask


def held(answer, until):
    return lambda _: until.wait(30) and answer


def outage_with_waiters(ask, model, first, *later):
    """One run fails, and five more arrive while its second try is under way."""
    go_on = threading.Event()
    model.answers = [first, held(later[0], go_on), *later[1:]]
    runs = [ask()]
    eventually(lambda: len(model.requests) == 2)
    runs += [ask() for _ in range(5)]
    eventually(lambda: all(records.waits for records, _ in runs[1:]))
    assert len(model.requests) == 2
    go_on.set()
    return runs


@pytest.fixture(autouse=True)
def _no_second_probe(monkeypatch):
    monkeypatch.setattr(backoff, "_REFUSAL_SECONDS", 30)


def test_one_run_tries_a_busy_model_and_the_others_wait_for_it(ask, model):
    runs = outage_with_waiters(ask, model, failure(529), failure(529), DONE)
    assert [reply.result().text for _, reply in runs] == ["Done."] * 6
    assert len(model.requests) == 2 + 6
    assert runs[-1][0].waits[0] is Trouble.DOWN


def test_all_runs_give_up_together_and_a_later_run_tries_once(ask, model):
    runs = outage_with_waiters(ask, model, failure(500), failure(500))
    assert [type(reply.exception()) for _, reply in runs] == [Unavailable] * 6
    assert len(model.requests) == 3
    assert (type(ask()[1].exception()), len(model.requests)) == (Unavailable, 4)
    model.answers = [DONE]
    assert ask()[1].result().text == "Done."


def test_a_retry_after_holds_for_runs_that_were_not_told(ask, model):
    arrivals = []
    limited = failure(429, **{"Retry-After": "2"})
    model.answers = [
        lambda _, one=one: arrivals.append(time.monotonic()) or one for one in (limited, DONE)
    ]
    records, first = ask()
    eventually(lambda: records.waits)
    assert [reply.result().text for reply in (ask()[1], first)] == ["Done."] * 2
    assert min(arrivals[1:]) - arrivals[0] >= 2


def test_a_run_with_less_time_than_the_limit_sends_nothing(ask, model):
    model.answers = [failure(429, **{"Retry-After": "3600"})]
    assert ["try again later" in str(ask()[1].exception()) for _ in range(3)] == [True] * 3
    assert len(model.requests) == 1


def test_a_request_that_always_fails_ends_only_its_own_run(ask, model):
    go_on = threading.Event()

    def answer(request):
        if len(model.requests) == 3:
            go_on.wait(30)
        return failure(500) if "poison" in str(request) else DONE

    model.answers = [answer]
    _, poisoned = ask("poison")
    eventually(lambda: len(model.requests) == 3)
    records, sound = ask()
    eventually(lambda: records.waits)
    go_on.set()
    assert (type(poisoned.exception()), sound.result().text) == (Unavailable, "Done.")


@pytest.fixture
def spare(claude, fleet):
    """The fallback of `scripted`, in another format and at another price."""
    with scripted_model(spare := Model()) as url:
        entry = {"model": "openai/spare", "api_base": url, "price": {"input": 100, "output": 0}}
        claude.models = {"scripted": claude.entry | {"fallback": "spare"}, "spare": entry}
        fleet(models=claude.models)
        yield spare


@pytest.mark.parametrize(
    ("trouble", "tries"), [(failure(529), 3), (failure(429, **{"Retry-After": "600"}), 1)]
)
def test_the_fallback_goes_on_with_the_conversation_at_its_own_price(run, spare, trouble, tries):
    spare.answers = [bash(FIX), DONE]
    [attempt] = run(bash("echo look-$((6 * 7))") | THINKING, trouble)["attempts"]
    calls = attempt["calls"]
    assert [one["model"] for one in calls] == [
        *["anthropic/claude-haiku-4-5"] * (1 + tries),
        *["openai/spare"] * 2,
    ]
    assert calls[-1]["cost_usd"] == pytest.approx(calls[-1]["input_tokens"] / 10_000)
    assert "look-42" in spare.prompt(0)
    assert "signed" not in str(spare.requests)
    assert "openai/spare takes over from" in str(attempt["transcript"])


def test_a_short_limit_or_a_refused_key_is_not_for_the_fallback(run, claude, spare):
    run(failure(429), failure(401), expect="blocked")
    assert (len(claude.requests), spare.requests) == (2, [])


def test_models_that_are_each_others_fallback_are_each_tried_once(run, claude, spare, fleet):
    claude.models["spare"]["fallback"] = "scripted"
    fleet(models=claude.models)
    spare.answers = [failure(503)]
    assert "openai/spare" in run(failure(529), expect="error")["reason"]
    assert (len(claude.requests), len(spare.requests)) == (3, 4)


def test_a_fallback_with_no_key_blocks_before_any_call(run, model, fleet):
    fleet(models={"scripted": model.entry | {"fallback": "anthropic/claude-haiku-4-5"}})
    assert "set ANTHROPIC_API_KEY" in run(DONE, expect="blocked")["reason"]
    assert model.requests == []


def test_a_model_that_is_silent_past_its_timeout_is_replaced_at_once(run, claude, spare, fleet):
    claude.models["scripted"]["timeout"] = "1s"
    fleet(models=claude.models)
    spare.answers, never = [bash(FIX), DONE], threading.Event()
    ended = run(held(DONE, never))
    never.set()
    assert len(claude.requests) == 1
    assert ended["estimated_usd"] == ended["attempts"][0]["calls"][0]["reserved_usd"] > 0
