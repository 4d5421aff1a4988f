"""Parses source code with tree-sitter."""

import importlib
import posixpath
from functools import cache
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


def language_of(path: str) -> str | None:
    return LANGUAGES.get(posixpath.splitext(path)[1])


def parse(language: str, source: bytes) -> "Node":
    """Returns the syntax tree. Invalid text gives a tree with `has_error`, and never raises."""
    import tree_sitter

    return tree_sitter.Parser(_grammar(language)).parse(source).root_node


@cache
def _grammar(language: str) -> "Language":
    import tree_sitter

    package = "typescript" if language == "tsx" else language
    module = importlib.import_module(f"tree_sitter_{package}")
    # A package with several grammars has a function for each.
    load = getattr(module, f"language_{language}", None) or module.language
    return tree_sitter.Language(load())
