"""What a candidate may touch, and what it may never hold. `allow.gate_edits` lifts none of this."""

import re
from collections.abc import Iterator, Sequence

from pathspec import GitIgnoreSpec

from loopeng.domain.loop import Allow
from loopeng.domain.run import CheckResult
from loopeng.domain.text import some
from loopeng.domain.units import show_size
from loopeng.workspace.tree import Edit, follow
from loopeng.workspace.worktree import Worktree

# The first line alone is often a constant in code that reads keys, so the body must follow.
_PRIVATE_KEY = re.compile(
    rb"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----[\s\S]{0,200}?[A-Za-z0-9+/]{40}"
)


def broken_rules(
    allow: Allow, edits: Sequence[Edit], commit: str, worktree: Worktree
) -> Iterator[CheckResult]:
    paths = [edit.path for edit in edits]
    if own := [path for path in paths if path.lower().partition("/")[0] == ".loopeng"]:
        yield CheckResult.failed_rule(
            "protected", f"a maker may never edit .loopeng/, but it changed {some(own)}"
        )
    if allow.paths is not None:
        allowed = GitIgnoreSpec.from_lines(allow.paths)
        if outside := [path for path in paths if not allowed.match_file(path)]:
            patterns = ", ".join(allow.paths) or "nothing"
            yield CheckResult.failed_rule(
                "allow.paths", f"only {patterns} may change, but it changed {some(outside)}"
            )
    if faults := [*_forbidden(allow, edits, worktree), *_links_out(edits, worktree)]:
        yield CheckResult.failed_rule("contents", some(faults, "; "))
    elif allow.max_lines is not None:
        lines = worktree.staging.lines_changed(worktree.base.commit, commit)
        if lines.total() > allow.max_lines:
            most = ", ".join(f"{number} in {path}" for path, number in lines.most_common(3))
            yield CheckResult.failed_rule(
                "allow.max_lines",
                f"it changed {lines.total()} lines, and {allow.max_lines} are allowed: {most}. "
                "What a tool left behind counts too, unless git ignores it",
            )


def _forbidden(allow: Allow, edits: Sequence[Edit], worktree: Worktree) -> Iterator[str]:
    for edit in edits:
        before, after = edit.before or b"", edit.after or b""
        if len(after) > allow.max_file >= len(before):
            yield f"{edit.path} is larger than `allow.max_file`, {show_size(allow.max_file)}"
        if len(after) == worktree.repo.limits.file // 512 * 512 != len(before):
            yield f"{edit.path} was cut off at `limits.file`"
        if len(_PRIVATE_KEY.findall(after)) > len(_PRIVATE_KEY.findall(before)):
            yield f"{edit.path} gains a private key"
        name = edit.path.encode(errors="replace") if edit.before is None else b""
        for secret in worktree.secrets.found_in(name + after) - worktree.secrets.found_in(before):
            yield f"{edit.path} gains the secret {secret}"
        if edit.before is None and worktree.is_from_setup(edit.path):
            yield f"{edit.path} was made by `setup`"


def _links_out(edits: Sequence[Edit], worktree: Worktree) -> Iterator[str]:
    """One new link can also lead an old one out, so all of them are followed."""
    made = (edit for edit in edits if edit.after_mode == Edit.LINK)
    if new := {edit.path: (edit.after or b"").decode(errors="replace") for edit in made}:
        old = worktree.base_tree.links()
        changed = {edit.path for edit in edits}
        links = {path: to for path, to in old.items() if path not in changed} | new
        for path in links:
            if follow(path, links) is None and (path in new or follow(path, old) is not None):
                yield f"{path} is a link out of the repository"
