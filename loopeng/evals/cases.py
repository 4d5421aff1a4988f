"""The `Case` interface, and the repository that each case runs in."""

import contextlib
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Protocol, Self

from loopeng.agents.skills import Skill
from loopeng.domain.errors import LoopengError
from loopeng.domain.loop import Loop
from loopeng.domain.run import Cause, Halt, Level
from loopeng.domain.units import show_duration
from loopeng.engine.job import Job
from loopeng.service.context import Service
from loopeng.service.source import Source
from loopeng.workspace import cores, files, process
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.mirror import Base, Mirror
from loopeng.workspace.sandbox.interface import Access, Sandbox
from loopeng.workspace.sandbox.session import Session
from loopeng.workspace.staging import Staging, staging_for
from loopeng.workspace.tree import Tree
from loopeng.workspace.worktree import Worktree

_MIN_LINE_LENGTH = 12  # characters; a shorter line, such as `return None`, is too common
_MIN_QUOTED_LINES = 3


class CaseRepo:
    """A repository for one case, with no commit later than the case's base.

    A worktree can read every object of its mirror, so the usual mirror would show the solution to
    a maker. The solution and the hidden tests stay in `hidden`, which no command can read.
    """

    base: Base  # set by `populate`

    def __init__(
        self, hidden: Staging, source: Source, sandbox: Sandbox, skills: Sequence[Skill]
    ) -> None:
        self.hidden = hidden
        self.deadline = hidden.git.deadline
        self._source = source
        self._sandbox = sandbox
        self._skills = tuple(f"{skill.folder}/" for skill in skills)
        # It also gets its own home, because a cached `setup` may contain the solution.
        self._mirror = Mirror(hidden.folder, source.repo.url, self.deadline)

    @classmethod
    @contextlib.contextmanager
    def open(
        cls, service: Service, source: Source, skills: Sequence[Skill], deadline: Deadline
    ) -> Iterator[Self]:
        sandbox = service.sandboxes.for_image(source.repo.image)
        # No loop can have this name, so the eval never takes a loop's usual folder.
        with staging_for(Mirror(service.home, source.repo.url, deadline), "/eval") as hidden:
            yield cls(hidden, source, sandbox, skills)

    def populate(self, commit: str) -> None:
        """Adds `commit` with its history and tags, and the current version of the skills."""
        hidden, mirror = self.hidden, self._mirror
        now = Tree(hidden.mirror.git, self._source.base.commit)
        if skills := [path for path in now if path.startswith(self._skills)]:
            commit = hidden.with_entries(commit, {one: " ".join(now.entry(one)) for one in skills})
        mirror.git.init_bare()
        tags = self._tags_before(commit)
        (mirror.path / "tags").write_bytes(tags)
        if (hidden.mirror.path / "shallow").exists():
            shutil.copy(hidden.mirror.path / "shallow", mirror.path)
        wanted = b"\n".join([commit.encode(), *(line.split()[0] for line in tags.splitlines())])
        pack = mirror.path / "objects/pack/pack"
        hidden.git("pack-objects", "--quiet", "--revs", pack, stdin=wanted + b"\n")
        self.base = Base(commit, self._source.base.branch)

    @contextlib.contextmanager
    def worktree(self, run_id: str, loop: Loop) -> Iterator[tuple[Job, Worktree]]:
        job = replace(self._source.job(run_id, loop), level=Level.L2, base=self.base)
        with staging_for(self._mirror, "case") as staging:
            yield job, job.worktree(staging, self._sandbox)

    def shell(self, command: str, stdin: str, timeout: timedelta) -> process.Finished:
        """Runs a command in the sandbox, in an empty folder and with no network."""
        folder, entry = self.hidden.folder / "empty", self._source.repo
        files.remove(folder)
        folder.mkdir()
        readable, own = tuple(map(Path, entry.readable)), self.hidden.folder / "sandbox"
        env = {"HOME": str(folder), "LANG": "C.UTF-8", **entry.vars}
        access = Access(own, folder, (folder,), readable, limits=entry.limits)
        with cores.slot(self.deadline), Session(self._sandbox, access, self.deadline) as session:
            return session.run(
                command, env, stdin=stdin, timeout=timeout.total_seconds(), keep_stderr_apart=True
            )

    def _tags_before(self, commit: str) -> bytes:
        """Returns the tags in the commit's history. Builds often take their version from tags."""
        known = self.hidden.mirror.tags()
        (self.hidden.git.directory / "packed-refs").write_bytes(known)
        listing = ("for-each-ref", "--format=%(objectname) %(refname)", f"--merged={commit}")
        return known and self.hidden.git(*listing, "refs/tags")


@contextlib.contextmanager
def time_limit(deadline: Deadline, timeout: timedelta, what: str = "it") -> Iterator[None]:
    late = Halt(Cause.TIMEOUT, f"{what} exceeded the `timeout` of {show_duration(timeout)}")
    deadline.limit(timeout.total_seconds(), late)
    try:
        yield
    finally:
        deadline.limit(float("inf"), late)


class UnusableCase(LoopengError):
    """The case cannot tell a right result from a wrong one on this machine, so it is skipped."""


@dataclass(frozen=True)
class PreparedCase:
    """A usable case whose repository is ready."""

    is_right: Callable[[str], bool]  # scores a commit in the repository's `hidden` store
    leaks: bool


class Case(Protocol):
    """A task with hidden tests. Its `repr` is the key of saved results, so must be complete."""

    @property
    def id(self) -> str: ...

    def adapt(self, loop: Loop) -> Loop:
        """Returns the loop with this case's task, and any other settings that the case needs."""

    def prepare(self, repo: CaseRepo) -> PreparedCase:
        """Fills `repo`. Raises unless the hidden tests fail before the fix and pass after it."""


def with_statement(loop: Loop, statement: str) -> Loop:
    return loop.model_copy(update={"task": f"{loop.task}\n\n{statement.strip()}"})


def leaks(statement: str, changes: Iterable[Sequence[str]]) -> bool:
    """Whether the statement gives away the solution, by quoting three or half of its new lines.

    `changes` has the text of each file before and after the solution.
    """
    added = {line for before, after in changes for line in _lines(after) - _lines(before)}
    text = "".join(statement.split())
    quoted = sum(line in text for line in added)
    return quoted > 0 and quoted >= min(_MIN_QUOTED_LINES, len(added) / 2)


def _lines(code: str) -> set[str]:
    packed = {"".join(line.split()) for line in code.splitlines()}
    long = (line for line in packed if len(line) >= _MIN_LINE_LENGTH)
    return {line for line in long if not line.startswith(("#", "//"))}
