"""Finds the assertions in code that is not a test."""

from collections.abc import Sequence

import re2

from loopeng.domain import syntax
from loopeng.gate.inline.reader import is_inside, test_ranges
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.tree import Edit

_ASSERTION = re2.compile(
    rb"(?m)^[ \t]*(assert[ (]|raise AssertionError)|\b(debug_)?assert(_eq|_ne)?!"
    rb"|\bassert(\.\w+)?\(|\.assert[A-Z_]\w*\(|[^.\w]expect\(|\.(strict|deep|deepStrict)Equal\("
)
_BLOCKS = ("block", "statement_block", "module", "program", "source_file")
_FUNCTIONS = {
    *("function_definition", "function_item", "function_declaration", "function_expression"),
    *("arrow_function", "method_definition"),
}


def removed_from(edits: Sequence[Edit], deadline: Deadline) -> list[str]:
    """Returns the files that have lost assertions, unless the edits add as many as they remove."""
    lost = {}
    for edit in (edit for edit in edits if syntax.language_of(edit.path)):
        deadline.check()
        was, now = (len(_offsets(edit.path, content)) for content in (edit.before, edit.after))
        lost[edit.path] = was - now
    return [path for path in lost if lost[path] > 0] if sum(lost.values()) > 0 else []


def has_checking_function(path: str, content: bytes) -> bool:
    """Whether a function, or the file, ends with an assertion. The product's own come earlier."""
    if not ((language := syntax.language_of(path)) and (offsets := _offsets(path, content))):
        return False
    pending = [(syntax.parse(language, content), True)]
    while pending:
        node, is_last = pending.pop()
        is_last = is_last or node.type in _FUNCTIONS
        parts = [child for child in node.named_children if not child.type.endswith("comment")]
        asserting = [part for part in parts if syntax.covers(part, offsets)]
        is_block = node.type in _BLOCKS
        if is_last and not (asserting or is_block):
            return True
        pending += [(part, is_last and (part == parts[-1] or not is_block)) for part in asserting]
    return False


def _offsets(path: str, content: bytes | None) -> list[int]:
    """Returns a byte of each assertion that is outside the file's tests."""
    found = [one.end() - 1 for one in _ASSERTION.finditer(content or b"")]
    tests = test_ranges(path, content or b"") if found else []
    return [offset for offset in found if not is_inside(offset, tests)]
