"""What people are told about an incident. It has nothing that a maker wrote."""

from loopeng.domain.faults import Trouble
from loopeng.domain.health import Finding, Signal
from loopeng.domain.incidents import Incident, Scope
from loopeng.domain.run import Cause
from loopeng.domain.text import count, some
from loopeng.domain.units import show_span

# Why runs fail, as the end of a sentence.
CAUSES: dict[str, str] = {
    Cause.GATE_FAILED: "no attempt passed the gate",
    Cause.CONFLICT: "the change conflicted with the main branch",
    Cause.RUN_BUDGET: "the budget of the run was spent",
    Cause.SHARED_BUDGET: "the budget of the day or the month was spent",
    Cause.TIMEOUT: "the run passed its timeout",
    Cause.BROKEN_BASE: "its setup, a service or a check cannot run at the base",
    Cause.AGENT_ASKED: "the agent asked for help",
    Cause.INVALID: "its settings are invalid",
    Cause.ACTION_REQUIRED: "a program, a secret or a permission is missing",
    Cause.UNAVAILABLE: "something that it depends on did not answer",
    Cause.WORKER_LOST: "its workers died",
    Cause.INTERNAL: "loopeng has a bug",
}
SIGNAL_ALERTS = {
    Signal.BROKEN: "LoopengLoopBroken",
    Signal.DEGRADED: "LoopengLoopDegraded",
    Signal.COSTLY: "LoopengLoopCostly",
    Signal.SLOW: "LoopengLoopSlow",
    Signal.GATE: "LoopengLoopGateShut",
    Signal.CORRECTIONS: "LoopengLoopCorrected",
    Signal.BLOCKED: "LoopengLoopBlocked",
    Signal.OVERDUE: "LoopengLoopOverdue",
    Signal.INVALID: "LoopengLoopInvalid",
    Signal.STUCK: "LoopengLoopStuck",
    Signal.FLAKY: "LoopengRepoFlaky",
    Signal.UNREACHABLE: "LoopengRepoUnreachable",
}
_SCOPE_ALERTS = {
    Scope.HOST: "LoopengHostUnreachable",
    Scope.PROVIDER: "LoopengProviderFailing",
    Scope.WORKER: "LoopengWorkerSick",
    Scope.BEAT: "LoopengBeatStopped",
}


def alert_of(incident: Incident) -> str:
    """Returns the name of its alert, which is also that of its runbook."""
    if incident.scope is Scope.POOL:
        is_queue = incident.finding.cause == "long_queue"
        return "LoopengQueueWaits" if is_queue else "LoopengPoolHasNoWorker"
    return SIGNAL_ALERTS[incident.signal] if incident.signal else _SCOPE_ALERTS[incident.scope]


def subject_of(incident: Incident) -> str:
    if incident.signal:
        return incident.name
    return "beat" if incident.scope is Scope.BEAT else f"the {incident.scope} {incident.name}"


def titles_of(incident: Incident) -> tuple[str, str]:
    """Returns the titles of the notices for its start and for its end."""
    subject, signal = subject_of(incident), f" ({incident.signal})" if incident.signal else ""
    if incident.scope is Scope.WORKER:
        return f"{subject} is sick", f"{subject} is no longer sick, or has stopped"
    return f"{subject} is unhealthy{signal}", f"{subject} has recovered{signal}"


def page_of(incident: Incident) -> str:
    """Returns the path of the page that shows it."""
    if incident.scope is Scope.WORKER or incident.scope is Scope.POOL:
        return "/workers"
    return f"/loops/{incident.symptoms[0].loop}" if incident.signal else "/"


def of_incident(incident: Incident) -> str:
    """Returns one sentence with the cause and the figures, without a full stop."""
    found, subject = incident.finding, subject_of(incident)
    if incident.signal:
        return f"{subject}: {of_signal(incident.signal, found)}"
    affected = some(incident.affected, most=5)
    loops = f"{count(len(incident.affected), 'loop')} ({affected})"
    match incident.scope:
        case Scope.WORKER:
            return f"{subject} takes no runs: {found.why}"
        case Scope.PROVIDER:
            return f"{subject} {Trouble(found.cause).meaning} for {found.why}, which stops {loops}"
        case Scope.HOST:
            share = f"{found.figure:.0f} of its {found.out_of} repositories ({affected})"
            example = f"; for example, {found.why}" if found.why else ""
            return f"{subject} {Trouble(found.cause).meaning}, for {share}{example}"
    problems = {"stopped": "has stopped", "no_worker": "has no worker that takes runs"}
    return f"{subject} {problems.get(found.cause, 'has too few slots')}, which delays {loops}"


def of_signal(signal: Signal, found: Finding) -> str:
    figure = found.figure or 0
    share = f"{figure:.0%} of its latest" if figure else "more than usual of its"
    usual = "" if found.usual is None else f", against {found.usual:.0%} before"
    times = f"{figure:.1f} times" if figure else "twice"
    waited = f" for {show_span(figure)}" if figure else ""
    sentence = {
        Signal.BROKEN: f"its last {figure:.0f} runs failed" if figure else "its last runs failed",
        Signal.DEGRADED: f"{share} runs failed{usual}",
        Signal.GATE: f"{share} attempts failed the gate{usual}",
        Signal.CORRECTIONS: f"people corrected {share} changes{usual}",
        Signal.COSTLY: f"a run costs {times} what it used to",
        Signal.SLOW: f"a run takes {times} as long as it used to",
        Signal.BLOCKED: "its last run needs a person",
        Signal.OVERDUE: f"a scheduled run has been late{waited}",
        Signal.INVALID: "its file does not load, or its repository cannot be read",
        Signal.STUCK: f"a run has waited{waited}"
        if figure
        else "its last run waited until its end",
        Signal.FLAKY: f"its checks have {count(round(figure), 'flaky test')}",
        Signal.UNREACHABLE: f"polls have failed{waited}"
        if figure
        else "the latest runs have failed",
    }[signal]
    because = "; ".join(filter(None, (str(found.fault or ""), found.why))) or CAUSES.get(
        found.cause
    )
    check = f" (check: {found.check})" if found.check else ""
    return sentence + (f": {because}" if because else "") + check
