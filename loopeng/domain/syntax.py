"""Parses source code with tree-sitter."""

import importlib
import posixpath
import re
import time
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Node

LANGUAGES = {
    **dict.fromkeys((".py", ".pyi"), "python"),
    **dict.fromkeys((".js", ".mjs", ".cjs", ".jsx"), "javascript"),
    **dict.fromkeys((".ts", ".mts", ".cts"), "typescript"),
    **dict.fromkeys((".sh", ".bash"), "bash"),
    **dict.fromkeys((".cc", ".cpp"), "cpp"),
    ".tsx": "tsx",
    ".go": "go",
    ".rs": "rust",
    ".java": "java",
    ".kt": "kotlin",
    ".cs": "c_sharp",
    ".c": "c",
    ".rb": "ruby",
    ".php": "php",
    ".swift": "swift",
}
_MAX_BYTES, _MAX_NODES = 2_000_000, 100_000  # 10,000 lines of usual code have fewer nodes
_CHUNK_BYTES = 1024
_INDENT = re.compile(rb"[\n\0](?:[ \t\f\r]++|\\\r?\n)++")
_MAX_INDENTS = 300  # Python's grammar crashes the process on code that is nested much deeper
_HEREDOC = re.compile(rb"""<<[-~]?(?:'[^']*|"[^"]*|`[^`]*|[\w\x80-\xff]+)""")
_MAX_HEREDOC_BYTES = 900  # Ruby's grammar crashes the process if the open ones take about 1,024
_ONLY_ASCII = bytes(range(128)).ljust(256, b"_")
# Processor time for one text. Usual code needs less than a third of it.
_MIN_SECONDS, _SECONDS_PER_BYTE, _MAX_SECONDS = 0.1, 1e-6, 0.4


def language_of(path: str) -> str | None:
    return LANGUAGES.get(posixpath.splitext(path)[1])


@lru_cache(maxsize=4)  # several rules read the same two versions of a file
def parse(language: str, source: bytes) -> "Node":
    """Returns the syntax tree, in bounded time. Invalid text gives a tree with `has_error`.

    Text that is too large or too slow to parse gives a tree that holds only an error.
    """
    import tree_sitter

    parser = tree_sitter.Parser(_grammar(language))
    until = time.thread_time() + min(_MIN_SECONDS + _SECONDS_PER_BYTE * len(source), _MAX_SECONDS)
    is_parsing, gave_up = True, _is_too_large(language, source)
    # Bash's grammar crashes the process on some characters outside ASCII.
    parsed = source.translate(_ONLY_ASCII) if language == "bash" else source

    # tree-sitter holds the GIL, so other threads can run only while it calls this.
    def read(offset: int, _: object) -> bytes:
        nonlocal gave_up
        if gave_up:
            return b""
        if gave_up := is_parsing and time.thread_time() > until:
            return b" "  # tree-sitter crashes if it asks again for half a character, and gets none
        return (parsed if is_parsing else source)[offset : offset + _CHUNK_BYTES]

    root = parser.parse(read).root_node
    is_parsing = False  # `Node.text` calls `read` too
    if gave_up or root.descendant_count > _MAX_NODES:
        return parser.parse(b"<?php )").root_node  # invalid in every language
    return root


def _is_too_large(language: str, source: bytes) -> bool:
    if len(source) > _MAX_BYTES:
        return True
    if language == "ruby":
        return sum(len(start) + 2 for start in _HEREDOC.findall(source)) > _MAX_HEREDOC_BYTES
    return language == "python" and len(set(_INDENT.findall(source))) > _MAX_INDENTS


def stopped_early(root: "Node", source: bytes) -> bool:
    """Whether the tree leaves out the end of the text, as it does when `parse` gives up."""
    return root.end_byte < len(source.rstrip())


def covers(node: "Node", offsets: Sequence[int]) -> bool:
    """Whether one of these sorted byte offsets is inside the node."""
    index = bisect_left(offsets, node.start_byte)
    return index < len(offsets) and offsets[index] < node.end_byte


def nodes_at(root: "Node", offsets: Sequence[int]) -> Iterator["Node"]:
    """Yields each node that covers one of these sorted byte offsets, parents first."""
    pending = [root]
    while pending:
        if covers(node := pending.pop(), offsets):
            yield node
            pending += reversed(node.named_children)


@cache
def _grammar(language: str) -> "Language":
    import tree_sitter

    package = "typescript" if language == "tsx" else language
    module = importlib.import_module(f"tree_sitter_{package}")
    # A package with several grammars has a function for each.
    load = getattr(module, f"language_{language}", None) or module.language
    return tree_sitter.Language(load())
