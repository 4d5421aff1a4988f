"""Finds the true causes behind the fleet's signals, so that one cause is one message.

The notices and the alerts both follow this. An incident that is explained by a wider one is
"covered": its signal stays active, and nobody is told about it.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum

from loopeng.domain.faults import Fault, Party, Trouble
from loopeng.domain.health import Finding, Signal
from loopeng.domain.origins import host_of
from loopeng.domain.outage import Outage
from loopeng.domain.run import LoopKey
from loopeng.domain.worker import WorkerState, WorkerStatus

WHOLE_REPOSITORY = "*"  # the name of the loop that stands for a repository that cannot be read
LONG_QUEUE = timedelta(minutes=10)
_MANY_REPOS = 5


class Scope(StrEnum):
    LOOP = "loop"
    REPO = "repo"
    HOST = "host"
    PROVIDER = "provider"
    WORKER = "worker"
    POOL = "pool"
    BEAT = "beat"


_WAITS: dict[Signal | Scope, int] = {  # in seconds
    Signal.STUCK: 60,
    **dict.fromkeys((Signal.UNREACHABLE, Signal.OVERDUE), 30),
    **dict.fromkeys((Scope.HOST, Scope.PROVIDER, Scope.WORKER, Scope.POOL, Scope.BEAT), 30),
}


@dataclass(frozen=True)
class Symptom:
    """An active signal of a loop."""

    loop_id: int
    loop: LoopKey
    pool: str
    is_in_fleet: bool
    signal: Signal
    finding: Finding


@dataclass(frozen=True)
class Facts:
    symptoms: Sequence[Symptom]
    outages: Mapping[str, Outage]  # by repository
    provider_faults: Mapping[LoopKey, Fault]  # of each loop whose last run ended with one
    workers: Sequence[WorkerStatus]
    urls: Mapping[str, str]  # of the fleet's repositories
    long_queues: Collection[str]  # the pools in which a run has waited ten minutes
    lacks_beat: bool
    tells_of_workers: bool = True  # a team hears only that its pool has none that takes runs


@dataclass(frozen=True)
class Incident:
    scope: Scope
    name: str
    finding: Finding
    signal: Signal | None = None  # for a loop or a repository
    affected: Sequence[str] = ()  # the repositories of a host, or else loops
    symptoms: Sequence[Symptom] = ()  # those that it reports
    is_covered: bool = False
    seen_at: datetime | None = None  # when it was last known to be so, if that is not now

    @property
    def key(self) -> str:
        return " ".join(filter(None, (self.scope, self.name, self.signal)))

    def is_due(self, since: datetime, now: datetime) -> bool:
        """Whether it has lasted long enough to be told. Until then a wider cause may show."""
        wait = _WAITS.get(self.signal or self.scope, 0)
        return not wait or (self.seen_at or now) - since >= timedelta(seconds=wait)


def find(facts: Facts) -> list[Incident]:
    wide = [*_of_workers(facts), *_of_providers(facts), *_of_hosts(facts), *_of_queues(facts)]
    explained = {symptom for incident in wide for symptom in incident.symptoms}
    of_repos = list(_of_repos(facts))
    of_loops = [
        Incident(Scope.LOOP, str(one.loop), one.finding, one.signal, symptoms=[one])
        for one in facts.symptoms
        if one.signal not in (Signal.UNREACHABLE, Signal.FLAKY)
    ]
    return wide + [
        replace(one, is_covered=_is_covered(one.symptoms[0], facts, explained))
        for one in (*of_repos, *of_loops)
    ]


def _is_covered(symptom: Symptom, facts: Facts, explained: Collection[Symptom]) -> bool:
    if symptom in explained:
        return True
    party = symptom.finding.fault.party if symptom.finding.fault else Party.LOOP
    match symptom.signal:
        case Signal.INVALID:
            return symptom.loop.name == WHOLE_REPOSITORY
        case Signal.BLOCKED if party is Party.PROVIDER:
            return True  # also once the provider works again, since the loop needs no fix
        case Signal.BLOCKED | Signal.STUCK:
            return party is Party.REPOSITORY and symptom.loop.repo in facts.outages
        case Signal.OVERDUE:
            return any(_is_stuck(one, symptom.loop) for one in facts.symptoms)
    return False


def _is_stuck(symptom: Symptom, loop: LoopKey) -> bool:
    return symptom.signal is Signal.STUCK and symptom.loop == loop


def _of_workers(facts: Facts) -> Iterator[Incident]:
    for worker in facts.workers if facts.tells_of_workers else ():
        if worker.trouble:
            finding = Finding(worker.trouble, worker.disk_free_bytes, why=worker.problem or "")
            is_known = worker.state is not WorkerState.SICK
            yield Incident(Scope.WORKER, worker.name, finding, is_covered=is_known)


def _of_providers(facts: Facts) -> Iterator[Incident]:
    """One loop that waits for a silent model is only `stuck`. It may ask too much of it."""
    stuck = _stuck_on(Party.PROVIDER, facts)
    faults = {one.loop: one.finding.fault for one in stuck if one.finding.fault}
    by_provider: dict[str, dict[LoopKey, Fault]] = defaultdict(dict)
    for loop, fault in (faults | dict(facts.provider_faults)).items():
        by_provider[fault.provider][loop] = fault
    for provider, failing in by_provider.items():
        trouble = _most_common(fault.trouble for fault in failing.values())
        if len(failing) > 1 or trouble is not Trouble.SILENT:
            models = ", ".join(sorted({fault.model for fault in failing.values()}))
            yield Incident(
                Scope.PROVIDER,
                provider,
                Finding(trouble, len(failing), why=models),
                affected=sorted(map(str, failing)),
                symptoms=[one for one in stuck if one.loop in failing],
            )


def _of_hosts(facts: Facts) -> Iterator[Incident]:
    """A host fails if five of its repositories do, or at least two that are half of them."""
    stuck = _stuck_on(Party.REPOSITORY, facts)
    unreachable = [one for one in facts.symptoms if one.signal is Signal.UNREACHABLE]
    troubles = {one.loop.repo: one.finding.cause for one in (*stuck, *unreachable)}
    troubles |= {repo: outage.trouble for repo, outage in facts.outages.items()}
    if not troubles:
        return
    hosts = {repo: host_of(url) for repo, url in facts.urls.items()}
    sizes, by_host = Counter(hosts.values()), defaultdict(list)
    for repo in sorted(troubles.keys() & hosts.keys()):
        by_host[hosts[repo]].append(repo)
    for host, repos in by_host.items():
        symptoms = [one for one in (*unreachable, *stuck) if hosts.get(one.loop.repo) == host]
        if symptoms and len(repos) >= max(2, min(_MANY_REPOS, sizes[host] / 2)):
            trouble = _most_common(troubles[repo] for repo in repos)
            known = [facts.outages[repo] for repo in repos if repo in facts.outages]
            why = next((one.why for one in known if one.trouble == trouble), "")
            seen_at = max(one.failed_at for one in known) if len(known) == len(repos) else None
            finding = Finding(trouble, len(repos), out_of=sizes[host], why=why)
            yield Incident(Scope.HOST, host, finding, None, repos, symptoms, seen_at=seen_at)


def _of_queues(facts: Facts) -> Iterator[Incident]:
    """Finds what makes many loops late at once: beat, or a pool with no worker or a long queue."""
    by_pool = defaultdict(list)
    for symptom in facts.symptoms:
        if symptom.signal is Signal.OVERDUE:
            by_pool["" if facts.lacks_beat else symptom.pool].append(symptom)
    for pool, late in by_pool.items():
        states = {worker.state for worker in facts.workers if worker.pool == pool}
        if not pool:
            yield _making_late(Scope.BEAT, "", "stopped", late)
        elif WorkerState.READY not in states:
            incident = _making_late(Scope.POOL, pool, "no_worker", late)
            yield replace(
                incident, is_covered=WorkerState.SICK in states and facts.tells_of_workers
            )
        elif pool in facts.long_queues:
            yield _making_late(Scope.POOL, pool, "long_queue", late)


def _making_late(scope: Scope, name: str, cause: str, late: Sequence[Symptom]) -> Incident:
    loops = sorted(str(one.loop) for one in late)
    return Incident(scope, name, Finding(cause, len(late)), affected=loops, symptoms=late)


def _of_repos(facts: Facts) -> Iterator[Incident]:
    by_repo = defaultdict(list)
    for symptom in facts.symptoms:
        if symptom.signal in (Signal.UNREACHABLE, Signal.FLAKY):
            by_repo[symptom.loop.repo, symptom.signal].append(symptom)
    for (repo, signal), symptoms in by_repo.items():
        finding = max((one.finding for one in symptoms), key=lambda one: one.figure or 0)
        outage = facts.outages.get(repo) if signal is Signal.UNREACHABLE else None
        seen_at = outage.failed_at if outage else None
        loops = sorted(str(one.loop) for one in symptoms)
        yield Incident(Scope.REPO, repo, finding, signal, loops, symptoms, seen_at=seen_at)


def _stuck_on(party: Party, facts: Facts) -> list[Symptom]:
    stuck = (one for one in facts.symptoms if one.signal is Signal.STUCK)
    return [one for one in stuck if one.finding.fault and one.finding.fault.party is party]


def _most_common(troubles: Iterable[str]) -> Trouble:
    return Trouble(Counter(sorted(troubles)).most_common(1)[0][0])
