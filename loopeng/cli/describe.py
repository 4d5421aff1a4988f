"""Prints a run for a person."""

import json
import textwrap
from collections.abc import Sequence

from loopeng.cli.terminal import Span, say
from loopeng.domain.change import ChangeState
from loopeng.domain.run import FAILURES, SUCCESSES, CallState, Outcome, Stage
from loopeng.domain.text import count, excerpt, one_line, some
from loopeng.domain.units import show_cost, show_instant
from loopeng.domain.views import Attempt, Check, Confirmation, OfLoop, Run, WholeRun

_BRIEF_LINES, _CHECK_LINES, _LOG_LINES = 8, 25, 4
_BRIEF_WIDTH = 300
_FACTS = {"item", "trigger", "scheduled_for", "started_at", "finished_at", "level", "sandbox"}
_FACTS |= {"worker", "fault"}
_FACTS |= {"base", "base_branch", "commit", "branch", "change", "head", "merged_as", "url"}
_SHOWN_DIFF = 4000  # characters; `show` has the rest


def outcome(word: str) -> Span:
    return word, "green" if word in SUCCESSES else "red" if word in FAILURES else "yellow"


def mark(passed: bool | None) -> Span:
    return ("…", "yellow") if passed is None else ("✓", "green") if passed else ("✗", "red")


def indented(text: str, depth: int = 1) -> str:
    return textwrap.indent(text.rstrip(), "    " * depth)


def brief(text: str, most: int = _BRIEF_LINES, gap: str = "…") -> str:
    """Returns the first line and the last few."""
    lines = [line[:_BRIEF_WIDTH] for line in text.splitlines() if line.strip()]
    if len(lines) > most:
        lines[1 : 2 - most] = [gap]
    return "\n".join(lines)


def ending(run: WholeRun) -> None:
    """Prints a run's report, and how the run ended."""
    if run.outcome is Outcome.REPORTED and run.report:
        diff = (run.attempts[-1].diff if run.attempts else None) or ""
        say((run.report.removesuffix(diff) + excerpt(diff, _SHOWN_DIFF)).rstrip(), "\n")
    kept = f"{run.waiting_on}, so its commit is kept for a day" if run.waiting_on else ""
    headline, _, rest = (run.reason or kept).partition("\n")
    say(outcome(run.outcome or run.state), f" {name_with_item(run)}: ", headline)
    if rest.strip() and run.outcome is not Outcome.REJECTED:  # rejections were printed already
        say(indented(brief(rest)))
    _flags(run)
    facts = [
        f"run {run.id}",
        count(len(run.attempts), "attempt"),
        show_cost(run.cost_usd, run.estimated_usd),
    ]
    if run.outcome is Outcome.LANDED and run.commit:
        facts.append(f"{run.commit[:12]} is on {run.base_branch}")
    elif run.branch:
        facts.append(f"branch {run.branch} from {run.base_branch or 'HEAD'}")
    say((", ".join(facts), "dim"))
    if run.url:
        say(run.url)


def name_with_item(view: OfLoop) -> str:
    item = view.item if isinstance(view, Run) else None
    return one_line(view.name + (f" on {one_line(item, 40)}" if item else ""))


def next_steps(runs: Sequence[WholeRun], blocking_change: str | None) -> None:
    run = runs[-1]
    steps = {f"loopeng show {run.id}": "see the attempts, their checks and the diff"}
    if any(call.state is CallState.WAITING for call in run.confirmations):
        steps["loopeng inbox"] = "see the calls that wait for you"
    if len(runs) > 1:
        steps = {"loopeng inbox": "see what waits for you", "loopeng show RUN": "see one run"}
    elif run.change == ChangeState.OPEN:
        steps |= _decisions(run.id, run.head)
    elif run.waiting_on:
        steps["loopeng run LOOP"] = "deliver the commit, unless a worker does that first"
    elif blocking_change:
        steps = _decisions(blocking_change)
    elif run.outcome is Outcome.SKIPPED:
        steps = {"loopeng loops": "see why the loop does not run"}
    elif any(check.name == "setup" and not check.passed for check in run.checks):
        steps["loopeng run LOOP --fleet FILE"] = (
            "if `setup` needs a variable from your shell, give it as `vars` or `secrets` there"
        )
    elif run.outcome in (Outcome.IDLE, Outcome.REPORTED):
        steps["loopeng up --fleet FILE"] = "run it on its schedule, with a file that lists `repos`"
    _list_steps(steps)


def _decisions(run_id: str, head: str | None = None) -> dict[str, str]:
    only_that = f" --commit {head[:12]}" if head else ""
    return {
        f"loopeng show {run_id} --diff": "read the whole change",
        f"loopeng approve {run_id}{only_that}": "merge it",
        f"loopeng reject {run_id} --why TEXT": "close it",
    }


def whole(run: WholeRun, in_full: bool) -> None:
    say((f"{run.name} ", "bold"), outcome(run.outcome or run.state), f"  run {run.id}")
    if run.reason:
        say(brief(run.reason))
    _flags(run)
    _notes(run)
    say()
    for key, value in run.model_dump(mode="json", include=_FACTS).items():
        _fact(key, value)
    _fact("cost", show_cost(run.cost_usd, run.estimated_usd))
    for skill in run.skills:
        _fact("skill", f"{skill['name']} at {skill['version'][:12]}")
    for done in run.interventions:
        why = f": {done.why}" if done.why else ""
        _fact(done.kind, f"by {done.who} at {show_instant(done.at)}{why}")

    _evidence(run, in_full)
    _checks("At the base", run, Stage.PLAN, in_full)
    for attempt in run.attempts:
        _attempt(attempt, in_full)
    for call in run.confirmations:
        say()
        confirmation(call)
    _checks("After the rebase", run, Stage.LANDING, in_full)
    _checks("At approval", run, Stage.APPROVAL, in_full)
    _logs(run, in_full)
    _timeline(run, in_full)
    if run.change == ChangeState.OPEN:
        _list_steps(_decisions(run.id, run.commit))  # the commit whose diff was printed


def _notes(run: WholeRun) -> None:
    if run.waiting_on and run.waiting_since:
        say(f"{run.waiting_on.as_wait}, since {show_instant(run.waiting_since)}.")
    if run.commit and run.head not in (None, run.commit):
        later = "its change has commits that this run did not make; `--diff` shows it as it is now"
        say(("note: ", "yellow"), later)
    for approval in run.approvals[-1:] if run.change == ChangeState.OPEN else ():
        say(("note: ", "yellow"), brief(approval.statement))


def confirmation(call: Confirmation) -> None:
    tool = f" {call.tool} of {call.server} "
    say((f"Call {call.id}", "bold"), tool, outcome(call.state))
    if call.warning:
        say("    ", ("warning: ", "yellow"), call.warning)
    _section("arguments", json.dumps(call.arguments, indent=2, ensure_ascii=False))
    _section("result", call.result)


def _flags(run: WholeRun) -> None:
    for flag in run.flags:
        say(("flag: ", "yellow"), brief(flag))


def _evidence(run: WholeRun, in_full: bool) -> None:
    if run.evidence:
        say("\n", ("Evidence", "bold"))
    for statement, names in run.evidence.statements if run.evidence else ():
        say(indented(statement + (":" if names else "")))
        if names:
            lines = [one_line(name) for name in names]
            say(indented(some(lines, "\n", len(lines) if in_full else _BRIEF_LINES), 2))


def _attempt(attempt: Attempt, in_full: bool) -> None:
    calls = f"{count(len(attempt.calls), 'model call')}, " if attempt.calls else ""
    about = (
        f"  {brief(attempt.maker)}  ({calls}{show_cost(attempt.cost_usd, attempt.estimated_usd)})"
    )
    say("\n", mark(attempt.passed), (f" Attempt {attempt.number}", "bold"), (about, "dim"))
    for message in attempt.transcript if in_full else ():
        _section(message.role, message.text)
    _section("summary", attempt.summary)
    _section("diff", attempt.diff)
    for check in attempt.checks:
        _check(check, in_full)
    if not attempt.checks:
        _section("reason", attempt.reason)
    _section("reflection", attempt.reflection)


def _checks(title: str, run: WholeRun, stage: Stage, in_full: bool) -> None:
    if checks := [check for check in run.checks if check.stage == stage]:
        say("\n", (title, "bold"))
    for check in checks:
        _check(check, in_full)


def _logs(run: WholeRun, in_full: bool) -> None:
    if run.logs:
        say("\n", ("Logs", "bold"))
    for log in run.logs:
        short = brief(log.output, _LOG_LINES, "[… --transcript shows all …]")
        _section(f"{log.name} ({log.place})", log.output if in_full else short)


def _timeline(run: WholeRun, in_full: bool) -> None:
    """Prints every step with `in_full`, and otherwise only a command that has not ended."""
    if steps := [step for step in run.steps if in_full or step.output]:
        say("\n", ("Steps", "bold"))
    for step in steps:
        took = "" if step.seconds is None else f"  {step.seconds:.1f}s"
        say("    ", (show_instant(step.at), "dim"), f" {step.what}", (took, "dim"))
        if step.output:
            short = brief(step.output, _CHECK_LINES, "[… --transcript shows all …]")
            say(indented(step.output if in_full else short, 2))


def _check(check: Check, in_full: bool) -> None:
    status = f"exit {check.status}" if check.status is not None else "timed out"
    is_rule = check.status is None and not check.timed_out
    about = "" if is_rule else f"  {status}, {check.seconds:.1f}s"
    about += f", {count(check.tests, 'test')}" if check.tests is not None else ""
    about += f", {check.runs} runs" if check.runs > 1 else ""
    say("    ", mark(check.passed), f" {check.name}", (about, "dim"))
    for text in (check.output, check.finding) if is_rule or not check.passed else [check.finding]:
        if text.strip():
            short = brief(text, _CHECK_LINES, "[… --transcript shows all …]")
            say(indented(text if in_full or is_rule else short, 2))


def _section(title: str, text: str | None) -> None:
    if text and text.strip():
        say("    ", (title, "dim"), "\n", indented(text, 2))


def _fact(name: str, value: str | None) -> None:
    if value:
        say((f"{name.replace('_', ' '):<15}", "dim"), value)


def _list_steps(steps: dict[str, str]) -> None:
    say("\n", ("Next:", "bold"))
    for command, purpose in steps.items():
        say(f"  {command:<{max(map(len, steps))}}  ", (purpose, "dim"))
