"""Cases from a HumanEval file: a function to complete, and tests that call it."""

import ast
import json
import secrets
import shlex
from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from importlib.resources import files
from typing import Annotated

from pydantic import Field

from loopeng.domain.errors import ActionRequired
from loopeng.domain.loop import Check, Guard, Loop
from loopeng.domain.schema import matching
from loopeng.evals import cases, examples
from loopeng.evals.cases import Exam, Unfit
from loopeng.evals.datasets import Entry, Filled
from loopeng.evals.room import Room
from loopeng.workspace.tree import Tree

FILE = "solution.py"
_TIMEOUT = timedelta(seconds=20)
_GATE = {"examples": Check.model_construct(run="python3 check.py", timeout=_TIMEOUT)}


class Exercise(Entry):
    id: Filled = Field(alias="task_id")
    prompt: Filled
    entry_point: Annotated[str, matching(r"[^\W\d]\w*", "give the function's name")]
    canonical_solution: Filled
    test: Filled

    def adapt(self, loop: Loop) -> Loop:
        """What the loop says of its own repository's files means nothing here."""
        makers = tuple(
            entry.model_copy(update={"files": (FILE,)}) if entry.is_direct else entry
            for entry in loop.maker
        )
        allow = loop.allow.model_copy(update={"paths": (f"/{FILE}",), "gate_edits": False})
        own = {"maker": makers, "allow": allow, "gate": _GATE, "guard": Guard(), "setup": None}
        statement = f"Complete the function `{self.entry_point}` in {FILE}, as its docstring says."
        return cases.with_statement(loop.model_copy(update=own), statement)

    def prepare(self, room: Room) -> Exam:
        reference = self.prompt + self.canonical_solution
        said = examples.in_text(self.prompt, self.entry_point)
        asserted = [f"assert {call} == {value}" for call, value in said]
        passes, *holds = self._try(room, reference, [self._hidden, *asserted])
        if not passes and room.shell("python3 -V", "", _TIMEOUT).status != 0:
            raise ActionRequired("HumanEval needs `python3`; put it on PATH, or in the `image`")
        if not passes:
            raise Unfit("its tests fail with its own solution")
        if self._try(room, self._stub, [self._hidden])[0]:
            raise Unfit("its tests pass with no solution")
        true = [example for example, held in zip(said, holds, strict=True) if held]
        shown = {
            FILE: self._stub,
            "check.py": _script("check.py"),
            "examples.json": json.dumps({"function": self.entry_point, "examples": true}),
        }
        vault = room.vault
        room.furnish(vault.with_files(vault.commit(vault.git.line("mktree"), [], "Start"), shown))
        leaks = cases.leaks(self.prompt, [("", self.canonical_solution)])
        return Exam(partial(self._is_right, room), leaks)

    @property
    def _hidden(self) -> str:
        return f"{self.test}\ncheck({self.entry_point})\n"

    @property
    def _stub(self) -> str:
        try:
            ast.parse(self.prompt)
        except SyntaxError:  # it ends with the signature
            return f"{self.prompt.rstrip()}\n    pass\n"
        return self.prompt

    def _is_right(self, room: Room, commit: str) -> bool:
        solution = Tree(room.vault.git, commit).text(FILE)
        return self._try(room, solution, [self._hidden])[0]

    def _try(self, room: Room, solution: str, codes: Sequence[str]) -> list[bool]:
        trials = {secrets.token_hex(16): code for code in codes}
        given = {"solution": solution, "stub": self._stub, "function": self.entry_point}
        command = f"python3 -c {shlex.quote(_script('trials.py'))}"
        finished = room.shell(command, json.dumps({**given, "trials": trials}), _TIMEOUT)
        return [token in finished.stdout.text for token in trials]


def _script(name: str) -> str:
    return (files("loopeng.evals.sandboxed") / name).read_text(encoding="utf-8")
