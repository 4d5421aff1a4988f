"""The result of a case, and the results file from which an eval resumes."""

import json
import os
import threading
from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel

from loopeng.domain.errors import Invalid
from loopeng.domain.run import Outcome

_START = '{"key":'


class AttemptScore(BaseModel):
    """How the gate, the checker and the hidden tests judged one attempt."""

    gate: bool
    checker: bool | None = None  # None if it was not asked
    own_model: bool = False  # the checker's model was the maker's
    right: bool  # according to the hidden tests


class Result(BaseModel):
    case: str
    run: str
    outcome: Outcome
    reason: str
    cost_usd: float
    leaks: bool
    attempts: list[AttemptScore]

    @property
    def solved(self) -> bool:
        return self.outcome is Outcome.REPORTED and self.attempts[-1].right


class _Line(BaseModel):
    key: str  # a hash of the loop and the case, so an outdated result is never used
    result: Result | None  # None deletes the earlier results with this key


class Results:
    """The results file. It is append-only, so a crash or a parallel eval cannot corrupt it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("a+", encoding="utf-8", errors="replace") as file:
                file.seek(0)
                text = file.read().removeprefix("\ufeff")
        except OSError as error:
            raise Invalid(f"cannot use {path} ({error.strerror}); check the path") from None
        lines = (self._read(line.strip(), n) for n, line in enumerate(text.split("\n"), 1))
        self._known = {line.key: line.result for line in lines if line}
        if text and not text.endswith("\n"):
            self._append("\n")

    def get(self, key: str) -> Result | None:
        return self._known.get(key)

    def add(self, key: str, result: Result | None) -> None:
        self._append(f"{_Line(key=key, result=result).model_dump_json()}\n")
        self._known[key] = result

    def forget(self, keys: Iterable[str]) -> None:
        for key in filter(self.get, keys):
            self.add(key, None)

    def _append(self, text: str) -> None:
        with self._lock, self.path.open("ab", buffering=0) as file:
            file.write(text.encode())
            os.fsync(file.fileno())

    def _read(self, line: str, number: int) -> _Line | None:
        try:
            return _Line.model_validate(json.loads(line))
        except ValueError as error:
            is_partial = isinstance(error, json.JSONDecodeError) and _START.startswith(line[:7])
            if is_partial:
                return None
        raise Invalid(f"{self.path}:{number}: this is not an eval result; give another file")
