"""Cases from the repository's own commits that changed both code and tests."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from loopeng.domain.errors import ActionRequired
from loopeng.domain.loop import Loop
from loopeng.domain.text import storable
from loopeng.evals import cases
from loopeng.evals.cases import Exam
from loopeng.evals.replay import Examiner, Solved
from loopeng.evals.room import Room
from loopeng.service.source import Source


@dataclass(frozen=True)
class Commit:
    change: Solved
    examiner: Examiner

    @property
    def id(self) -> str:
        return self.change.solution[:12]

    def adapt(self, loop: Loop) -> Loop:
        return cases.with_statement(loop, self.change.statement)

    def prepare(self, room: Room) -> Exam:
        return self.examiner.prepare(room, self.change)


def latest(source: Source, examiner: Examiner, number: int) -> list[Commit]:
    if found := list(itertools.islice(_commits(source, examiner), number)):
        return found
    raise ActionRequired(
        f"no commit of {source.name} changed both code and tests; "
        "if its tests have unusual names, list them under `guard.tests`"
    )


def _commits(source: Source, examiner: Examiner) -> Iterator[Commit]:
    git = source.mirror.git
    listed = git.line("rev-list", "--parents", "--no-merges", "--min-parents=1", source.base.commit)
    for commit, parent in map(str.split, listed.splitlines()):
        paths = git.records("diff-tree", "-r", "-z", "--name-only", "--no-renames", parent, commit)
        if any(map(examiner.is_code, paths)) and any(map(examiner.layout.is_test, paths)):
            message = storable(git.line("show", "--no-patch", "--format=%B", commit))
            yield Commit(Solved(message, parent, commit), examiner)
