"""The text of pull requests, comments and feedback. All text from elsewhere is escaped."""

import re
from collections.abc import Iterator

from loopeng.domain.change import Change, ChangeState, Proposal
from loopeng.domain.item import Item
from loopeng.domain.run import Actor, Ending, Outcome
from loopeng.domain.text import count, excerpt, fenced, one_line
from loopeng.domain.units import show_dollars
from loopeng.domain.views import Check, WholeRun
from loopeng.forges.markdown import inline, quoted

_LONGEST_PROSE = 40_000
_LONGEST_FEEDBACK = 30_000
_MAX_NAMES = 10


def pull_request(
    run: WholeRun, proposal: Proposal, reason: str, item: Item | None, site: str | None
) -> str:
    """Returns a pull request's body: the summary, the evidence, then the rejected attempts."""
    *rejected, accepted = run.attempts
    parts = [_prose(proposal.summary or "The maker gave no summary.")]
    if item and item.id:
        is_issue = item.issue and not item.is_pull
        parts.append(f"Closes #{item.issue}" if is_issue else f"For {inline(item.title)}")
    parts += _flags(run)
    parts += ["### The gate", f"{inline(reason[:1].upper() + reason[1:], 1000)}."]
    parts += ["\n".join(_checks(accepted.checks, proposal.at_base)), *_evidence(run)]
    for attempt in rejected:
        headline = f"<summary>Attempt {attempt.number} was rejected</summary>"
        parts.append(f"<details>{headline}\n\n{quoted(attempt.reason or '', 1500)}\n\n</details>")
    return "\n\n".join([*parts, _signature(run, site)])


def answer(run: WholeRun, ending: Ending, site: str | None) -> str:
    """Returns a comment for the run's issue, or for the pull request that it revised."""
    if ending.outcome is Outcome.REPORTED:
        parts = [_prose(ending.report or "There is nothing to report.")]
    elif ending.outcome is Outcome.PROPOSED and run.change_id != run.id:
        revised = f"Revised as {str(run.commit)[:12]}: {inline(ending.reason, 1000)}."
        parts = [revised, _prose(ending.report or ""), *_flags(run), *_evidence(run)]
    elif ending.outcome is Outcome.PROPOSED:
        parts = [f"I have opened {run.url} for this."]
    elif ending.outcome is Outcome.ERROR:  # its reason may describe our own machines
        parts = ["This run ended in an error of the service."]
    else:
        parts = [f"This run ended as **{ending.outcome}**.", quoted(ending.reason, 3000)]
    return "\n\n".join(filter(None, [*parts, _signature(run, site)]))


def closing(actor: Actor, why: str) -> str:
    return f"Closed by {inline(actor.name)}: {inline(why, 2000)}"


def already_decided(change: Change) -> str:
    return f"the change of run {change.id} is {decision(change)}"


def decision(change: Change) -> str:
    """Says what became of a change that is no longer open."""
    if change.state is ChangeState.REVERTED:
        return f"already merged by {change.decided_by}, and reverted"
    by = "" if change.state is ChangeState.SUPERSEDED else f" by {change.decided_by}"
    return f"already {change.state}{by}" + (f": {one_line(change.why)}" if change.why else "")


def too_late(change: Change) -> str:
    return f"This change was {change.state} while a revision was being pushed."


def for_maker(headline: str, words: str) -> str:
    """Quotes a review, a comment or a CI log in the prompt of a revision."""
    return f"{headline}:\n{fenced(excerpt(words, _LONGEST_FEEDBACK))}"


def _flags(run: WholeRun) -> list[str]:
    return [f"**Flag:** read this before you merge.\n\n{quoted(one, 2000)}" for one in run.flags]


def _evidence(run: WholeRun) -> list[str]:
    lines = []
    for statement, names in run.evidence.statements if run.evidence else ():
        lines.append(f"- {inline(statement)}{':' if names else '.'}")
        lines += [f"  - {inline(name, 200)}" for name in names[:_MAX_NAMES]]
        lines += [f"  - and {len(names) - _MAX_NAMES} more"] if names[_MAX_NAMES:] else []
    return ["### Evidence", "\n".join(lines)] if lines else []


def _checks(checks: list[Check], baseline: dict[str, bool]) -> Iterator[str]:
    yield "| check | before | now | |"
    yield "|---|---|---|---|"
    for check in checks:
        before = {True: "passed", False: "**failed**", None: ""}[baseline.get(check.name)]
        tests = count(check.tests, "test") if check.tests is not None else ""
        note = inline(check.output) if check.name == "checker" else tests
        now = "no worse" if check.status else "passed"
        yield f"| {inline(check.name)} | {before} | {now} | {note} |"


def _prose(text: str) -> str:
    """Quotes a maker's text. Code and tables go in a code block, so that they are not wrapped."""
    if re.search(r"(?m)^(```|diff --git |\||    |\t)", text):
        return quoted(text, _LONGEST_PROSE)
    lines = excerpt(text.strip(), _LONGEST_PROSE // 2).splitlines()
    return "\n".join(f"> {inline(line, _LONGEST_PROSE)}".rstrip() for line in lines)


def _signature(run: WholeRun, site: str | None) -> str:
    link = f"[{run.id[:8]}]({site}/runs/{run.id})" if site else f"`{run.id}`"
    facts = f"{count(len(run.attempts), 'attempt')}, {show_dollars(run.cost_usd)}"
    return f"<sub>loopeng, loop {inline(run.loop)}, run {link}: {facts}</sub>"
