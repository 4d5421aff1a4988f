"""`allow.commands`: which programs the built-in agent may start.

It keeps an honest agent to its job. A program that it may start can start any other, so the fence
is the sandbox.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from loopeng.domain import shell

if TYPE_CHECKING:
    from tree_sitter import Node

# The shell's own words that start nothing.
_SHELL_BUILTINS = (
    *("cd", "pwd", "echo", "printf", "test", "[", "true", "false", ":", "set", "read", "exit"),
    *("break", "continue", "wait"),
)


class CommandAllowlist:
    def __init__(self, entries: Sequence[str], checks: Iterable[str]) -> None:
        """An entry is a program, perhaps with its first arguments. The checks are allowed too."""
        self._listed = ", ".join(entries) or "none"
        self._checks = set(checks)
        self._prefixes = [_without_folder(entry.split()) for entry in (*entries, *_SHELL_BUILTINS)]
        self._prefixes += [
            words for check in self._checks for words in _commands(shell.parse(check))
        ]

    def why_denied(self, line: str) -> str | None:
        if line.strip() in self._checks:
            return None
        if (tree := shell.parse(line)).has_error:
            return "this cannot be read as a command line"
        for words in _commands(tree):
            if not any(words[: len(prefix)] == prefix for prefix in self._prefixes):
                return f"`{words[0]}` is not allowed like this; the allowed are {self._listed}"
        return None


def _commands(root: "Node") -> Iterator[list[str]]:
    """The words of each, wherever it stands: in a pipe, a loop or a substitution."""
    pending = [root]
    while pending:
        node = pending.pop()
        pending += reversed(node.children)
        if node.type == "command":
            parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
            yield _without_folder([shell.word(part) for part in parts])


def _without_folder(words: list[str]) -> list[str]:
    """A program is known by its name, wherever it lies."""
    return [PurePosixPath(words[0]).name or words[0], *words[1:]] if words else [":"]
