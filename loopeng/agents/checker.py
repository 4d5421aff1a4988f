"""A second model, after the gate. It sees the task, criteria and result, and can only veto."""

import secrets

from loopeng.agents import prompts
from loopeng.agents.conversation import ContextFull, Conversation
from loopeng.agents.provider import FILTERED, Provider, Reply, tool
from loopeng.agents.recorder import Recorder
from loopeng.domain.loop import Checker as Settings
from loopeng.domain.run import CheckResult
from loopeng.domain.text import excerpt
from loopeng.workspace.deadline import Deadline

LARGEST_RESULT = 1024 * 1024

_VERDICT = tool(
    "verdict",
    "Give your verdict on the result.",
    {
        "type": "object",
        "properties": {
            "reasons": {"type": "string", "description": "Why, for whoever tries again."},
            "passed": {"type": "boolean", "description": "Whether every criterion is met."},
        },
        "required": ["reasons", "passed"],
    },
)
_TOO_LARGE = "the result is too large for the checker to read whole; make it smaller"


class Checker:
    def __init__(
        self,
        task: str,
        settings: Settings,
        provider: Provider,
        records: Recorder,
        deadline: Deadline,
    ) -> None:
        self._task = task
        self._settings = settings
        self._provider = provider
        self._records = records
        self._deadline = deadline

    def review(self, diff: str | None, report: str = "") -> CheckResult:
        """`diff` is None if it was too large to have whole. A result is never cut to fit."""
        if diff is None:
            return CheckResult.failed_rule("checker", _TOO_LARGE)
        try:
            votes = [self._vote(diff, report) for _ in range(self._settings.votes)]
        except ContextFull:
            return CheckResult.failed_rule("checker", _TOO_LARGE)
        passed = sum(yes for yes, _ in votes) * 2 > len(votes)
        reasons = [reason for yes, reason in votes if yes == passed]
        tally = [f"{len(reasons)} of {len(votes)} votes"] if len(votes) > 1 else []
        return CheckResult("checker", passed, "\n".join([*tally, *dict.fromkeys(reasons)]))

    def _vote(self, diff: str, report: str) -> tuple[bool, str]:
        chat = Conversation(
            self._provider, "checker", self._records, self._deadline, [_VERDICT], must_call=True
        )
        delimiter = secrets.token_hex(8)  # which the maker could not know, and so could not close
        chat.add("system", prompts.render("checker", delimiter=delimiter))
        criteria = self._settings.criteria
        question = prompts.render(
            "result",
            task=self._task,
            criteria=criteria,
            diff=diff,
            report=report,
            delimiter=delimiter,
        )
        chat.add("user", question)
        return _verdict(chat.ask())


def _verdict(reply: Reply) -> tuple[bool, str]:
    """No verdict, two of them, or one that cannot be read, is a no."""
    if reply.is_filtered:
        return False, FILTERED
    parsed = [call.parsed or {} for call in reply.calls if call.name == "verdict"]
    if len(parsed) != 1 or not isinstance(passed := parsed[0].get("passed"), bool):
        return False, "the checker gave no verdict that could be read"
    return passed, excerpt(str(parsed[0].get("reasons", "")), 2000)
