"""Cases from a HumanEval file: a function to complete, and tests that call it."""

import ast
import json
import re
import secrets
import shlex
from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import partial
from importlib.resources import files
from typing import Annotated

from pydantic import Field

from loopeng.domain.errors import ActionRequired
from loopeng.domain.loop import Check, Guard, Loop
from loopeng.domain.values import matching
from loopeng.evals import cases
from loopeng.evals.cases import CaseRepo, PreparedCase, UnusableCase
from loopeng.evals.datasets import Entry, NonEmpty
from loopeng.workspace.tree import Tree

FILE = "solution.py"
_TIMEOUT = timedelta(seconds=20)
_GATE = {"examples": Check.model_construct(run="python3 check.py", timeout=_TIMEOUT)}
_GIVES = re.compile(
    r"[ \t]*(?:#[ \t]*)?(?:=+>?|-+>|➞|→|(?:should[ \t]+)?returns?:?|\n)\s*(?P<value>.+)"
)
_MAX_EXAMPLE_LENGTH = 500


class Exercise(Entry):
    id: NonEmpty = Field(alias="task_id")
    prompt: NonEmpty
    entry_point: Annotated[str, matching(r"[^\W\d]\w*", "give the function's name")]
    canonical_solution: NonEmpty
    test: NonEmpty

    def adapt(self, loop: Loop) -> Loop:
        """Replaces the loop's gate, setup and paths, which are about its own repository."""
        makers = tuple(
            entry.model_copy(update={"files": (FILE,)}) if entry.is_direct else entry
            for entry in loop.maker
        )
        allow = loop.allow.model_copy(update={"paths": (f"/{FILE}",), "gate_edits": ()})
        own = {"maker": makers, "allow": allow, "gate": _GATE, "guard": Guard(), "setup": None}
        statement = f"Complete the function `{self.entry_point}` in {FILE}, as its docstring says."
        return cases.with_statement(loop.model_copy(update=own), statement)

    def prepare(self, repo: CaseRepo) -> PreparedCase:
        reference = self.prompt + self.canonical_solution
        claimed = find_examples(self.prompt, self.entry_point)
        asserted = [f"assert {call} == {value}" for call, value in claimed]
        passes, *holds = self._try(repo, reference, [self._hidden_test, *asserted])
        if not passes and repo.shell("python3 -V", "", _TIMEOUT).status != 0:
            raise ActionRequired("HumanEval needs `python3`; put it on PATH, or in the `image`")
        if not passes:
            raise UnusableCase("its tests fail with its own solution")
        if self._try(repo, self._stub, [self._hidden_test])[0]:
            raise UnusableCase("its tests pass with no solution")
        true = [example for example, held in zip(claimed, holds, strict=True) if held]
        shown = {
            FILE: self._stub,
            "check.py": _script("check.py"),
            "examples.json": json.dumps({"function": self.entry_point, "examples": true}),
        }
        empty = repo.hidden.commit(repo.hidden.git.line("mktree"), [], "Start")
        repo.populate(repo.hidden.with_files(empty, shown))
        leaks = cases.leaks(self.prompt, [("", self.canonical_solution)])
        return PreparedCase(partial(self._is_right, repo), leaks)

    @property
    def _hidden_test(self) -> str:
        return f"{self.test}\ncheck({self.entry_point})\n"

    @property
    def _stub(self) -> str:
        try:
            ast.parse(self.prompt)
        except SyntaxError:  # the prompt ends with the function's signature
            return f"{self.prompt.rstrip()}\n    pass\n"
        return self.prompt

    def _is_right(self, repo: CaseRepo, commit: str) -> bool:
        solution = Tree(repo.hidden.git, commit).text(FILE)
        return self._try(repo, solution, [self._hidden_test])[0]

    def _try(self, repo: CaseRepo, solution: str, codes: Sequence[str]) -> list[bool]:
        """Runs each piece of code against the solution, and returns which ones succeeded."""
        trials = {secrets.token_hex(16): code for code in codes}
        given = {"solution": solution, "stub": self._stub, "function": self.entry_point}
        command = f"python3 -c {shlex.quote(_script('trials.py'))}"
        finished = repo.shell(command, json.dumps({**given, "trials": trials}), _TIMEOUT)
        return [token in finished.stdout.text for token in trials]


def _script(name: str) -> str:
    return (files("loopeng.evals.sandboxed") / name).read_text(encoding="utf-8")


def find_examples(text: str, function: str) -> list[tuple[str, str]]:
    """Returns each example in a docstring, such as `f(1) => 2`, as a call and a claimed result."""
    return list(dict.fromkeys(_examples(text.replace("\r\n", "\n"), function)))


def _examples(text: str, function: str) -> Iterator[tuple[str, str]]:
    for found in re.finditer(rf">>> *|(?<!def )\b(?={re.escape(function)} ?\()", text):
        rest = text[found.end() :][:_MAX_EXAMPLE_LENGTH]
        ends = (bracket.end() for bracket in re.finditer(r"\)", rest))
        call = next((rest[:end] for end in ends if _is_call(rest[:end])), "")
        gives = _GIVES.match(rest, len(call))
        if function in call and gives and (value := _literal(gives["value"])):
            yield call, value


def _is_call(text: str) -> bool:
    try:
        return isinstance(ast.parse(text, mode="eval").body, ast.Call)
    except (SyntaxError, ValueError):
        return False


def _literal(text: str) -> str | None:
    text = text.strip().removesuffix(".")
    try:
        return repr(ast.literal_eval({"true": "True", "false": "False"}.get(text, text)))
    except (SyntaxError, ValueError, TypeError):
        return None
