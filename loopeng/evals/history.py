"""Cases from the repository's own commits that changed both code and tests."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from loopeng.domain.errors import ActionRequired
from loopeng.domain.loop import Loop
from loopeng.domain.text import storable
from loopeng.evals import cases
from loopeng.evals.case_repo import CaseRepo
from loopeng.evals.cases import PreparedCase
from loopeng.evals.replay import Grader, SolvedTask
from loopeng.service.source import Source


@dataclass(frozen=True)
class Commit:
    change: SolvedTask
    grader: Grader

    @property
    def id(self) -> str:
        return self.change.solution[:12]

    def adapt(self, loop: Loop) -> Loop:
        return cases.with_statement(loop, self.change.statement)

    def prepare(self, repo: CaseRepo) -> PreparedCase:
        return self.grader.prepare(repo, self.change)


def latest(source: Source, grader: Grader, number: int) -> list[Commit]:
    if found := list(itertools.islice(_commits(source, grader), number)):
        return found
    raise ActionRequired(
        f"no commit of {source.name} changed both code and tests; "
        "if its tests have unusual names, list them under `guard.tests`"
    )


def _commits(source: Source, grader: Grader) -> Iterator[Commit]:
    git = source.mirror.git
    listed = git.line("rev-list", "--parents", "--no-merges", "--min-parents=1", source.base.commit)
    for commit, parent in map(str.split, listed.splitlines()):
        paths = git.records("diff-tree", "-r", "-z", "--name-only", "--no-renames", parent, commit)
        if any(map(grader.is_code, paths)) and any(map(grader.layout.is_test, paths)):
            message = storable(git.line("show", "--no-patch", "--format=%B", commit))
            yield Commit(SolvedTask(message, parent, commit), grader)
