"""The maker that runs a shell command, with the prompt on its standard input."""

from loopeng.agents.maker import AttemptContext, MakerResult, give_up_if_killed
from loopeng.domain.errors import ActionRequired
from loopeng.domain.run import NOT_RUNNABLE
from loopeng.domain.text import one_line
from loopeng.workspace.environment import Environment


class CommandMaker:
    def __init__(self, command: str) -> None:
        self.name = command

    def make(self, attempt: AttemptContext, environment: Environment) -> MakerResult:
        records = attempt.records
        records.add_message("stdin", attempt.prompt)
        finished = environment.run(self.name, stdin=attempt.prompt, keep_stderr_apart=True)
        records.add_message("stdout", finished.stdout.text)
        records.add_message("stderr", finished.stderr.text)
        give_up_if_killed(finished)
        output = one_line(finished.stderr.text[-300:]) or "no output"
        if finished.status in NOT_RUNNABLE:
            raise ActionRequired(f"the maker could not start ({output}); install or fix it")
        warning = f"its exit status was {finished.status} ({output})" if finished.status else ""
        return MakerResult(finished.stdout.text, warning)

    def reflect(self, attempt: AttemptContext, summary: str, diff: str, reason: str) -> str:
        return ""
