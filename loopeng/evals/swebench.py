"""Cases from SWE-bench instances: an issue, the patch that fixed it, and that patch's tests."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import BeforeValidator, Field

from loopeng.domain.loop import Loop
from loopeng.domain.schema import matching
from loopeng.domain.text import some
from loopeng.evals import cases
from loopeng.evals.cases import CaseRepo, PreparedCase, UnusableCase
from loopeng.evals.datasets import Entry, NonEmpty
from loopeng.evals.replay import Grader, SolvedTask
from loopeng.service.source import Source
from loopeng.workspace.git import error_text
from loopeng.workspace.staging import Staging


def _listed(value: object) -> object:
    """Parses a list. The published files store each one as a JSON string."""
    return json.loads(value) if isinstance(value, str) else value


TestIds = Annotated[tuple[str, ...], BeforeValidator(_listed)]


class Instance(Entry):
    id: NonEmpty = Field(alias="instance_id")
    base_commit: Annotated[str, matching(r"[0-9a-fA-F]{7,40}", "give a commit's id")]
    problem_statement: NonEmpty
    patch: NonEmpty
    test_patch: NonEmpty
    fail_to_pass: TestIds = Field(alias="FAIL_TO_PASS", min_length=1)
    pass_to_pass: TestIds = Field(alias="PASS_TO_PASS", default=())


@dataclass(frozen=True)
class Issue:
    instance: Instance
    base: str
    grader: Grader

    @property
    def id(self) -> str:
        return self.instance.id

    def adapt(self, loop: Loop) -> Loop:
        return cases.with_statement(loop, self.instance.problem_statement)

    def prepare(self, repo: CaseRepo) -> PreparedCase:
        instance, hidden = self.instance, repo.hidden
        tested = _patched(hidden, self.base, instance.test_patch, "test_patch")
        solution = _patched(hidden, tested, instance.patch, "patch")
        tests = frozenset(hidden.changed(self.base, tested))
        change = SolvedTask(instance.problem_statement, self.base, solution, self.grader, tests)
        return change.prepare(repo, self._choose)

    def _choose(self, passed: set[str]) -> set[str]:
        """Returns the required tests, without PASS_TO_PASS ones that fail with the real patch."""
        instance, by_name = self.instance, dict[str, set[str]]()
        for test in passed:
            for name in (test, test.partition("::")[2]):
                by_name.setdefault(name, set()).add(test)
        if missing := [one for one in instance.fail_to_pass if _as_reported(one) not in by_name]:
            raise UnusableCase(f"these do not pass with its own patch: {some(missing, most=3)}")
        wanted = map(_as_reported, instance.fail_to_pass + instance.pass_to_pass)
        return {test for name in wanted for test in by_name.get(name, ())}


def within(source: Source, instances: Sequence[Instance], grader: Grader) -> list[Issue]:
    """Returns a case for each instance whose base commit is in this repository."""
    asked = "".join(f"{one.base_commit}^{{commit}}\n" for one in instances).encode()
    found = source.mirror.git.line("cat-file", "--batch-check=%(objectname)", stdin=asked)
    return [
        Issue(instance, commit, grader)
        for instance, commit in zip(instances, found.splitlines(), strict=True)
        if commit.isalnum()
    ]


def _as_reported(test: str) -> str:
    """Converts pytest's `a/b.py::C::t` or unittest's `t (a.b.C)` to JUnit's `a.b.C::t`."""
    if unittest := re.fullmatch(r"(\w+) \(([\w.]+)\)", test):
        return f"{unittest[2].removesuffix('.' + unittest[1])}::{unittest[1]}"
    address, bracket, parameters = test.partition("[")
    if "::" not in address:
        return test
    file, *classes, function = address.split("::")
    place = ".".join([file.removesuffix(".py").replace("/", "."), *classes])
    return f"{place}::{function}{bracket}{parameters}"


def _patched(hidden: Staging, commit: str, patch: str, field: str) -> str:
    index = str(hidden.folder / "patching")
    hidden.git("read-tree", commit, GIT_INDEX_FILE=index)
    whole = patch if patch.endswith("\n") else f"{patch}\n"
    applied = hidden.git.attempt(
        "apply", "--cached", "--whitespace=nowarn", stdin=whole.encode(), GIT_INDEX_FILE=index
    )
    if applied.status != 0:
        raise UnusableCase(f"its `{field}` does not apply ({error_text(applied)})")
    return hidden.commit(hidden.git.line("write-tree", GIT_INDEX_FILE=index), [commit], field)
