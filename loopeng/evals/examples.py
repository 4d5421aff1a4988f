"""The examples in a docstring, as people write them: `>>> f(1)` above `2`, or `f(1) => 2`."""

import ast
import re
from collections.abc import Iterator

_GIVES = re.compile(
    r"[ \t]*(?:#[ \t]*)?(?:=+>?|-+>|➞|→|(?:should[ \t]+)?returns?:?|\n)\s*(?P<value>.+)"
)
_MAX_EXAMPLE_LENGTH = 500


def in_text(text: str, function: str) -> list[tuple[str, str]]:
    """Each call and the literal that it is said to give. Whether it does is not known here."""
    return list(dict.fromkeys(_examples(text.replace("\r\n", "\n"), function)))


def _examples(text: str, function: str) -> Iterator[tuple[str, str]]:
    for found in re.finditer(rf">>> *|(?<!def )\b(?={re.escape(function)} ?\()", text):
        rest = text[found.end() :][:_MAX_EXAMPLE_LENGTH]
        ends = (bracket.end() for bracket in re.finditer(r"\)", rest))
        call = next((rest[:end] for end in ends if _is_call(rest[:end])), "")
        gives = _GIVES.match(rest, len(call))
        if function in call and gives and (value := _literal(gives["value"])):
            yield call, value


def _is_call(text: str) -> bool:
    try:
        return isinstance(ast.parse(text, mode="eval").body, ast.Call)
    except (SyntaxError, ValueError):
        return False


def _literal(text: str) -> str | None:
    text = text.strip().removesuffix(".")
    try:
        return repr(ast.literal_eval({"true": "True", "false": "False"}.get(text, text)))
    except (SyntaxError, ValueError, TypeError):
        return None
