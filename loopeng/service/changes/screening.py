"""Finds the open changes that new commits on their target cannot have merged or put in conflict.

It runs git three times for any number of changes. Where it is unsure, `observe` looks closely.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from loopeng.domain.change import Change
from loopeng.domain.diff import FileDiff
from loopeng.service.changes import transitions
from loopeng.service.context import Service
from loopeng.service.source import Source
from loopeng.store import diffs
from loopeng.workspace import git_history


class Paths:
    """Some files, and the folders that they are in."""

    def __init__(self, files: Iterable[str]) -> None:
        self.files, self.folders = set(files), set[str]()
        for path in self.files:
            while (path := path.rpartition("/")[0]) and path not in self.folders:
                self.folders.add(path)
        self.all = self.files | self.folders


def pass_unaffected(service: Service, opened: Sequence[Change], source: Source) -> set[str]:
    """Records that the unaffected changes have seen the base, and returns their ids."""
    base, git, by_seen = source.base.commit, source.mirror.git, defaultdict(list)
    for change in opened:
        # A conflict can end, and a person's commits can arrive, in ways that no path shows.
        is_plain = not (change.conflicts or change.human_tip)
        is_in_place = source.listing.tip(change.branch) == change.head
        if is_plain and is_in_place and change.base_seen and change.base_seen != base:
            by_seen[change.base_seen].append(change)
    if not by_seen:
        return set()
    with service.db.transaction(read_only=True) as db:
        stored = diffs.of_changes(db, [one.id for group in by_seen.values() for one in group])
    passed = []
    for seen, group in by_seen.items():
        if not (new := git_history.summary_of(git, seen, base)):
            continue
        known = [(one, diff) for one in group if (diff := stored.get((one.id, one.head)))]
        gone = git_history.deleted_since(git, {diff.base for _, diff in known}, base)
        touched = Paths(new.paths)
        for change, diff in known:
            is_named = change.id in new.text or change.head in new.text
            if not (is_named or may_affect(diff.files, touched, gone[diff.base])):
                passed.append(change)
    if passed:
        with service.db.transaction() as db:
            transitions.record_unaffected(db, passed, base)
    return {change.id for change in passed}


def may_affect(files: Sequence[FileDiff], touched: Paths, gone: Collection[str]) -> bool:
    """Whether new commits that touch these paths may alter how a change's files merge.

    `gone` has the files and folders that the target has lost since the change's base. Git follows
    renames of both, so an edit under another name may then conflict.
    """
    own = Paths(path for file in files for path in (file.path, file.old_path) if path)
    removed = Paths(file.old_path or file.path for file in files if file.old_path or not file.mode)
    return (
        not files
        or not own.files.isdisjoint(touched.all)
        or not own.folders.isdisjoint(touched.files)
        or not own.all.isdisjoint(gone)
        or not removed.folders.isdisjoint(touched.folders)  # the change may rename a folder
    )
