"""Asks git about a change: whether it merges, which commit merged it, and what reverted it."""

import os
import re
from bisect import bisect_left
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from loopeng.domain.diff import PersonsCommit
from loopeng.domain.inputs import Commit
from loopeng.domain.text import one_line, storable
from loopeng.workspace.git import Git, GitFailed, error_text

TRAILER = "Loopeng-Run"
_MAX_COMMITS = 500
_MAX_PATHS = 200
_LAST_SECOND = 2**37  # a commit can have a later date than Python can


@dataclass(frozen=True)
class Merge:
    tree: str  # has conflict markers in the files that conflict
    conflicts: tuple[str, ...]


@dataclass(frozen=True)
class MergeCommit:
    commit: str
    is_certain: bool  # found by ancestry or by its trailer, and not only by equal content


@dataclass(frozen=True)
class Summary:
    """What some commits hold."""

    text: str  # their ids and messages
    paths: frozenset[str]  # those that any of them changes, against any parent


def merge(git: Git, ours: str, theirs: str) -> Merge:
    done = git.attempt(
        "merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs
    )
    tree, *conflicts = os.fsdecode(bytes(done.stdout.data)).split("\0")
    if done.status not in (0, 1) or not tree:
        raise GitFailed(f"git could not merge (it must be 2.38 or later): {error_text(done)}")
    return Merge(tree, tuple(dict.fromkeys(filter(None, conflicts))))


def tree_of(git: Git, commit: str) -> str:
    return git.line("rev-parse", f"{commit}^{{tree}}")


def message_of(git: Git, commit: str) -> str:
    return git.line("log", "-1", "--format=%B", commit)


def mainline(git: Git, old: str, new: str, *filters: str) -> list[str]:
    """Returns the first-parent commits from `old` to `new`, oldest first: the latest 500."""
    options = ("--first-parent", "--reverse", f"--max-count={_MAX_COMMITS}", f"{old}..{new}")
    return git.line("--literal-pathspecs", "rev-list", *options, *filters).split()


def summary_of(git: Git, old: str, new: str) -> Summary | None:
    """Sums up all commits from `old` to `new`. None if it was rewritten, or there are too many."""
    if not git.is_ancestor(old, new):
        return None
    options = ("-z", "-m", "--raw", "--no-renames", "--ignore-submodules=none")
    listed = git.attempt(
        "log", *options, f"--max-count={_MAX_COMMITS}", "--format=%H %B", f"{old}..{new}"
    )
    texts, paths, records = [], set(), _as_stored(listed.stdout.data)
    for record in records:
        if record.lstrip("\n").startswith(":"):
            paths.add(next(records, ""))
        else:
            texts.append(record)
    is_whole = listed.status == 0 and not listed.stdout.left_out and len(texts) < _MAX_COMMITS
    return Summary("\n".join(texts), frozenset(paths)) if is_whole else None


def deleted_since(git: Git, olds: Collection[str], new: str) -> dict[str, set[str]]:
    """Returns the files and folders that each of `olds` has and `new` lacks, in one git call."""
    options = ("--stdin", "-r", "-t", "-z", "--no-renames", "--ignore-submodules=none")
    pairs = "".join(f"{old} {new}\n" for old in olds).encode()
    # Git takes the second commit as the parent of the first, so what is gone shows as added.
    listed = git("diff-tree", *options, "--name-status", "--diff-filter=A", stdin=pairs)
    records = _as_stored(listed)
    found: dict[str, set[str]] = {old: set() for old in olds}
    paths: set[str] = set()
    for record in records:
        if record == "A":
            paths.add(next(records))
        else:
            paths = found[record]
    return found


def _as_stored(output: bytes | bytearray) -> Iterator[str]:
    """Yields NUL-separated records, with paths spelled as in a stored diff."""
    return (storable(one.decode(errors="backslashreplace")) for one in output.split(b"\0")[:-1])


def find_merge_commit(git: Git, base: str, work: str, main: str, run_id: str) -> MergeCommit | None:
    """Finds the commit that brought `work` into `main`, by a merge, a squash or a rebase."""
    if git.is_ancestor(work, main):
        line = mainline(git, base, main) or [main]
        first = bisect_left(line, True, key=lambda commit: git.is_ancestor(work, commit))
        return MergeCommit(line[first], is_certain=True)
    named = mainline(git, base, main, "--fixed-strings", f"--grep={TRAILER}: {run_id}")
    paths = git.records("diff-tree", "-r", "-z", "--name-only", base, work)[:_MAX_PATHS]
    # Ancestry and patch ids both miss a squash. But after one, merging again changes nothing.
    for commit in mainline(git, base, main, "--", *paths):
        if merge(git, commit, work) == Merge(tree_of(git, commit), ()):
            return MergeCommit(commit, is_certain=bool(named))
    return MergeCommit(named[-1], is_certain=True) if named else None


def is_amended(git: Git, base: str, head: str, merged_as: str) -> bool:
    """Whether `merged_as` differs from a clean merge of the change into what came before it."""
    length = git.line("rev-list", "--count", f"{base}..{head}")  # a rebase repeats each commit
    before = git.line("rev-list", "--first-parent", "--skip=1", f"--max-count={length}", merged_as)
    parents = git.line("rev-parse", f"{merged_as}^@").split()
    if len(parents) > 2:  # an octopus merge, which git makes only if nothing conflicts
        return head not in parents
    # Skip parents that contain the change: they may also have a person's commit on top of it.
    without = [at for at in {*parents, *before.split()} if not git.is_ancestor(head, at)]
    exact = Merge(tree_of(git, merged_as), ())
    return all(merge(git, at, head) != exact for at in without)


def reverted_commits(git: Git, commit: str) -> set[str]:
    """Returns the commits that `git revert` messages name, in `commit` or what it merges."""
    output = git.line("log", "--format=%B", f"--max-count={_MAX_COMMITS}", f"{commit}^..{commit}")
    return set(re.findall(r"This reverts commit ([0-9a-f]{40,64})", output))


def author_of(git: Git, commit: str) -> str:
    return git.line("log", "-1", "--format=%an", commit)


def merge_base(git: Git, one: str, other: str) -> str | None:
    found = git.attempt("merge-base", one, other)
    return found.stdout.text.strip() if found.status == 0 else None


def commits_of_people(git: Git, tip: str, ours: str, *known: str) -> tuple[PersonsCommit, ...]:
    """Returns the commits of `tip` that neither the loop's commit nor `known` has.

    They are the latest 500, oldest first.
    """
    form = "--format=%x00%x00%H%x00%ae%x00%an%x00%cn%x00%ct%x00>%s"
    options: tuple[str, ...] = (
        "-z",
        "--name-only",
        "--no-renames",
        "--reverse",
        f"--max-count={_MAX_COMMITS}",
    )
    options += ("-c",)  # for a merge, the files that differ from every parent
    output = git("log", form, *options, tip, "--not", ours, *known).decode(
        errors="backslashreplace"
    )
    found, entries = [], re.split("\0\0+(?=[0-9a-f]{40,64}\0)", output)[1:]
    our_email = git.line("log", "-1", "--format=%ae", ours) if entries else ""
    for entry in entries:
        commit, email, author, committer, time, subject, *paths = entry.split("\0")
        who = committer if email == our_email else author  # `git commit --amend` keeps the author
        at = datetime.fromtimestamp(min(int(time or 0), _LAST_SECOND), UTC)
        paths = [path.removeprefix("\n") for path in paths if path]
        found.append(
            PersonsCommit(id=commit, who=who, at=at, subject=subject[1:], paths=tuple(paths))
        )
    return tuple(found)


def new_commits(git: Git, old: str, new: str) -> list[Commit]:
    """Returns the first-parent commits from `old` to `new`, newest first: the latest 500."""
    options = ("--first-parent", f"--max-count={_MAX_COMMITS}", "--format=%H%x00%an%x00%s")
    # If the branch was rewritten, the mirror may no longer have `old`.
    listed = (
        git.attempt("log", "--ignore-missing", *options, new, f"^{old}") if old != new else None
    )
    lines = bytes(listed.stdout.data).decode(errors="replace").split("\n") if listed else ()
    fields = (line.split("\0", 2) for line in lines if line)
    return [Commit(id=id_, who=who, subject=one_line(subject)) for id_, who, subject in fields]


def change_id_of(git: Git, commit: str) -> str:
    """Returns the id of the change in the commit's trailer, or an empty string."""
    named = git.line("log", "-1", f"--format=%(trailers:key={TRAILER},valueonly)", commit)
    return named.partition("\n")[0]
