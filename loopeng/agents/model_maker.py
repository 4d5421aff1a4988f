"""What all makers that use a model share: reflection on a rejection, and AGENTS.md."""

from loopeng.agents import prompts
from loopeng.agents.conversation import ContextFull, Conversation
from loopeng.agents.maker import AttemptContext
from loopeng.agents.output import without_lock_files
from loopeng.agents.provider import Provider
from loopeng.domain.item import with_item
from loopeng.domain.text import excerpt
from loopeng.workspace.tree import Tree

_TOKENS = 2048  # includes a reasoning model's thinking


def read_agents_md(base: Tree) -> str:
    """Returns the repository's instructions for agents, shortened if they are very long."""
    return excerpt(base.text("AGENTS.md").strip(), 32_000)


class ModelMaker:
    def __init__(self, provider: Provider) -> None:
        self.name = provider.model
        self._provider = provider

    def reflect(self, attempt: AttemptContext, summary: str, diff: str, reason: str) -> str:
        deadline = attempt.worktree.deadline
        chat = Conversation(self._provider, "reflection", attempt.records, deadline)
        question = prompts.render(
            "reflection",
            task=with_item(attempt.loop.task, attempt.prompt_context.item),
            summary=excerpt(summary, 2000),
            diff=excerpt(without_lock_files(diff), 8000),
            reason=reason,
        )
        chat.add("user", question)
        try:
            return excerpt(chat.ask(_TOKENS).text.strip(), 2000)
        except ContextFull:
            return ""
