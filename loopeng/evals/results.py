"""The results of an eval: the file that it resumes from, and the figures computed from them."""

import json
import os
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from loopeng.domain import stats
from loopeng.domain.errors import Invalid
from loopeng.domain.run import Outcome

Figures = dict[str, Any]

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


def summarize(results: Sequence[Result]) -> Figures:
    attempts = [one for result in results for one in result.attempts]
    reviewed = [one for one in attempts if one.checker is not None]
    wrong = [one for one in reviewed if not one.right]
    cost, solved = sum(one.cost_usd for one in results), sum(one.solved for one in results)
    return {
        "solved_first": _share(one.solved and len(one.attempts) == 1 for one in results),
        "solved": _share(one.solved for one in results),
        "leaking": [one.case for one in results if one.leaks],
        "solved_without_leaks": _share(one.solved for one in results if not one.leaks),
        "cost_usd": round(cost, 9),
        "cost_per_solved_usd": round(cost / solved, 9) if solved else None,
        "gate_opened_on_wrong": _share(not score.right for score in attempts if score.gate),
        "gate_shut_on_right": _share(not score.gate for score in attempts if score.right),
        "checker_passed_wrong": {
            "own_model": _share(bool(score.checker) for score in wrong if score.own_model),
            "other_model": _share(bool(score.checker) for score in wrong if not score.own_model),
        },
        "checker_vetoed_right": _share(not one.checker for one in reviewed if one.right),
        "cases": [{**one.model_dump(mode="json"), "solved": one.solved} for one in results],
    }


def compare(ours: Sequence[Result], theirs: Sequence[Result]) -> Figures:
    """Compares two loops on the cases that both have a result for."""
    other = {result.case: result.solved for result in theirs}
    pairs = {one.case: (one.solved, other[one.case]) for one in ours if one.case in other}
    wins, losses, both, neither = (
        [case for case, pair in pairs.items() if pair == wanted]
        for wanted in ((True, False), (False, True), (True, True), (False, False))
    )
    return {
        "both": len(both),
        "neither": len(neither),
        "only_loop": wins,
        "only_other": losses,
        "p": stats.p_value(len(wins), len(losses)),
    }


def _share(events: Iterable[bool]) -> Figures:
    seen = list(events)
    count, of = sum(seen), len(seen)
    return {"count": count, "of": of, "interval": stats.interval(count, of) if of else None}
