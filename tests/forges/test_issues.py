"""Issues, comments and events, alike on both forges."""

from datetime import UTC, datetime, timedelta

from loopeng.domain.event import Event, EventKind
from loopeng.forges import markdown, webhooks
from tests.support.forge_server import BOT, MAINTAINER, VISITOR
from tests.support.waiting import eventually


def brief(events):
    return sorted((e.kind, e.author, e.label or e.text or e.name or e.issue.title) for e in events)


def test_only_those_with_write_access_may_write(forge):
    assert forge.me() == BOT
    logins = [
        MAINTAINER,
        BOT,
        VISITOR,
        "nobody",
        "github-actions[bot]",
        "",
        "..",
        "a/../maintainer",
    ]
    assert [login for login in logins if forge.may_write(login)] == [MAINTAINER, BOT]


def test_labelled_issues_come_from_every_page_without_closed_ones_or_pulls(forge, hosted, pull):
    wanted = [hosted.open_issue(f"Task {n}", "Do it.", ["agent"]) for n in range(12)]
    hosted.close(wanted.pop())
    hosted.label(pull.number, "agent")
    other = hosted.open_issue("Other", labels=["one, two"])
    found = list(forge.issues("agent"))
    assert sorted(issue.number for issue in found) == wanted
    assert (found[-1].title, found[-1].body, found[-1].author) == ("Task 0", "Do it.", MAINTAINER)
    assert [issue.number for issue in forge.issues("one, two")] == [other]
    assert list(forge.issues("unheard-of")) == []


def test_a_comment_is_made_once_for_a_key_whoever_copies_its_marker(forge, hosted):
    number = hosted.open_issue("Task")
    for _ in range(6):
        hosted.comment(number, markdown.as_body("Forged.", "run 1"), by=VISITOR)
    forge.comment(number, f"Quoting {markdown.marker('run 1')}", "run 0")
    for text in ("Done.", "Done again."):
        forge.comment(number, text, "run 1")
    assert hosted.comments(number)[7:] == [markdown.as_body("Done.", "run 1")]


def test_one_open_issue_is_kept_for_a_key(forge, hosted):
    forged = hosted.open_issue("Forged", markdown.as_body("Mine.", "triage"), by=VISITOR)
    url = forge.upsert_issue("triage", "Triage", "Monday")
    assert forge.upsert_issue("audit", "Audit", "Monday") != url
    assert forge.upsert_issue("triage", "Triage again", "Tuesday") == url
    kept = hosted.issue(forged + 1)
    assert (kept["html_url"], kept["title"], kept["body"][-7:]) == (url, "Triage again", "Tuesday")
    hosted.close(kept["number"])
    assert forge.upsert_issue("triage", "Triage", "Wednesday").endswith("/issues/4")


def test_a_webhook_and_a_poll_give_the_same_events_with_the_same_keys(
    forge, hosted, pull, repo, receiver
):
    start = datetime.now(UTC)
    hosted.add_webhook(receiver.url, "secret")
    hosted.open_issue("Labelled at once", labels=["agent"])
    number = hosted.open_issue("Broken", "It is.", by=VISITOR)
    hosted.label(number, "bug")
    hosted.label(number, "agent")
    hosted.comment(number, "@loopeng please", by=VISITOR)
    hosted.comment(pull.number, "On the pull request")
    forge.comment(number, "@loopeng is on it.", "run 1")
    forge.upsert_issue("triage", "Report", "Body")
    hosted.set_status(repo.tip("main"), "lint", "success")
    hosted.set_status(repo.tip("main"), "tests", "failure", "1 failed")

    polled = forge.events(start)
    assert brief(polled) == [
        ("comment", MAINTAINER, "On the pull request"),
        ("comment", VISITOR, "@loopeng please"),
        ("issues.labeled", MAINTAINER, "agent"),
        ("issues.labeled", MAINTAINER, "agent"),
        ("issues.labeled", MAINTAINER, "bug"),
        ("issues.opened", MAINTAINER, "Labelled at once"),
        ("issues.opened", VISITOR, "Broken"),
    ]
    assert [event.issue.is_pull for event in polled].count(True) == 1
    assert forge.events(start - timedelta(hours=1)) == polled
    assert forge.events(datetime.now(UTC) + timedelta(seconds=1)) == []
    [failed] = forge.failures("main")
    assert (failed.name, failed.branch, failed.commit) == ("tests", "main", repo.tip("main"))
    assert forge.failures("loopeng/fix") == []

    eventually(lambda: any(b"1 failed" in each.body for each in receiver.requests))
    assert all(webhooks.is_signed(each.headers, each.body, "secret") for each in receiver.requests)
    read = [event for each in receiver.requests for event in webhooks.read(each.headers, each.body)]
    assert all(event.is_about(hosted.name) and not event.is_about("acme/other") for event in read)
    told = {whole.key: whole for event in read for whole in forge.complete(event)}
    work = [event for event in told.values() if event.kind not in (EventKind.PULL, EventKind.PUSH)]
    assert {event.key for event in work} == {event.key for event in [*polled, failed]}
    assert brief(event for event in work if event.issue) == brief(polled)
    assert all(Event.from_json(event.to_json()) == event for event in work)


def test_a_label_that_is_taken_off_is_no_event_and_put_back_is_a_new_one(forge, hosted):
    start = datetime.now(UTC)

    def labelings():
        return [event for event in forge.events(start) if event.kind is EventKind.LABELED]

    number = hosted.open_issue("Task", labels=["agent"])
    [first] = labelings()
    hosted.unlabel(number, "agent")
    assert labelings() == []
    eventually(lambda: datetime.now(UTC) > first.time + timedelta(seconds=1.1))
    hosted.label(number, "agent")
    assert labelings()[-1].key != first.key
