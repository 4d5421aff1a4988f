"""Checks a command line of the built-in agent against `allow.commands`.

This only guides a well-behaved agent, since an allowed program can start any other. The security
boundary is the sandbox.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from loopeng.domain import shell

if TYPE_CHECKING:
    from tree_sitter import Node

# Shell built-ins that start no program.
_SHELL_BUILTINS = (
    *("cd", "pwd", "echo", "printf", "test", "[", "true", "false", ":", "set", "read", "exit"),
    *("break", "continue", "wait"),
)


class CommandAllowlist:
    def __init__(self, entries: Sequence[str], checks: Iterable[str]) -> None:
        """Each entry is a program, with optional first arguments. `checks` are allowed too."""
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
                return f"`{words[0]}` is not allowed like this; allowed commands: {self._listed}"
        return None


def _commands(root: "Node") -> Iterator[list[str]]:
    """Yields the words of every command, including those in pipes, loops and substitutions."""
    pending = [root]
    while pending:
        node = pending.pop()
        pending += reversed(node.children)
        if node.type == "command":
            parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
            yield _without_folder([shell.word(part) for part in parts])


def _without_folder(words: list[str]) -> list[str]:
    """Removes the folder from the program's path, so that only its name is compared."""
    return [PurePosixPath(words[0]).name or words[0], *words[1:]] if words else [":"]
