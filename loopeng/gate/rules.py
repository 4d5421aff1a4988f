"""The gate's rules about a candidate's diff: allowed paths, size, contents and suppressions."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import AnyStr

from pathspec import GitIgnoreSpec

from loopeng.domain.loop import Allow, EditKind
from loopeng.domain.text import one_line, some
from loopeng.domain.units import show_size
from loopeng.gate.layout import Layout
from loopeng.gate.protected import ProtectedFiles
from loopeng.workspace.tree import Edit, follow
from loopeng.workspace.worktree import Worktree

# The first line alone is often a constant in code that reads keys, so the body must follow.
_PRIVATE_KEY = re.compile(
    rb"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----[\s\S]{0,200}?[A-Za-z0-9+/]{40}"
)


@dataclass(frozen=True)
class Refusal:
    rule: str
    kind: EditKind
    why: str


def gate_edits(
    edits: Sequence[Edit], protected: ProtectedFiles, layout: Layout
) -> Iterator[Refusal]:
    """Finds the edits that are refused unless `allow.gate_edits` has their kind."""
    reasons = {edit.path: why for edit in edits if (why := protected.why_protected(edit))}
    for kind in (EditKind.SETTINGS, EditKind.CI):
        changed = [f"{p} {why}" for p, why in reasons.items() if layout.protected_kind(p) is kind]
        if changed:
            why = f"protected files may not change: {some(changed, '; ')}"
            yield Refusal("protected", kind, why)
    if added := list(added_suppressions(edits, layout)):
        why = f"fix the cause, and add no suppression: {some(added, '; ')}"
        yield Refusal("suppressions", EditKind.SUPPRESSIONS, why)


def broken_rules(
    allow: Allow, edits: Sequence[Edit], commit: str, worktree: Worktree
) -> Iterator[tuple[str, str]]:
    """The name and the reason of each broken rule. `allow.gate_edits` lifts none of these."""
    paths = [edit.path for edit in edits]
    if own := [path for path in paths if path.lower().partition("/")[0] == ".loopeng"]:
        yield "protected", f"a maker may never edit .loopeng/, but it changed {some(own)}"
    if allow.paths is not None:
        allowed = GitIgnoreSpec.from_lines(allow.paths)
        if outside := [path for path in paths if not allowed.match_file(path)]:
            patterns = ", ".join(allow.paths) or "nothing"
            yield "allow.paths", f"only {patterns} may change, but it changed {some(outside)}"
    if errors := [*_forbidden(allow, edits, worktree), *_links_out(edits, worktree)]:
        yield "contents", some(errors, "; ")
    elif allow.max_lines is not None:
        lines = worktree.staging.lines_changed(worktree.base.commit, commit)
        if lines.total() > allow.max_lines:
            most = ", ".join(f"{number} in {path}" for path, number in lines.most_common(3))
            why = f"it changed {lines.total()} lines, and {allow.max_lines} are allowed: {most}"
            yield "allow.max_lines", f"{why}. Files that tools wrote count, unless git ignores them"


def _forbidden(allow: Allow, edits: Sequence[Edit], worktree: Worktree) -> Iterator[str]:
    for edit in edits:
        before, after = edit.before or b"", edit.after or b""
        if len(after) > allow.max_file >= len(before):
            yield f"{edit.path} is larger than `allow.max_file`, {show_size(allow.max_file)}"
        if len(after) == worktree.repo.limits.file // 512 * 512 != len(before):
            yield f"{edit.path} was cut off at `limits.file`"
        if _added(_PRIVATE_KEY, before, after) > 0:
            yield f"{edit.path} now contains a private key"
        name = edit.path.encode(errors="replace") if edit.before is None else b""
        for secret in worktree.secrets.found_in(name + after) - worktree.secrets.found_in(before):
            yield f"{edit.path} now contains the secret {secret}"
        if edit.before is None and worktree.is_from_setup(edit.path):
            yield f"{edit.path} was made by `setup`"


def _links_out(edits: Sequence[Edit], worktree: Worktree) -> Iterator[str]:
    """Finds links that leave the repository. A new link can also redirect an old one."""
    made = (edit for edit in edits if edit.after_mode == Edit.LINK)
    if new := {edit.path: (edit.after or b"").decode(errors="replace") for edit in made}:
        old = worktree.base_tree.links()
        changed = {edit.path for edit in edits}
        links = {path: to for path, to in old.items() if path not in changed} | new
        for path in links:
            if follow(path, links) is None and (path in new or follow(path, old) is not None):
                yield f"{path} is a link out of the repository"


def added_suppressions(edits: Sequence[Edit], layout: Layout) -> Iterator[str]:
    """Finds new skips, `noqa` and the like. Removing one kind does not allow adding another."""
    code = [edit for edit in edits if layout.is_code(edit.path)]
    for patterns, where in ((layout.usual_suppressions, code), (layout.own_suppressions, edits)):
        for pattern in patterns:
            added = {edit: _added(pattern, *edit.texts) for edit in where}
            if (more := sum(added.values())) > 0:
                most = max(added, key=added.__getitem__)
                yield f"{more} more than at the base, such as {_example(pattern, most)}"


def _added(pattern: re.Pattern[AnyStr], before: AnyStr, after: AnyStr) -> int:
    return len(pattern.findall(after)) - len(pattern.findall(before))


def _example(pattern: re.Pattern[str], edit: Edit) -> str:
    before, after = (text.split("\n") for text in edit.texts)
    old = set(before)
    found = [(n, line) for n, line in enumerate(after, 1) if pattern.search(line)] or [(1, "")]
    number, line = next((one for one in found if one[1] not in old), found[-1])
    return f"{edit.path}:{number}: {one_line(line, 120)}"
