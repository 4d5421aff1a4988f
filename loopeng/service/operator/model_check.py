"""`doctor --models`: one small call to a model. It is a dry run, so the budgets apply."""

import contextlib
import time
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from loopeng.agents.failures import RequestFailed
from loopeng.agents.provider import Provider, object_schema, tool
from loopeng.agents.reply import Reply
from loopeng.domain.budget import Rates
from loopeng.domain.errors import ActionRequired, LoopengError
from loopeng.domain.faults import CallEnd
from loopeng.domain.fleet import Fleet
from loopeng.domain.loop_file import LoopFile
from loopeng.domain.run import Cause, Ending, Halt, LoopKey, Verdict
from loopeng.domain.text import one_line
from loopeng.domain.units import show_dollars
from loopeng.service.context import Service
from loopeng.service.progress import ProgressListener
from loopeng.service.runs import dry_runs
from loopeng.service.runs.journal import RunJournal
from loopeng.service.runs.lease import command_heartbeat
from loopeng.service.slots import Slot
from loopeng.store import finish_run
from loopeng.workspace.deadline import Deadline

_KEY = LoopKey("loopeng", "doctor", "")
_LOOP = LoopFile("doctor.md", "---\nmaker: {command: 'true'}\n---\nCall a model.")  # for its budget
_QUESTION = "Call the tool `say` with the word ready."
_TOOL = tool("say", "Say a word.", object_schema(word=("string", "The word.")))
_MAX_INPUT_TOKENS, _MAX_REPLY_TOKENS = 1000, 2048  # the reply includes any thinking
_LONGEST_WAIT = 60
_PRICE_FACTOR = 2  # a price that is this far from the list is probably a mistake


class Answer(NamedTuple):
    facts: str
    doubts: list[str]


def call(service: Service, fleet: Fleet, provider: Provider, within: Deadline) -> Answer:
    """Calls the model once, with no retry and no fallback. Raises if it does not answer."""
    deadline = Deadline(within)
    late = f"the model {provider.model!r} was silent for {_LONGEST_WAIT} s; check its endpoint"
    deadline.limit(_LONGEST_WAIT, Halt(Cause.TIMEOUT, late))
    with _run(service, fleet, provider.model, deadline) as journal:
        limit = min(provider.reply_limit, _MAX_REPLY_TOKENS)
        number, grant = journal.reserve(provider.estimate("doctor", _MAX_INPUT_TOKENS, limit))
        question, began = [{"role": "user", "content": _QUESTION}], time.monotonic()
        try:
            reply = deadline.wait_for(
                partial(provider.request, question, [_TOOL], grant.max_tokens, must_call=False)
            )
        except RequestFailed as failure:
            journal.settle(number, failure.bill, failure.result)
            raise provider.error_for(failure) from None
        journal.settle(number, reply.bill, CallEnd.ANSWERED)
    tokens = (
        f" for {reply.bill.input_tokens} tokens in and {reply.bill.output_tokens} out"
        if reply.bill
        else ""
    )
    facts = (
        f"{provider.model} answered in {time.monotonic() - began:.1f} s: "
        f"{show_dollars(journal.spent)}{tokens}, at {_per_million(provider.prices.plain)}"
    )
    return Answer(facts, list(_doubts(provider, reply)))


@contextlib.contextmanager
def _run(service: Service, fleet: Fleet, model: str, deadline: Deadline) -> Iterator[RunJournal]:
    claim = dry_runs.claim_new(service, _KEY)
    with command_heartbeat(service).holding(claim, Slot(deadline)) as lease:
        journal = RunJournal(lease, _LOOP.parse(), fleet, ProgressListener())
        journal.begin_attempt(1, model)
        ending = Ending(Cause.INTERNAL, "doctor: a bug in loopeng")
        try:
            yield journal
            ending = Ending(Cause.REPORTED, f"doctor: {model} answered")
            journal.record_verdict(Verdict(()))
        except Halt as halt:
            ending = halt.ending
            if halt.cause is Cause.RUN_BUDGET:
                remedy = "check its `price`, which is for a million tokens"
                raise ActionRequired(f"even a small call would cost dollars; {remedy}") from None
            raise
        except LoopengError as problem:
            cause = (
                Cause.ACTION_REQUIRED if isinstance(problem, ActionRequired) else Cause.UNAVAILABLE
            )
            ending = Ending(cause, f"doctor: {problem}")
            raise
        finally:
            lease.end(lambda db: finish_run.finish(db, claim.run_id, ending))


def _doubts(provider: Provider, reply: Reply) -> Iterator[str]:
    if not any(one.name == "say" and one.parsed for one in reply.calls):
        said = reply.declined or f"it said {one_line(reply.text, 80)!r}"
        yield f"it did not call the tool ({said}), so it may suit only `style: direct`"
    if not reply.bill:
        yield "it reports no usage, so each call will be charged its worst case"
    own, listed = provider.prices.plain, provider.prices.listed
    pairs = (own.input, listed.input), (own.output, listed.output)
    if any(
        known and not known / _PRICE_FACTOR <= given <= known * _PRICE_FACTOR
        for given, known in pairs
    ):
        yield f"LiteLLM lists it at {_per_million(listed)}, so check its `price`"


def _per_million(rates: Rates) -> str:
    read, written = (f"${rate.scaleb(6).normalize():f}" for rate in (rates.input, rates.output))
    return f"{read} and {written} a million"
