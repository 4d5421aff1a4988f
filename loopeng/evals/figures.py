"""Computes an eval's report: the figures of each loop, and a comparison of two loops."""

from collections.abc import Iterable, Sequence
from typing import Any

from loopeng.domain import stats
from loopeng.evals.evaluation import Evaluation
from loopeng.evals.results import Result

Figures = dict[str, Any]


def report(evaluation: Evaluation, names: Sequence[str]) -> Figures:
    by_loop = zip(*map(evaluation.results_of, evaluation.cases), strict=True)
    scored = [list(filter(None, results)) for results in by_loop]
    unscored = list(map(evaluation.why_unscored, evaluation.waiting))
    return {
        "loops": [{"loop": name, **_of_loop(own)} for name, own in zip(names, scored, strict=True)],
        "against": _compared(*scored) if len(scored) > 1 else None,
        "left_out": [{"case": u.case, "reason": u.reason} for u in unscored if u.is_unusable],
        "not_run": [{"case": u.case, "reason": u.reason} for u in unscored if not u.is_unusable],
    }


def _of_loop(results: Sequence[Result]) -> Figures:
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


def _compared(ours: Sequence[Result], theirs: Sequence[Result]) -> Figures:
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
