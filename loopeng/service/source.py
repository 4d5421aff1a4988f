"""Where a run starts: a fetched repository, its base commit, and the loop files there."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from loopeng.domain.change import Proposal
from loopeng.domain.errors import Invalid
from loopeng.domain.fleet import Fleet, Repo
from loopeng.domain.forge import ForgeEntry
from loopeng.domain.loop import Loop
from loopeng.domain.loop_file import FOLDER, ONLY_AT_THE_TOP, LoopFile
from loopeng.domain.run import LoopKey
from loopeng.domain.text import nearest
from loopeng.engine.job import Job
from loopeng.forges.base import Forge
from loopeng.forges.registry import forge_for
from loopeng.service.context import Service
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.fetcher import Fetcher
from loopeng.workspace.mirror import Base, Listing, Mirror, NoSuchBranch
from loopeng.workspace.mirror_repair import MirrorDamaged
from loopeng.workspace.tree import Tree


@dataclass(frozen=True)
class Source:
    name: str
    repo: Repo
    fleet: Fleet
    mirror: Mirror
    listing: Listing
    base: Base

    @classmethod
    def fetch(
        cls,
        service: Service,
        fleet: Fleet,
        name: str,
        repo: Repo,
        deadline: Deadline,
        listing: Listing | None = None,
    ) -> "Source":
        """Asks the remote for its refs, unless the caller has just done that."""
        mirror = mirror_of(service, repo, deadline)

        def fetch() -> "Source":
            refs = listing or mirror.list_refs(repo.branch)
            return cls(name, repo, fleet, mirror, refs, mirror.fetch(refs))

        try:
            return fetch()
        except MirrorDamaged:  # it has been dropped, and this makes it again
            return fetch()

    @classmethod
    def of_proposal(
        cls,
        service: Service,
        loop: LoopKey,
        proposal: Proposal,
        deadline: Deadline,
        listing: Listing | None = None,
    ) -> "Source":
        """Fetches a proposal's target branch, with the fleet's current entry if it has one.

        If that branch is gone, it may have been renamed. This then fetches the base branch.
        """
        with service.db.transaction(read_only=True) as db:
            fleet = service.fleet(db)
        repo = fleet.repo_at(loop.repo, loop.url) or proposal.repo
        at_target = repo.model_copy(update={"branch": proposal.target})
        known = listing and listing.of_branch(proposal.target)
        try:
            return cls.fetch(service, fleet, loop.repo, at_target, deadline, known)
        except NoSuchBranch:
            return cls.fetch(service, fleet, loop.repo, repo, deadline, listing)

    def refetched(self) -> "Source":
        listing = self.mirror.list_refs(self.repo.branch)
        return replace(self, listing=listing, base=self.mirror.fetch(listing))

    @property
    def forge(self) -> Forge:
        return forge_for(self.repo.url, self.repo.forge, self.mirror.git.deadline)

    @property
    def fetcher(self) -> Fetcher:
        return Fetcher(self.mirror.home, self.repo, self.fleet, _login_at)

    def job(self, run_id: str, loop: Loop) -> Job:
        return Job(run_id, loop, loop.level, self.repo, self.base, None, self.fleet, self.fetcher)

    def latest_of(self, file: LoopFile) -> LoopFile:
        """Returns the current version of a loop file, or the given one if it was removed."""
        shared = self.fleet.loops_over(self.name).get(file.name)
        own = self.mirror.loop_file(self.base.commit, file.name) if file.committed else None
        return shared or own or file

    def parse(self, file: LoopFile) -> Loop:
        """Raises if the file is invalid, or asks for more than the repository's team may use."""
        loop = file.parse()
        if refusal := self.fleet.team(self.repo.owner).refusal_of(loop):
            raise Invalid(f"{file.path}: the team {self.repo.owner} {refusal}")
        return loop

    def loop_names(self) -> list[str]:
        own = self.mirror.loop_names(self.base.commit)
        return sorted({*own, *self.fleet.loops_over(self.name)})

    def loop_file(self, name: str) -> LoopFile:
        """Finds a loop's file. The fleet's comes first, so that a repository cannot replace it."""
        file = self.fleet.loops_over(self.name).get(name)
        if file := file or self.mirror.loop_file(self.base.commit, name):
            return file
        tree = Tree(self.mirror.git, self.base.commit)
        if nested := next((path for path in tree if path.endswith(f"/{FOLDER}/{name}.md")), None):
            raise Invalid(f"{nested}: {ONLY_AT_THE_TOP}")
        names = self.loop_names()
        guess = f" (the nearest is {nearest(name, names)!r})" if names else ""
        raise Invalid(
            f"{self.name} has no loop {name!r}{guess}; "
            f"commit {FOLDER}/{name}.md, or give the path of a loop file"
        )


def mirror_of(service: Service, repo: Repo, deadline: Deadline) -> Mirror:
    login = partial(_login_at, repo.url, repo.forge)
    return Mirror(service.home, repo.url, deadline, login)


def _login_at(url: str, forge: ForgeEntry | None) -> Mapping[str, str]:
    return forge_for(url, forge, Deadline()).git_login() if url.startswith("http") else {}
