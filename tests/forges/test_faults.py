"""A forge that fails causes no lost or repeated write."""

import re
from datetime import UTC, datetime
from itertools import product

import pytest

from loopeng.domain.errors import ActionRequired, Unavailable
from loopeng.domain.forge import ForgeEntry
from loopeng.forges.registry import forge_for
from tests.support.forge_server import DROP, MAINTAINER, TOKEN_VARIABLE, Reply, error
from tests.support.github import rate_limit
from tests.support.servers import free_port

on_github = pytest.mark.parametrize("hosted", ["github"], indirect=True)


def test_a_create_is_made_once_even_if_its_reply_is_lost(forge, hosted, wire):
    faults = [(DROP, True), (502, False)]
    for round_, (reply, after_doing_it) in enumerate(faults):
        for path in ("pulls", "issues", "comments"):
            wire.fail(f"POST .*/{path}$", reply, after_doing_it=after_doing_it)
        pull = forge.open_pull("loopeng/fix", "main", "Title", "Body")
        forge.upsert_issue(f"report {round_}", "Report", "Body")
        forge.close(pull.number, "Enough.")
        assert len(hosted.comments(pull.number)) == 1
    assert [pull["number"] for pull in hosted.pulls()] == [1, 3]
    assert hosted.open_issue("Next") == 5
    assert len(wire.sent("POST .*/(pulls|issues|comments)$")) == 3 + 6


def test_a_pull_request_that_the_list_missed_is_found_when_the_create_is_refused(
    forge, hosted, wire, pull
):
    wire.fail("GET .*/pulls$", Reply(200, []))
    assert forge.open_pull("loopeng/fix", "main", "Newer", "Body") == pull
    assert [each["title"] for each in hosted.pulls()] == ["Newer"]
    assert len(wire.sent("POST .*/pulls$")) == 2


@on_github
def test_a_merge_that_was_not_answered_is_not_sent_again_and_may_be_under_way(forge, wire, pull):
    wire.fail("/merge$", 502)
    with pytest.raises(Unavailable, match="did not answer PUT"):
        forge.merge(pull.number, pull.head)
    wire.fail("/merge$", error(405, "Merge already in progress"))
    assert forge.merge(pull.number, pull.head) is None
    assert len(wire.sent("/merge$")) == 2


@on_github
def test_a_422_is_refused_with_its_reason_and_later_there_is_one_pull_request(forge, hosted, wire):
    wire.fail("POST .*/pulls$", error(422, "Validation Failed", errors=[{"message": "No commits"}]))
    with pytest.raises(ActionRequired, match="422 Validation Failed: No commits"):
        forge.open_pull("loopeng/fix", "main", "Title", "Body")
    assert hosted.pulls() == []
    wire.fail("POST .*/labels$", 500, times=9)
    assert forge.open_pull("loopeng/fix", "main", "Title", "Body", ["bot"]).number == 1


@on_github
def test_a_page_is_asked_for_again_a_few_times(forge, hosted, wire, deadline):
    for _ in range(7):
        hosted.open_issue("Task", labels=["agent"])
    issues = forge.issues("agent")
    first = next(issues)
    hosted.open_issue("It pushes the others down the list", labels=["agent"])
    wire.fail("GET", Reply(503, b"<html>"), times=2)
    wire.fail("GET", DROP)
    assert [issue.number for issue in [first, *issues]] == [7, 6, 5, 4, 3, 2, 1]
    assert deadline.pauses == [1, 2, 4]
    wire.fail("GET", 500, times=4)
    with pytest.raises(Unavailable, match=r"did not answer GET /repos/acme/shop0/issues \(500"):
        list(forge.issues("agent"))


@on_github
@pytest.mark.parametrize(
    ("reply", "pause"),
    [
        (error(429, headers={"retry-after": 17}), 17),
        (error(403, headers={"retry-after": 9}), 9),
        (error(403, "You have exceeded a secondary rate limit."), 60),
        (
            error(
                503,
                headers={
                    "retry-after": "Thu, 01 Jan 1970 00:01:00 GMT",
                    "date": "Thu, 01 Jan 1970 00:00:30 GMT",
                },
            ),
            30,
        ),
        (
            error(
                403,
                headers={
                    "x-ratelimit-remaining": 0,
                    "x-ratelimit-reset": 50,
                    "date": "Thu, 01 Jan 1970 00:00:30 GMT",
                },
            ),
            21,
        ),
    ],
)
def test_a_short_limit_is_waited_out(forge, hosted, wire, deadline, reply, pause):
    number = hosted.open_issue("Task")
    wire.fail("POST", reply)
    forge.comment(number, "Done.", "run 1")
    assert deadline.pauses[0] == pause
    assert len(hosted.comments(number)) == 1


@on_github
def test_nothing_is_sent_during_a_long_limit(forge, wire, deadline):
    wire.fail("GET", rate_limit(1800))
    for _ in range(2):
        with pytest.raises(
            Unavailable, match=r"limits the token in FORGE_TOKEN for 1[78]\d\d seconds"
        ):
            forge.may_write(MAINTAINER)
    assert (len(wire.requests), deadline.pauses) == (1, [])


@on_github
def test_a_stopped_run_stops_asking(forge, wire, deadline):
    deadline.stop(TimeoutError("the run's own reason"))
    with pytest.raises(TimeoutError, match="own reason"):
        forge.pull(1)
    assert wire.requests == []


def test_a_wrong_token_or_repository_is_named_and_the_token_is_not(
    forge, hosted, wire, deadline, monkeypatch
):
    elsewhere = forge_for(hosted.url, ForgeEntry(**hosted.entry, repo="acme/none"), deadline)
    with pytest.raises(ActionRequired, match=r"404.*can see the repository"):
        elsewhere.may_write(MAINTAINER)
    wire.fail("GET", error(403, f"No use: {hosted.env[TOKEN_VARIABLE]}"))
    with pytest.raises(ActionRequired, match=r"403 No use: \[token\]\).*permissions"):
        forge.pull(1)
    remedies = {
        "hunter2": "401.*FORGE_TOKEN; give it a valid",
        "hunter2\né": "token alone",
        " ": "not set",
    }
    for token, remedy in remedies.items():
        monkeypatch.setenv(TOKEN_VARIABLE, token)
        with pytest.raises(ActionRequired, match=remedy) as refusal:
            forge.pull(1)
        assert "hunter2" not in str(refusal.value)


@on_github
def test_the_token_follows_neither_a_redirect_nor_a_link(forge, wire, receiver):
    wire.fail("GET", Reply(301, b"", {"location": receiver.url}))
    with pytest.raises(ActionRequired, match="has moved"):
        forge.pull(1)
    wire.fail("GET", Reply(200, [], {"link": f'<{receiver.url}/issues?page=2>; rel="next"'}))
    assert list(forge.issues("agent")) == []
    assert (receiver.requests, wire.requests[-1].query) == ([], {"page": "2"})


@on_github
def test_an_address_that_is_not_a_forge_is_distinguished_from_one_that_is_down(
    hosted, receiver, deadline
):
    def at(api):
        return forge_for(hosted.url, ForgeEntry(**hosted.entry | {"api": api}), deadline)

    receiver.fail("GET", Reply(200, b"<html>"))
    with pytest.raises(ActionRequired, match="GET /user is not what the API documents"):
        at(receiver.url).me()
    with pytest.raises(Unavailable, match="did not answer"):
        at(f"http://127.0.0.1:{free_port()}").me()


def test_a_reply_of_the_wrong_shape_names_its_request_and_is_not_temporary(
    forge, hosted, wire, pull, deadline
):
    """Each request of each call is answered wrongly in turn."""
    start, number = datetime(2020, 1, 1, tzinfo=UTC), hosted.open_issue("Task", labels=["agent"])
    hosted.comment(number, "Please.")
    hosted.review(pull.number, "changes", "Nearly.", [("answer", 1, "Say why.")])
    hosted.set_status(pull.head, "tests", "failure")
    calls = [
        lambda: forge.may_write(MAINTAINER),
        lambda: forge.permissions("main"),
        lambda: forge.open_pull("loopeng/fix", "main", "Title", "Body"),
        lambda: forge.latest_pull("loopeng/fix"),
        lambda: forge.ci(pull.head, "main"),
        lambda: forge.reviews(pull.number),
        lambda: forge.comments(number),
        lambda: list(forge.issues("agent")),
        lambda: forge.is_open(number),
        lambda: forge.labeling(number, "agent"),
        lambda: forge.events(start),
        lambda: forge.failures("loopeng/fix"),
    ]
    for call in calls:
        wire.requests.clear()
        call()
        requests = {f"{one.method} {one.path}" for one in wire.requests}
        assert requests
        for request, content in product(requests, ({"message": "maintenance"}, [7], b"")):
            method, path = request.split()
            wire.fail(f"^{re.escape(request)}$", Reply(200, content))
            named = f"{method} {path[path.index('/repos') :]} is not what the API documents"
            with pytest.raises(ActionRequired, match=re.escape(named)):
                call()
    assert deadline.pauses == []


def test_a_create_that_gets_a_reply_of_the_wrong_shape_is_not_taken_as_done(forge, hosted, wire):
    number = hosted.open_issue("Task")
    wire.fail("POST", Reply(200, {"message": "maintenance"}), times=3)
    for create in (
        lambda: forge.open_pull("loopeng/fix", "main", "Title", "Body"),
        lambda: forge.upsert_issue("key", "Title", "Body"),
        lambda: forge.comment(number, "Done.", "key"),
    ):
        with pytest.raises(ActionRequired, match=r"POST /repos/\S+ is not what the API documents"):
            create()
