"""The `eval` command: runs an evaluation and prints its report."""

from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal

import typer

from loopeng.cli import describe, process, progress, terminal
from loopeng.cli.terminal import Span, say
from loopeng.domain.run import Outcome
from loopeng.domain.text import count, some
from loopeng.domain.units import show_dollars
from loopeng.evals.cases import Case
from loopeng.evals.evaluation import Evaluation
from loopeng.evals.plan import Request, plan
from loopeng.evals.results import Figures, Result
from loopeng.service.context import Service

_ROWS = {
    "solved_first": "solved at the first attempt",
    "solved": "solved within the cap",
    "gate_opened_on_wrong": "wrong, and passed by the gate",
    "gate_shut_on_right": "right, and failed by the gate",
    "own_model": "wrong, and passed by the maker's own model",
    "other_model": "wrong, and passed by another model",
    "checker_vetoed_right": "right, and vetoed by the checker",
}


def evaluate(request: Request, jobs: int, fresh: bool, as_json: bool) -> None:
    deadline, service = process.cancelled_by_signals(), Service.open(may_create=True)
    process.log_to_stderr(as_json)
    evaluation = plan(service, request, progress.Progress(quiet=True), deadline)
    for warning in evaluation.warnings:
        terminal.warn(warning)
    if fresh:
        evaluation.forget_results()
    names = [spec.loop.name for spec in evaluation.specs]
    names = names if len(set(names)) == len(names) else request.loops
    known = len(evaluation.cases) - len(evaluation.waiting)
    if known and not as_json:
        terminal.note(f"{count(known, 'case')} kept from before; --fresh runs them again")

    with progress.bar() as bar:
        task = bar.add_task("evaluating", total=len(evaluation.cases), completed=known)

        def advance(case: Case) -> None:
            bar.advance(task)
            if not as_json:
                _print_case(case, evaluation, names)

        evaluation.run(jobs, deadline, advance)

    found = evaluation.report(names)
    if as_json:
        terminal.emit(found)
    else:
        _print_report(found)
    if found["not_run"] or not found["loops"][0]["cases"]:
        raise typer.Exit(1)


def _print_case(case: Case, evaluation: Evaluation, names: Sequence[str]) -> None:
    results = evaluation.results_of(case)
    for name, result in zip(names, results, strict=True):
        if result:
            who = f"  {name}" if len(names) > 1 else ""
            about = f"  {_describe_result(result)}{', but its statement leaks' * result.leaks}"
            run = f"  run {result.run[:8]}"
            terminal.note(describe.mark(result.solved), f" {case.id}{who}", about, (run, "dim"))
    if not all(results):
        unusable = case.id in evaluation.left_out
        terminal.note((f"- {case.id}  {'left out' if unusable else 'not run'}", "yellow"))


def _describe_result(result: Result) -> str:
    if result.outcome is not Outcome.REPORTED:
        return result.outcome
    verdict = "solved" if result.solved else "wrong but accepted"
    return f"{verdict} at attempt {len(result.attempts)}"


def _print_report(found: Figures) -> None:
    loops = found["loops"]
    if any(loop["cases"] for loop in loops):
        _print_figures(loops)
    if (against := found["against"]) and all(loop["cases"] for loop in loops):
        _print_comparison(against, *(loop["loop"] for loop in loops))
    for key, heading in (("left_out", "left out"), ("not_run", "not run, and not scored")):
        by_reason = defaultdict(list)
        for one in found[key]:
            by_reason[one["reason"]].append(one["case"])
        for reason, cases in by_reason.items():
            say((f"{count(len(cases), 'case')} {heading}", "yellow"), f" ({some(cases)}): {reason}")
    if found["not_run"]:
        say("Run the same command again to continue.")
    say((f"Results: {found['results']}", "dim"))


def _print_figures(loops: Sequence[Figures]) -> None:
    loops = [loop | loop["checker_passed_wrong"] for loop in loops]
    leaking = list(dict.fromkeys(case for loop in loops for case in loop["leaking"]))
    extra = {"solved_without_leaks": "solved, of those that do not leak"} if leaking else {}
    rows: list[list[Span]] = [
        [label, *(_share(loop[key]) for loop in loops)]
        for key, label in (_ROWS | extra).items()
        if any(loop[key]["of"] for loop in loops)
    ]
    for label, key in (("cost", "cost_usd"), ("cost per solved case", "cost_per_solved_usd")):
        costs = (loop[key] for loop in loops)
        rows.append([label, *("-" if x is None else show_dollars(Decimal(str(x))) for x in costs)])
    terminal.table(["with 95% intervals", *(loop["loop"] for loop in loops)], rows)
    if leaking:
        heading = f"The solution leaks in {count(len(leaking), 'statement')}"
        say((heading, "yellow"), f": {some(leaking)}")


def _print_comparison(against: Figures, ours: str, theirs: str) -> None:
    say(f"Both solved {against['both']}, and neither {against['neither']}.")
    for name, cases in ((ours, against["only_loop"]), (theirs, against["only_other"])):
        say(f"Only {name} solved {len(cases)}", f": {some(cases)}" if cases else ".")
    say("Two equal loops would differ as much with ", (f"p = {against['p']:.2g}", "bold"), ".")


def _share(share: Figures) -> str:
    if not share["of"]:
        return "-"
    low, high = share["interval"]
    rate = share["count"] / share["of"]
    return f"{share['count']} of {share['of']}, {rate:.0%} ({low:.0%} to {high:.0%})"
