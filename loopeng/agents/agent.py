"""The built-in agent: it calls the model and runs its tool calls, until it makes no more."""

import re

from loopeng.agents import prompts
from loopeng.agents.conversation import ContextFull, Conversation
from loopeng.agents.maker import AttemptContext, MakerResult
from loopeng.agents.model_maker import ModelMaker, read_agents_md
from loopeng.agents.provider import Provider
from loopeng.agents.reply import Reply
from loopeng.agents.tools import Tools
from loopeng.domain.run import GaveUp, Level, Unfinished
from loopeng.domain.text import one_line, some
from loopeng.workspace.environment import Environment

_WARNED_AFTER, _STOPPED_AFTER = 2, 4  # turns in a row that only repeat earlier steps
_LAST_TURNS = 3
_FEW_TURNS = (
    f"You have {_LAST_TURNS} turns left. Your work counts only if the last has no tool call."
)
_TRUNCATED = "Error: your reply was too long and was cut off. Say less, and split large edits."
_UNREADABLE = "Error: that tool call could not be parsed, so it did not run. Make it again."
# Times and addresses, which differ between two runs of one command.
_VARYING = re.compile(r"\d+([.:]\d+)+|\d+ ?ms\b|0x[0-9a-f]+")
_WARNING = "You are repeating yourself, with the same result. Do something else, or stop."


class Agent(ModelMaker):
    def __init__(self, provider: Provider, turns: int) -> None:
        super().__init__(provider)
        self._turns = turns

    def make(self, attempt: AttemptContext, environment: Environment) -> MakerResult:
        tools, deadline = Tools(attempt, environment), attempt.worktree.deadline
        chat = Conversation(self._provider, "maker", attempt.records, deadline, tools.schemas)
        chat.add("system", _system_prompt(attempt))
        chat.add("user", f"{attempt.prompt}\n{attempt.allowance(self._turns)}")
        seen: set[str] = set()
        repeats = 0  # `seen` makes a cycle of several calls count too
        for left in range(self._turns, 0, -1):
            if left == _LAST_TURNS and self._turns > 3 * _LAST_TURNS:
                chat.add("user", _FEW_TURNS)
            try:
                reply = chat.ask()
            except ContextFull:
                raise GaveUp("the task does not fit in the model's context") from None
            if reply.declined:
                raise GaveUp(reply.declined)
            if not (steps := _run_tool_calls(reply, tools, chat)):
                return _result(reply, needs_words=attempt.loop.level is Level.L1 or not seen)
            repeats = repeats + 1 if seen.issuperset(steps) else 0
            seen.update(steps)
            if repeats == _WARNED_AFTER:
                chat.add("user", _WARNING)
            elif repeats >= _STOPPED_AFTER:
                raise Unfinished(f"the agent kept repeating itself: {one_line(steps[-1], 200)}")
        raise Unfinished(f"the agent was not done after {self._turns} turns")


def _result(reply: Reply, needs_words: bool) -> MakerResult:
    """A model that has done and said nothing has not found that there is nothing to do."""
    if needs_words and not reply.text.strip():
        raise GaveUp("the agent's report was empty")
    return MakerResult(reply.text)


def _system_prompt(attempt: AttemptContext) -> str:
    base = attempt.worktree.base_tree
    return prompts.render(
        "agent",
        commands=attempt.loop.allow.commands,
        rules=attempt.ground_rules,
        agents_md=read_agents_md(base),
        nested=some([path for path in base if path.endswith("/AGENTS.md")], most=50),
    )


def _run_tool_calls(reply: Reply, tools: Tools, chat: Conversation) -> list[str]:
    """Returns each step that the model tried, with its result. Empty if the agent is done."""
    steps = []
    for call in reply.calls:
        if reply.is_malformed:
            answer = _UNREADABLE
        elif reply.truncated and call is reply.calls[-1]:
            answer = _TRUNCATED  # it may still be valid JSON, but with a different meaning
        else:
            answer = tools.use(call)
        chat.add_result(call, answer)
        steps.append(f"{call.name} {call.arguments}: {_VARYING.sub('', answer)}")
    is_unreadable = reply.is_malformed or re.match(r"\s*<(tool_call|function)\b", reply.text)
    if not steps and (reply.truncated or is_unreadable):
        steps.append(_TRUNCATED if reply.truncated else _UNREADABLE)
        chat.add("user", steps[-1])
    return steps
