"""Parses shell commands with tree-sitter's grammar for Bash."""

import shlex
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Node


def parse(text: str) -> "Node":
    """Returns the syntax tree. Invalid text gives a tree with `has_error`, and never raises."""
    import tree_sitter

    return tree_sitter.Parser(_bash()).parse(text.encode(errors="replace")).root_node


def word(node: "Node") -> str:
    """Returns a node's text without its quotes. Variables are not expanded."""
    written = (node.text or b"").decode(errors="replace")
    try:
        return " ".join(shlex.split(written))
    except ValueError:
        return written


@cache
def _bash() -> "Language":
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Language(tree_sitter_bash.language())
