"""Once a forge is known to fail, calls fail at once. One repository's failure stays its own."""

import math
from concurrent.futures import ThreadPoolExecutor

import pytest

from loopeng.domain.errors import LoopengError, Unavailable
from loopeng.domain.faults import Trouble
from loopeng.domain.forge import ForgeEntry
from loopeng.forges import backoff, http
from loopeng.forges.etags import EtagCache
from loopeng.forges.registry import forge_for
from tests.support.forge_server import DROP, MAINTAINER, SILENT, error
from tests.support.github import rate_limit
from tests.support.waiting import eventually

on_github = pytest.mark.parametrize("hosted", ["github"], indirect=True)


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(backoff, "_hosts", {})
    monkeypatch.setattr(http, "PAUSES", (0, 0))


def trouble_of(call):
    with pytest.raises(LoopengError) as raised:
        call()
    return raised.value.fault and raised.value.fault.trouble


@on_github
@pytest.mark.parametrize(
    ("reply", "trouble", "tries"),
    [(SILENT, Trouble.SILENT, 1), (503, Trouble.DOWN, 3), (DROP, Trouble.DOWN, 3)],
)
def test_nothing_is_sent_to_a_failing_forge_during_the_pause(
    forge, wire, monkeypatch, reply, trouble, tries
):
    monkeypatch.setattr(http, "SILENT_SECONDS", 0.4 if reply is SILENT else 20)
    monkeypatch.setattr(http, "PAUSES", (600, 600))
    wire.fail(".", reply, times=math.inf)
    assert [trouble_of(lambda: forge.pull(1)) for _ in range(5)] == [trouble] * 5
    eventually(lambda: wire.sent("/rate_limit"))
    assert (len(wire.sent("/repos/")), len(wire.sent("/rate_limit"))) == (tries, 1)


def test_one_call_waits_for_the_probe_and_a_good_probe_ends_the_back_off(forge, wire):
    wire.fail(".", 503, times=math.inf)
    assert trouble_of(lambda: forge.pull(1)) is Trouble.DOWN
    wire.stop_failing()
    wire.requests.clear()
    wire.fail(".", SILENT)
    with ThreadPoolExecutor(1) as thread:
        probing = thread.submit(forge.pull, 1)
        eventually(lambda: wire.requests)
        with pytest.raises(Unavailable, match=r"did not answer its latest requests \(503"):
            forge.pull(1)
        assert (probing.done(), len(wire.requests)) == (False, 1)
        wire.stop_failing()
    assert forge.may_write(MAINTAINER)


@on_github
@pytest.mark.parametrize(
    ("reply", "trouble"),
    [
        (404, Trouble.MISSING),
        (403, Trouble.DENIED),
        (422, None),
        (500, Trouble.DOWN),
        (error(503, headers={"retry-after": 900}), Trouble.DOWN),
        (SILENT, Trouble.SILENT),
    ],
)
def test_failing_repositories_do_not_cut_off_their_neighbour(
    forge, hosted, wire, deadline, monkeypatch, reply, trouble
):
    wire.fail("/acme/bad", reply, times=math.inf)
    monkeypatch.setattr(http, "PAUSES", (600,))
    with monkeypatch.context() as short:
        short.setattr(http, "SILENT_SECONDS", 1 if reply is SILENT else 20)
        for number in range(1 if reply is SILENT else 5):
            entry = ForgeEntry(**hosted.entry, repo=f"acme/bad{number}")
            assert trouble_of(forge_for(hosted.url, entry, deadline).pull_updates) is trouble
    assert forge.may_write(MAINTAINER)


@on_github
def test_a_missing_pull_request_is_not_a_missing_repository(forge):
    assert trouble_of(lambda: forge.pull(404)) is None


@on_github
def test_a_rate_limit_holds_for_an_apps_installation_and_for_no_other_account(
    forge, hosted, github, deadline, monkeypatch
):
    monkeypatch.setenv("APP_KEY", github.add_app(42, "loops"))

    def app(repo):
        app = {"id": 42, "key": "APP_KEY"}
        entry = ForgeEntry(kind="github", api=github.api, app=app, repo=repo)
        return forge_for(hosted.url, entry, deadline)

    github.fail("/pulls", rate_limit(1800))
    assert trouble_of(app(hosted.name).pull_updates) is Trouble.LIMITED
    github.requests.clear()
    assert trouble_of(app("acme/other").pull_updates) is Trouble.LIMITED
    assert github.requests == []
    assert forge.may_write(MAINTAINER)


def test_a_full_cache_drops_the_least_recently_used_reply():
    cache = EtagCache(most_bytes=25_000)
    for key in "aab":
        cache.put(key, "etag", "x" * 10_000)
    cache.get("a")
    cache.put("c", "etag", "x" * 10_000)
    assert [key for key in "abc" if cache.get(key)] == ["a", "c"]
