"""Finds the snapshots that Jest, Vitest, insta and similar tools write into a test's own code."""

import re2

from loopeng.domain import syntax

_SCRIPT = re2.compile(rb"InlineSnapshot(\()")
# In each pattern, the group is the first character of the snapshot.
_STARTS = {
    **dict.fromkeys(("javascript", "typescript", "tsx"), _SCRIPT),
    "python": re2.compile(rb"\bsnapshot(\()"),
    "rust": re2.compile(rb"(?:@|\bexpect!)([r\"\[])"),
}
_VALUES = ("arguments", "argument_list", "token_tree", "string_literal", "raw_string_literal")


def differ_only_in_snapshots(path: str, before: bytes, after: bytes) -> bool:
    language = syntax.language_of(path) or ""
    if language not in _STARTS or (language == "python" and b"inline_snapshot" not in before):
        return False
    if not _STARTS[language].search(before):
        return False
    return _around_snapshots(language, before) == _around_snapshots(language, after)


def _around_snapshots(language: str, content: bytes) -> list[bytes]:
    starts = {found.start(1) for found in _STARTS[language].finditer(content)}
    pieces, done = [], 0
    for node in syntax.nodes_at(syntax.parse(language, content), sorted(starts)):
        if node.type in _VALUES and node.start_byte in starts and node.start_byte >= done:
            pieces.append(content[done : node.start_byte])
            done = node.end_byte
    return [*pieces, content[done:]]
