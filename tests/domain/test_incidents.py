"""One cause is one incident that is not covered."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopeng.domain import incident_text, incidents
from loopeng.domain.faults import Fault, Party, Trouble
from loopeng.domain.health import Finding, Signal
from loopeng.domain.incidents import Facts, Symptom
from loopeng.domain.outage import Outage
from loopeng.domain.run import LoopKey
from loopeng.domain.worker import WorkerStatus

NOW = datetime(2027, 1, 1, tzinfo=UTC)
URLS = {f"r{number}": f"https://git.example/r{number}" for number in range(20)}
SILENT_MODEL = Fault(Party.PROVIDER, Trouble.SILENT, "openai", "gpt")


def symptom(repo, signal, fault=None, pool="default"):
    finding = Finding(fault.trouble if fault else "", fault=fault)
    return Symptom(hash(repo), LoopKey(repo, "fix", URLS[repo]), pool, True, signal, finding)


def worker(**fields):
    return WorkerStatus("w", "default", "1", 1, 0, 0, **fields)


def facts(symptoms, down=(), workers=(), long_queues=(), lacks_beat=False):
    outages = {repo: Outage(repo, Trouble.DOWN, "no route", NOW, NOW, 2, True) for repo in down}
    fault = Fault.of_repository(Trouble.DOWN)
    symptoms = [*symptoms, *(symptom(repo, Signal.UNREACHABLE, fault) for repo in down)]
    return Facts(symptoms, outages, {}, workers, URLS, long_queues, lacks_beat)


def told(*args, **options):
    return [one.key for one in incidents.find(facts(*args, **options)) if not one.is_covered]


def test_five_repositories_of_a_large_host_are_the_hosts_incident():
    assert told([], down=list(URLS)[:4]) == [f"repo r{number} unreachable" for number in range(4)]
    assert told([], down=list(URLS)[:5]) == ["host git.example"]


def test_one_loop_that_waits_for_a_model_is_stuck_and_two_are_the_providers_incident():
    stuck = [symptom(repo, Signal.STUCK, SILENT_MODEL) for repo in ("r0", "r1")]
    assert told(stuck[:1]) == ["loop r0/fix stuck"]
    assert told(stuck) == ["provider openai"]


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        ({"lacks_beat": True}, ["beat"]),
        ({}, ["pool default"]),
        ({"workers": [worker(cordoned_by="dana")]}, ["pool default"]),
        ({"workers": [worker(trouble=Trouble.DISK_FULL)]}, ["worker w"]),
        ({"workers": [worker()], "long_queues": {"default"}}, ["pool default"]),
        ({"workers": [worker()]}, ["loop r0/fix overdue", "loop r1/fix overdue"]),
    ],
)
def test_late_loops_are_explained_by_what_makes_them_late(state, cause):
    assert told([symptom(repo, Signal.OVERDUE) for repo in ("r0", "r1")], **state) == cause


def test_a_sick_worker_that_is_cordoned_needs_no_message():
    assert told([], workers=[worker(trouble=Trouble.DISK_FULL, cordoned_by="dana")]) == []


_OWN_SIGNALS = st.sampled_from(sorted(set(Signal) - {Signal.UNREACHABLE}))
_FAULTS = st.sampled_from([None, SILENT_MODEL, Fault.of_repository(Trouble.DENIED)])
_REPOS = st.sampled_from(sorted(URLS))


@given(st.dictionaries(st.tuples(_REPOS, _OWN_SIGNALS), _FAULTS), st.sets(_REPOS), st.booleans())
def test_each_symptom_is_in_an_incident_and_in_at_most_one_that_is_told(signals, down, lacks_beat):
    given = facts(
        [symptom(*key, fault) for key, fault in signals.items()], down, lacks_beat=lacks_beat
    )
    found = incidents.find(given)
    assert {one for incident in found for one in incident.symptoms} == set(given.symptoms)
    reported = [one for incident in found if not incident.is_covered for one in incident.symptoms]
    assert len(reported) == len(set(reported))
    assert len({incident.key for incident in found}) == len(found)
    assert all("None" not in incident_text.of_incident(incident) for incident in found)
