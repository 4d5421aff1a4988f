"""The checker: a second model that reviews a result after the gate. It can only reject."""

import secrets
from dataclasses import dataclass

from loopeng.agents import prompts
from loopeng.agents.conversation import ContextFull, Conversation
from loopeng.agents.provider import Provider, object_schema, tool
from loopeng.agents.recorder import Recorder
from loopeng.agents.reply import Reply
from loopeng.domain.loop import Checker as Settings
from loopeng.domain.run import CheckResult
from loopeng.domain.text import excerpt
from loopeng.workspace.deadline import Deadline

LARGEST_RESULT = 1024 * 1024

_VERDICT = tool(
    "verdict",
    "Give your verdict on the result.",
    object_schema(
        reasons=("string", "Why, for the next attempt."),
        passed=("boolean", "Whether every criterion is met."),
    ),
)
_TOO_LARGE = "the result is too large for the checker to read whole; make it smaller"


@dataclass(frozen=True)
class Checker:
    task: str
    settings: Settings
    provider: Provider
    records: Recorder
    deadline: Deadline

    def review(self, diff: str | None, report: str = "") -> CheckResult:
        """Returns the majority's verdict. A result that is too large (`diff` is None) fails."""
        if diff is None:
            return CheckResult.failed_rule("checker", _TOO_LARGE)
        try:
            votes = [self._vote(diff, report) for _ in range(self.settings.votes)]
        except ContextFull:
            return CheckResult.failed_rule("checker", _TOO_LARGE)
        passed = sum(yes for yes, _ in votes) * 2 > len(votes)
        reasons = [reason for yes, reason in votes if yes == passed]
        tally = [f"{len(reasons)} of {len(votes)} votes"] if len(votes) > 1 else []
        return CheckResult("checker", passed, "\n".join([*tally, *dict.fromkeys(reasons)]))

    def _vote(self, diff: str, report: str) -> tuple[bool, str]:
        chat = Conversation(
            self.provider, "checker", self.records, self.deadline, [_VERDICT], must_call=True
        )
        token = secrets.token_hex(8)  # random, so the maker cannot fake the result's end
        chat.add("system", prompts.render("checker", token=token))
        question = prompts.render("result", checker=self, diff=diff, report=report, token=token)
        chat.add("user", question)
        return _verdict(chat.ask())


def _verdict(reply: Reply) -> tuple[bool, str]:
    """Returns whether it passed, and why. A missing, repeated or invalid verdict fails."""
    if reply.declined:
        return False, reply.declined
    parsed = [call.parsed or {} for call in reply.calls if call.name == "verdict"]
    if (
        reply.is_malformed
        or len(parsed) != 1
        or not isinstance(passed := parsed[0].get("passed"), bool)
    ):
        return False, "the checker gave no verdict that could be read"
    return passed, excerpt(str(parsed[0].get("reasons", "")), 2000)
