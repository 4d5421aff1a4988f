"""The built-in agent: ask the model, use the tools that it calls, until it calls none."""

import re

from loopeng.agents import prompts
from loopeng.agents.conversation import ContextFull, Conversation
from loopeng.agents.instructions import instructions
from loopeng.agents.maker import AttemptContext, MakerResult
from loopeng.agents.model_maker import ModelMaker
from loopeng.agents.provider import FILTERED, Provider, Reply
from loopeng.agents.tools import Tools
from loopeng.domain.run import GaveUp, Level
from loopeng.domain.text import one_line
from loopeng.workspace.environment import Environment

_WARNED_AFTER, _STOPPED_AFTER = 2, 4  # turns in a row that bring nothing new
_TRUNCATED = (
    "Error: your reply was cut off at its longest. Say less, and make large edits in parts."
)
_UNREADABLE = "Error: that tool call could not be read, so it did not run. Make it again."
# Times and addresses, which differ between two runs of one command.
_VARYING = re.compile(r"\d+([.:]\d+)+|\d+ ?ms\b|0x[0-9a-f]+")
_WARNING = "You are repeating yourself, with the same result. Do something else, or stop."


class Agent(ModelMaker):
    def __init__(self, provider: Provider, turns: int) -> None:
        super().__init__(provider)
        self._turns = turns

    def make(self, attempt: AttemptContext, environment: Environment) -> MakerResult:
        worktree, tools, repeats = attempt.worktree, Tools(attempt, environment), _RepeatCounter()
        chat = Conversation(
            self._provider, "maker", attempt.records, worktree.deadline, tools.schemas
        )
        chat.add("system", _system_prompt(attempt))
        chat.add("user", attempt.prompt)
        for _ in range(self._turns):
            try:
                reply = chat.ask()
            except ContextFull:
                raise GaveUp("the task does not fit in the model's context") from None
            if reply.is_filtered:
                raise GaveUp(FILTERED)
            if not (steps := _run_tool_calls(reply, tools, chat)):
                if attempt.loop.level is Level.L1 and not reply.text.strip():
                    raise GaveUp("the agent's report was empty")
                return MakerResult(reply.text)
            if repeats.depth_after(steps) == _WARNED_AFTER:
                chat.add("user", _WARNING)
            elif repeats.depth >= _STOPPED_AFTER:
                raise GaveUp(f"the agent kept repeating itself: {one_line(steps[-1], 200)}")
        raise GaveUp(f"the agent was not done after {self._turns} turns")


def _system_prompt(attempt: AttemptContext) -> str:
    return prompts.render(
        "agent",
        commands=attempt.loop.allow.commands,
        rules=attempt.ground_rules,
        instructions=instructions(attempt.worktree.base_tree),
    )


def _run_tool_calls(reply: Reply, tools: Tools, chat: Conversation) -> list[str]:
    """Gives each thing that was tried, with its result. None was, if the agent is done."""
    steps = []
    for call in reply.calls:
        # What is left of a call that was cut off may well parse, and mean something else.
        answer = _TRUNCATED if reply.truncated and call is reply.calls[-1] else tools.use(call)
        chat.add_result(call, answer)
        steps.append(f"{call.name} {call.arguments}: {_VARYING.sub('', answer)}")
    if not steps and (reply.truncated or re.match(r"\s*<(tool_call|function)\b", reply.text)):
        steps.append(_TRUNCATED if reply.truncated else _UNREADABLE)
        chat.add("user", steps[-1])
    return steps


class _RepeatCounter:
    """How many turns in a row have brought nothing new, be it one call or a cycle of them."""

    def __init__(self) -> None:
        self._seen: set[str] = set()
        self.depth = 0

    def depth_after(self, steps: list[str]) -> int:
        self.depth = self.depth + 1 if self._seen.issuperset(steps) else 0
        self._seen.update(steps)
        return self.depth
