"""Where a case is run: a repository of its own, in which nothing comes after the base.

A worktree can read every object of its mirror, so the repository's own mirror would show a maker
the solution. The solution and the hidden tests stay in the vault, which no command is shown.
"""

import contextlib
import shutil
from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path

from loopeng.agents.skills import Skill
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
from loopeng.workspace.tree import Edit, Tree
from loopeng.workspace.worktree import Worktree


class CaseRepo:
    base: Base  # once it is furnished

    def __init__(
        self, hidden: Staging, source: Source, sandbox: Sandbox, skills: Sequence[Skill]
    ) -> None:
        self.hidden = hidden
        self.repo = source.repo
        self.sandbox = sandbox
        self.deadline = hidden.git.deadline
        self._current = Tree(hidden.mirror.git, source.base.commit)
        self._fleet = source.fleet
        self._fetcher = source.fetcher
        self._branch = source.base.branch
        self._skills = tuple(f"{skill.folder}/" for skill in skills)
        # A home of its own too: a `setup` that was kept from a later commit may hold the solution.
        self._mirror = Mirror(hidden.folder, source.repo.url, self.deadline)

    def populate(self, commit: str) -> None:
        """With `commit`, its past and the tags in that past, and the skills as they are today."""
        hidden, mirror = self.hidden, self._mirror
        if skills := [path for path in self._current if path.startswith(self._skills)]:
            entries = (
                Edit(one, None, None, "", " ".join(self._current.entry(one))) for one in skills
            )
            commit = hidden.undo(commit, list(entries))
        mirror.path.mkdir(parents=True)
        mirror.git("init", "--quiet", "--bare", "--template=")
        tags = self._tags_before(commit)
        (mirror.path / "tags").write_bytes(tags)
        if (hidden.mirror.path / "shallow").exists():
            shutil.copy(hidden.mirror.path / "shallow", mirror.path)
        wanted = b"\n".join([commit.encode(), *(line.split()[0] for line in tags.splitlines())])
        pack = mirror.path / "objects/pack/pack"
        hidden.git("pack-objects", "--quiet", "--revs", pack, stdin=wanted + b"\n")
        self.base = Base(commit, self._branch)

    def job(self, run_id: str, loop: Loop) -> Job:
        return Job(
            run_id=run_id,
            loop=loop,
            level=Level.L2,
            repo=self.repo,
            base=self.base,
            since=None,
            fleet=self._fleet,
            fetcher=self._fetcher,
        )

    @contextlib.contextmanager
    def worktree(self, job: Job) -> Iterator[Worktree]:
        with staging_for(self._mirror, "case") as staging:
            yield job.worktree(staging, self.sandbox)

    @contextlib.contextmanager
    def within(self, timeout: timedelta) -> Iterator[None]:
        late = Halt(Cause.TIMEOUT, f"it passed the `timeout` of {show_duration(timeout)}")
        self.deadline.limit(timeout.total_seconds(), late)
        try:
            yield
        finally:
            self.deadline.limit(float("inf"), late)

    def shell(self, command: str, stdin: str, timeout: timedelta) -> process.Finished:
        """Runs a command in the sandbox, in an empty folder and with no network."""
        folder, limits = self.hidden.folder / "empty", self.repo.limits
        files.remove(folder)
        folder.mkdir()
        readable = tuple(map(Path, self.repo.readable))
        env = {"HOME": str(folder), "LANG": "C.UTF-8", **self.repo.vars}
        access = Access(self.hidden.folder / "sandbox", folder, (folder,), readable, limits=limits)
        with cores.slot(self.deadline), Session(self.sandbox, access, self.deadline) as session:
            return session.run(
                command, env, stdin=stdin, timeout=timeout.total_seconds(), keep_stderr_apart=True
            )

    def _tags_before(self, commit: str) -> bytes:
        """Builds take their version from these."""
        known = self.hidden.mirror.tags()
        (self.hidden.git.directory / "packed-refs").write_bytes(known)
        listing = ("for-each-ref", "--format=%(objectname) %(refname)", f"--merged={commit}")
        return known and self.hidden.git(*listing, "refs/tags")


@contextlib.contextmanager
def open_case_repo(
    service: Service, source: Source, skills: Sequence[Skill], deadline: Deadline
) -> Iterator[CaseRepo]:
    sandbox = service.sandboxes.for_image(source.repo.image)
    # No loop can have this name, so none is pushed out of its usual folder.
    with staging_for(Mirror(service.home, source.repo.url, deadline), "/eval") as hidden:
        yield CaseRepo(hidden, source, sandbox, skills)
