"""Parses shell commands with tree-sitter's grammar for Bash."""

import posixpath
import shlex
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from loopeng.domain import syntax

if TYPE_CHECKING:
    from tree_sitter import Node

UNKNOWN = "$unknown"  # stands for the output of a command substitution
_MAX_CHARACTERS, _MAX_DEPTH = 500_000, 100
_MAX_WORD = 10_000  # shlex takes quadratic time


def parse(text: str) -> "Node":
    """Returns the syntax tree. Text that is too long or too deeply nested gives only an error."""
    if len(text) <= _MAX_CHARACTERS:
        root = syntax.parse("bash", text.encode(errors="replace"))
        if _depth_in_commands(root) <= _MAX_DEPTH:
            return root
    return syntax.parse("bash", b")")


def _depth_in_commands(root: "Node") -> int:
    """Returns how deeply a command's words nest. They are read recursively, and lists are not."""
    deepest, pending = 0, [(root, 0)]
    while pending:
        node, depth = pending.pop()
        depth += bool(depth) or node.type in ("command", "file_redirect")
        deepest = max(deepest, depth)
        pending += [(child, depth) for child in node.named_children]
    return deepest


def words(command: "Node", variables: Mapping[str, str]) -> list[str]:
    """Returns a command's program and arguments, without quotes and with `variables` expanded.

    Standard input counts as an argument: `sh < a` gives `sh a`, and a heredoc gives `sh -c TEXT`.
    """
    parts = [*command.children_by_field_name("name"), *command.children_by_field_name("argument")]
    heredocs = []
    for redirect in _redirects(command):
        # The grammar takes arguments that follow a redirect for more of its destinations.
        is_input = redirect.children[0].type == "<"
        parts += redirect.children_by_field_name("destination")[0 if is_input else 1 :]
        heredocs += [_text(one) for one in redirect.children if one.type == "heredoc_body"]
    found = [word for part in parts for word in _unquote(_expand(part, variables))]
    return [*found, "-c", heredocs[-1]] if found and heredocs else found


def word(node: "Node") -> str:
    """Returns a node's text without its quotes. Variables are not expanded."""
    return " ".join(_unquote(_text(node)))


def _redirects(command: "Node") -> Iterator["Node"]:
    """In the tree, the redirects of `a && b < c` belong to the whole list."""
    yield from command.children_by_field_name("redirect")
    while command.parent and not command.next_sibling:
        command = command.parent
    if command.parent and command.parent.type == "redirected_statement":
        yield from command.parent.children_by_field_name("redirect")


def _expand(node: "Node", variables: Mapping[str, str]) -> str:
    if node.type in ("simple_expansion", "expansion"):
        return variables.get(_text(node).strip("${}").removesuffix("[0]"), _text(node))
    if node.type == "command_substitution":
        match [word for command in node.named_children for word in words(command, variables)]:
            case ["dirname", *_, path]:
                return posixpath.dirname(path)
            case ["pwd"]:
                return "."
        return UNKNOWN
    data = node.text or b""
    for child in reversed(node.named_children):
        start, end = child.start_byte - node.start_byte, child.end_byte - node.start_byte
        data = data[:start] + _expand(child, variables).encode(errors="replace") + data[end:]
    return data.decode(errors="replace")


def _unquote(text: str) -> list[str]:
    if len(text) > _MAX_WORD:
        return [text]
    try:
        return shlex.split(text.replace("\\\n", ""))
    except ValueError:
        return [text]


def _text(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")
