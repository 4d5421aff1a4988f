"""The maker that is any command."""

from loopeng.agents.maker import Account, Assignment, give_up_if_killed
from loopeng.domain.errors import ActionRequired
from loopeng.domain.run import NOT_RUNNABLE
from loopeng.domain.text import one_line
from loopeng.workspace.environment import Environment


class CommandMaker:
    def __init__(self, command: str) -> None:
        self.name = command

    def make(self, assignment: Assignment, environment: Environment) -> Account:
        records = assignment.records
        records.say("stdin", assignment.prompt)
        finished = environment.run(self.name, stdin=assignment.prompt, keep_stderr_apart=True)
        records.say("stdout", finished.stdout.text)
        records.say("stderr", finished.stderr.text)
        give_up_if_killed(finished)
        said = one_line(finished.stderr.text[-300:]) or "it said nothing"
        if finished.status in NOT_RUNNABLE:
            raise ActionRequired(
                f"the maker could not start ({said}); install it, or fix the command"
            )
        trouble = f"its exit status was {finished.status} ({said})" if finished.status else ""
        return Account(finished.stdout.text, trouble)

    def reflect(self, assignment: Assignment, summary: str, diff: str, reason: str) -> str:
        return ""
