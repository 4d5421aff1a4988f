"""Finds the skips, `noqa` comments and the like that a candidate adds."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import re2

from loopeng.domain import syntax
from loopeng.domain.globs import Globs
from loopeng.domain.text import one_line
from loopeng.gate.definitions import definitions_not_in
from loopeng.gate.inline.reader import is_inside, test_ranges
from loopeng.gate.layout import LANGUAGES, Layout
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.tree import Edit

if TYPE_CHECKING:
    from tree_sitter import Node

_STRINGS = ("string_content", "string_fragment", "string_literal_content", "heredoc_body")
_CHANGELOG = re2.compile(r"(?i)(^|/)(change(s|log|set)|\.changeset|history|news|release.?notes)\b")
# The kinds of pattern in `layouts.toml`.
_ABOUT_TESTS = ("skips", "focus")
_KINDS = (*_ABOUT_TESTS, "suppressions", "file_wide", "hiding")


@dataclass(frozen=True, eq=False)
class _Pattern:
    kind: str
    regex: Any


Found = dict[_Pattern, list[int]]  # where each pattern matches, in bytes


def added_suppressions(edits: Sequence[Edit], layout: Layout, deadline: Deadline) -> Iterator[str]:
    """Yields a reason for each pattern that is more frequent. Removing one allows no other."""
    own = [_Pattern("own", re2.compile(re2.escape(t.encode()))) for t in layout.own_suppressions]
    added = defaultdict[_Pattern, Counter[Edit]](Counter)
    places: dict[Edit, Found] = {}
    for edit in edits:
        deadline.check()
        usual = [one for applies, patterns in _usual() if applies(edit.path) for one in patterns]
        is_changelog = not usual and _CHANGELOG.search(edit.path.encode(errors="replace").decode())
        was, places[edit] = _counted(edit, [] if is_changelog else [*usual, *own], layout)
        for pattern, offsets in places[edit].items():
            added[pattern][edit] = len(offsets) - len(was[pattern])
    for pattern, by_file in added.items():
        if (more := by_file.total()) > 0:
            [(edit, _)] = by_file.most_common(1)
            yield f"{more} more than at the base, such as {_example(edit, places[edit][pattern])}"


@cache
def _usual() -> list[tuple[Callable[[str], bool], list[_Pattern]]]:
    """Returns, for each language, a test for its files and its patterns."""
    return [
        (
            Globs(language["code"]).match,
            [
                # Tools take any Unicode space, and RE2's `\s` is only ASCII.
                _Pattern(kind, re2.compile(text.replace(r"\s", r"[\s\pZ]").encode()))
                for kind in _KINDS
                for text in language.get(kind, ())
            ],
        )
        for language in LANGUAGES.values()
    ]


def _counted(edit: Edit, patterns: Sequence[_Pattern], layout: Layout) -> tuple[Found, Found]:
    """Returns the matches that count before and after the edit, of patterns that have changed."""
    is_test = layout.is_test(edit.path)
    was: Found = {}
    now: Found = {}
    for pattern in patterns:
        is_allowed_in_new_file = pattern.kind == "hiding" or (is_test and pattern.kind != "focus")
        if is_allowed_in_new_file and None in (edit.before, edit.after):
            continue
        old, new = (_offsets(pattern, content) for content in (edit.before, edit.after))
        if len(old) != len(new) or (is_test and old):  # one may have moved to an old test
            was[pattern], now[pattern] = old, new
    before, after = edit.before or b"", edit.after or b""
    return (
        _that_count(was, edit.path, before, after, is_test),
        _that_count(now, edit.path, after, before, is_test),
    )


def _offsets(pattern: _Pattern, content: bytes | None) -> list[int]:
    return [found.start() for found in pattern.regex.finditer(content or b"")]


def _that_count(found: Found, path: str, content: bytes, other: bytes, is_test: bool) -> Found:
    """Leaves out matches in strings, and in test code that the other version does not have."""
    offsets = sorted(offset for each in found.values() for offset in each)
    if not offsets:
        return found
    language = syntax.language_of(path)
    nodes = list(syntax.nodes_at(syntax.parse(language, content), offsets)) if language else []
    strings, comments = _spans(nodes, _STRINGS), _spans(nodes, ("comment",))
    tests = [range(len(content))] if is_test else test_ranges(path, content)
    in_tests = any(is_inside(offset, tests) for offset in offsets)
    new = definitions_not_in(language, content, other) if language and in_tests else []

    def counts(kind: str, offset: int) -> bool:
        is_code = kind in _ABOUT_TESTS or (language == "rust" and kind != "own")
        if is_inside(offset, strings) or (is_code and is_inside(offset, comments)):
            return False
        if not is_inside(offset, tests):
            return kind not in _ABOUT_TESTS
        return kind in ("focus", "file_wide", "hiding") or not is_inside(offset, new)

    return {one: [at for at in each if counts(one.kind, at)] for one, each in found.items()}


def _spans(nodes: Sequence["Node"], types: tuple[str, ...]) -> list[range]:
    spans: list[range] = []
    for node in nodes:
        if node.type.endswith(types) and not (spans and node.start_byte in spans[-1]):
            spans.append(range(node.start_byte, node.end_byte))
    return spans


def _example(edit: Edit, offsets: Sequence[int]) -> str:
    """Returns the first match on a new line, or else the first above another line than before."""
    after, old = edit.after or b"", [*(edit.before or b"").split(b"\n"), b""]
    lines, old_lines, old_pairs = [*after.split(b"\n"), b""], set(old), set(pairwise(old))
    numbers = set(accumulate(after.count(b"\n", *between) for between in pairwise([0, *offsets])))
    number = min(
        sorted(numbers),
        key=lambda n: (lines[n] in old_lines, (lines[n], lines[n + 1]) in old_pairs),
    )
    text = lines[number][:1000].decode(errors="replace")
    return f"{edit.path}:{number + 1}: {one_line(text, 120)}"
