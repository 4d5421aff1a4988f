"""Chooses small faults to add to code: one changed operator, constant or keyword each."""

import ast
import random
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from pygments.lexers import find_lexer_class_for_filename
from pygments.token import Comment, Number, String

SOURCE = (
    *(".py", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx", ".go", ".rs", ".java", ".kt", ".cs"),
    *(".c", ".cc", ".cpp", ".rb", ".php", ".swift", ".sh"),
)
_PAIRS = (
    *(("==", "!="), ("===", "!=="), ("<", "<="), (">", ">="), ("+", "-"), ("+=", "-="), ("*", "/")),
    *(("and", "or"), ("&&", "||"), ("True", "False"), ("true", "false"), ("min", "max")),
    *(("any", "all"), ("break", "continue"), ("-eq", "-ne"), ("-lt", "-le"), ("-gt", "-ge")),
)
_SWAPS = {**dict(_PAIRS), **{second: first for first, second in _PAIRS}, "not": "", "//": "*"}


@dataclass(frozen=True)
class Fault:
    path: str
    start: int
    old: str
    new: str

    def apply(self, text: str) -> str:
        return text[: self.start] + self.new + text[self.start + len(self.old) :]

    def describe(self, text: str) -> str:
        line = text.count("\n", 0, self.start) + 1
        change = f"to `{self.new}`" if self.new else "removed"
        return f"{self.path}:{line}: `{self.old}` {change}"


def choose(sources: Mapping[str, str], number: int, seed: int) -> list[Fault]:
    """Returns random faults. Every possible place in the code is equally likely."""
    places = [fault for path in sorted(sources) for fault in _places(path, sources[path])]
    random.Random(seed).shuffle(places)
    valid = (one for one in places if _still_parses(one.path, one.apply(sources[one.path])))
    return list(islice(valid, number))


def _places(path: str, text: str) -> Iterator[Fault]:
    lexer = find_lexer_class_for_filename(path)
    for start, word in _code_words(lexer().get_tokens_unprocessed(text) if lexer else ()):
        is_spaced = text[start - 1 : start].isspace() and text[start + len(word) :][:1].isspace()
        if word.isascii() and word.isdigit() and len(word) < 10:
            yield Fault(path, start, word, str(int(word) + 1))
        # Without spaces around it, `<` or `*` is more often a type or a pointer than arithmetic.
        elif word in _SWAPS and (word.isalpha() or is_spaced or len(word) > 1):
            yield Fault(path, start, word, _SWAPS[word])


def _code_words(tokens: Iterable[tuple[int, Any, str]]) -> Iterator[tuple[int, str]]:
    """Yields the tokens outside strings and comments, with operators such as `<=` joined."""
    pending: tuple[int, str] | None = None
    for start, kind, word in tokens:
        is_code = kind not in String and kind not in Comment
        if is_code and word and not word.strip("=!<>+-*/&|"):
            pending = (pending[0], pending[1] + word) if pending else (start, word)
            continue
        if pending:
            yield pending
        pending = None
        if is_code and (kind in Number or not word.isdigit()):
            yield start, word


def _still_parses(path: str, text: str) -> bool:
    """Whether the file is still valid. Syntax errors are too easy for a gate to catch."""
    if not path.endswith(".py"):
        return True
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(text)
    except (SyntaxError, ValueError):
        return False
    return True
