"""What a repository tells every agent that works in it."""

from dataclasses import dataclass

from loopeng.domain.text import excerpt, some
from loopeng.workspace.tree import Tree

_NAME = "AGENTS.md"
_MAX_CHARACTERS = 32_000


@dataclass(frozen=True)
class Instructions:
    text: str
    nested: str  # the files that speak for one folder each


def instructions(base: Tree) -> Instructions:
    text = base.text(_NAME)
    nested = [path for path in base if path.endswith(f"/{_NAME}")]
    return Instructions(excerpt(text.strip(), _MAX_CHARACTERS), some(nested, most=50))
