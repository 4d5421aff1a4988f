"""A base and a candidate in real git, as the gate's rules get them. No check is run."""

import os
from functools import cached_property

from loopeng.domain.fleet import Repo
from loopeng.domain.loop import Allow, Guard
from loopeng.gate import rules
from loopeng.gate.layout import layout_for
from loopeng.gate.protected import ProtectedFiles
from loopeng.gate.split import Split
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.fetcher import Fetcher
from loopeng.workspace.mirror import Base, Mirror
from loopeng.workspace.staging import Staging
from loopeng.workspace.tree import Tree
from loopeng.workspace.worktree import Worktree


class Candidate:
    """`before` is the base's files, and `after` the changed ones. None deletes a file."""

    def __init__(self, folder, before, after, **guard):
        mirror = Mirror(folder, "/unused", Deadline())
        mirror.git.init_bare()
        (mirror.path / "tags").touch()
        base = _commit(mirror.git, before)
        self.commit = _commit(mirror.git, after, base)
        self.staging = Staging(folder / "run", mirror)
        fetcher = Fetcher(mirror.home, Repo(url=mirror.url))
        self.worktree = Worktree(self.staging, Base(commit=base, branch="main"), None, fetcher, {})
        self.base = base
        self.layout = layout_for(Guard(**guard))
        self.protected = ProtectedFiles(self.layout, self.worktree.base_tree, [])

    @cached_property
    def edits(self):
        return self.staging.edits(self.base, self.commit)

    @cached_property
    def split(self):
        return Split(self.commit, self.edits, self.protected, self.layout, self.worktree)

    @property
    def parts(self):
        return {part: [edit.path for edit in edits] for part, edits in self.split.parts.items()}

    @property
    def refusals(self):
        found = rules.gate_edits(self.edits, self.protected, self.layout)
        return {one.kind: one.why for one in found}

    def broken_rules(self, **allow):
        return dict(rules.broken_rules(Allow(**allow), self.edits, self.commit, self.worktree))

    def files(self, *parts, source=True):
        tree = Tree(self.staging.git, self.split.commit_with(parts, source))
        return {path: os.fsdecode(content) for path, content in tree.contents(list(tree)).items()}


def _commit(git, files, parent=None):
    stream = [b"commit refs/heads/main\nmark :1\ncommitter a <a@b> 0 +0000\ndata 0\n"]
    stream += [b"from %b\n" % parent.encode()] if parent else []
    for path, content in files.items():
        name = b'"%b"' % b"".join(b"\\%03o" % byte for byte in os.fsencode(path))
        if content is None:
            stream.append(b"D %b\n" % name)
        else:
            mode = b"120000" if isinstance(content, os.PathLike) else b"100644"
            data = os.fsencode(content)
            stream.append(b"M %b inline %b\ndata %d\n%b\n" % (mode, name, len(data), data))
    return git.line("fast-import", "--quiet", stdin=b"".join([*stream, b"\nget-mark :1\n"]))
