"""The gate's rules about a candidate's diff: allowed paths, size, contents and gate edits."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import re2

from loopeng.domain.edit_kinds import EditKind
from loopeng.domain.globs import Globs
from loopeng.domain.loop import Allow
from loopeng.domain.text import some
from loopeng.domain.units import show_size
from loopeng.gate.layout import Layout
from loopeng.gate.protected import ProtectedFiles
from loopeng.gate.suppressions import added_suppressions
from loopeng.workspace.tree import Edit, follow
from loopeng.workspace.worktree import Worktree

_KEY_HEADER = re2.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----")
_KEY_BODY = re2.compile(rb"[A-Za-z0-9+/]{40}")
_TOOLS_COUNT = "Files that tools wrote count, unless git ignores them"


@dataclass(frozen=True)
class Refusal:
    rule: str
    kind: EditKind
    why: str


def gate_edits(
    edits: Sequence[Edit], protected: ProtectedFiles, layout: Layout
) -> Iterator[Refusal]:
    """Finds the edits that are refused unless `allow.gate_edits` has their kind."""
    reasons = {edit.path: why for edit, why in protected.among(edits).items()}
    for kind in (EditKind.SETTINGS, EditKind.CI):
        changed = [f"{p} {why}" for p, why in reasons.items() if layout.protected_kind(p) is kind]
        if changed:
            why = f"it changed protected files: {some(changed, '; ')}"
            yield Refusal("protected", kind, why)
    if added := list(added_suppressions(edits, layout, protected.base.git.deadline)):
        why = f"it adds a suppression, which fixes no cause: {some(added, '; ')}"
        yield Refusal("suppressions", EditKind.SUPPRESSIONS, why)


def too_many_files(allow: Allow, commit: str, worktree: Worktree) -> str | None:
    """Says why the candidate breaks `allow.max_files`, if it does. No file is read for this."""
    changed = worktree.staging.changed(worktree.base.commit, commit)
    deleted = Counter(old for _, _, old, new in changed.values() if not new.strip("0"))
    added = Counter(new for _, _, old, new in changed.values() if not old.strip("0"))
    number = len(changed) - (deleted & added).total()  # a renamed file is one file
    if number <= allow.max_files:
        return None
    why = f"it changed {number} files, and {allow.max_files} are allowed{_fullest(list(changed))}"
    return f"{why}. {_TOOLS_COUNT}. `allow.max_files: {number}` would allow it"


def _fullest(paths: Sequence[str]) -> str:
    """Names the top folder with most files, or a folder in it that has nine tenths of them."""
    folder = ""
    for _ in range(5):
        rests = [path.removeprefix(folder) for path in paths if path.startswith(folder)]
        inside = Counter(rest.partition("/")[0] for rest in rests if "/" in rest).most_common(1)
        if not inside or (folder and inside[0][1] < 0.9 * len(rests)):
            break
        folder += f"{inside[0][0]}/"
    return folder and f": {sum(path.startswith(folder) for path in paths)} in {folder}"


def broken_rules(
    allow: Allow, edits: Sequence[Edit], commit: str, worktree: Worktree
) -> Iterator[tuple[str, str]]:
    """The name and the reason of each broken rule. `allow.gate_edits` lifts none of these."""
    paths = [edit.path for edit in edits]
    if own := [path for path in paths if path.lower().partition("/")[0] == ".loopeng"]:
        yield "protected", f"a maker may never edit .loopeng/, but it changed {some(own)}"
    if allow.paths is not None:
        allowed = Globs(allow.paths)
        if outside := [path for path in paths if not allowed.match(path)]:
            why = f"only {', '.join(allow.paths) or 'nothing'} may change, but it changed"
            way_out = f"Adding {some([f'/{path}' for path in outside])} to `allow.paths`"
            yield "allow.paths", f"{why} {some(outside)}. {way_out} would allow it"
    if errors := [*_forbidden(allow, edits, worktree), *_links_out(edits, worktree)]:
        yield "contents", some(errors, "; ")
    elif allow.max_lines is not None:
        lines = worktree.staging.lines_changed(worktree.base.commit, commit)
        if (total := lines.total()) > allow.max_lines:
            most = ", ".join(f"{number} in {path}" for path, number in (+lines).most_common(3))
            why = f"it changed {total} lines, and {allow.max_lines} are allowed: {most}"
            way_out = f"`allow.max_lines: {total}` would allow it"
            yield "allow.max_lines", f"{why}. {_TOOLS_COUNT}. {way_out}"


def _forbidden(allow: Allow, edits: Sequence[Edit], worktree: Worktree) -> Iterator[str]:
    for edit in edits:
        worktree.deadline.check()
        before, after = edit.before or b"", edit.after or b""
        if len(after) > allow.max_file >= len(before):
            why = f"{edit.path} is larger than `allow.max_file`, {show_size(allow.max_file)}"
            yield f"{why} (`allow.max_file: {math.ceil(len(after) / 1000)}kB` would allow it)"
        if len(after) == worktree.repo.limits.file // 512 * 512 != len(before):
            yield f"{edit.path} was cut off at `limits.file`"
        if _private_keys(after) > _private_keys(before):
            yield f"{edit.path} now contains a private key"
        name = edit.path.encode(errors="replace") if edit.before is None else b""
        for secret in worktree.secrets.found_in(name + after) - worktree.secrets.found_in(before):
            yield f"{edit.path} now contains the secret {secret}"
        if edit.before is None and worktree.is_from_setup(edit.path):
            yield f"{edit.path} was made by `setup`"


def _private_keys(content: bytes) -> int:
    """The first line alone is often a constant in code that reads keys, so a body must follow."""
    ends = (header.end() for header in _KEY_HEADER.finditer(content))
    return sum(bool(_KEY_BODY.search(content[end : end + 240])) for end in ends)


def _links_out(edits: Sequence[Edit], worktree: Worktree) -> Iterator[str]:
    """Finds links that leave the repository. A new link can also redirect an old one."""
    made = (edit for edit in edits if edit.after_mode == Edit.LINK)
    if new := {edit.path: (edit.after or b"").decode(errors="replace") for edit in made}:
        old = worktree.base_tree.links()
        changed = {edit.path for edit in edits}
        links = {path: to for path, to in old.items() if path not in changed} | new
        for path in links:
            worktree.deadline.check()
            if follow(path, links) is None and (path in new or follow(path, old) is not None):
                yield f"{path} is a link out of the repository"
