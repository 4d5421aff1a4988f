"""On GitHub's own examples. What the real Gitea sends is read in test_issues and test_gitea."""

import contextlib
import copy
import hmac
import json
import random
from collections import Counter
from urllib.parse import urlencode

import pytest

from loopeng.domain.errors import Invalid
from loopeng.domain.event import Event, EventKind
from loopeng.forges import webhooks
from tests.support.github_description import webhook_examples


@pytest.fixture(scope="module")
def examples():
    return webhook_examples()


@pytest.fixture
def example(examples):
    def first(event, **wanted):
        fitting = (p for name, p in examples if name == event and wanted.items() <= p.items())
        return copy.deepcopy(next(fitting))

    return first


def read(name, payload):
    return webhooks.read({"X-GitHub-Event": name}, json.dumps(payload).encode())


def failures(name, payload):
    return [event for event in read(name, payload) if event.kind is EventKind.CI_FAILED]


def test_only_the_right_signature_of_the_exact_body_passes():
    def sign(secret, body=b"{}"):
        return "sha256=" + hmac.new(secret, body, "sha256").hexdigest()

    assert webhooks.is_signed({"X-Hub-Signature-256": sign("sé".encode())}, b"{}", "sé")
    for wrong in (sign(b"t"), sign(b"s", b"{} "), sign(b"s")[:-1], sign(b"s")[7:], "", "é\ud800"):
        assert not webhooks.is_signed({"x-hub-signature-256": wrong}, b"{}", "s")
    assert not webhooks.is_signed({}, b"{}", "s")
    assert not webhooks.is_signed({"x-hub-signature-256": sign(b"")}, b"{}", "")


def test_every_example_of_githubs_is_read_alike_as_json_and_as_a_form(examples):
    told = Counter()
    for name, payload in examples:
        events = read(name, payload)
        form = urlencode({"payload": json.dumps(payload)}).encode()
        assert webhooks.read({"x-github-event": name}, form) == events
        assert all(Event.from_json(event.to_json()) == event for event in events)
        told.update((name, event.kind) for event in events)
    assert len(examples) == 329
    assert {case: number for case, number in told.items() if case[1] != "pull"} == {
        ("push", "push"): 2,  # the other five are of tags
        ("issues", "issues.opened"): 4,
        ("issues", "issues.labeled"): 2,
        ("issue_comment", "comment"): 5,
    }
    assert {name for name, kind in told if kind == "pull"} == {
        *("pull_request", "pull_request_review", "pull_request_review_comment"),
        *("pull_request_review_thread", "status", "check_run", "workflow_run"),
    }


def test_a_push_names_its_branch_unless_it_deletes_it(example):
    push = example("push", ref="refs/heads/master")
    [event] = read("push", push)
    assert (event.branch, event.commit, event.author) == ("master", push["after"], "Codertocat")
    assert event.is_about("codertocat/hello-world")
    assert read("push", push | {"after": "0" * 40}) == []


def test_a_label_is_by_who_added_it_and_new_each_time(example):
    payload = example("issues", action="labeled") | {"sender": {"login": "other"}}
    payload["issue"]["body"] = "a\0b\ud800"
    [event] = read("issues", payload)
    assert (event.label, event.author, event.issue.author) == ("bug", "other", "Codertocat")
    assert event.issue.body == "a\N{REPLACEMENT CHARACTER}b?"
    payload["issue"]["updated_at"] = "2030-01-01T00:00:00Z"
    assert read("issues", payload)[0].key != event.key


@pytest.mark.parametrize(("source", "branches"), [("octo-org", ["main"]), ("fork", [])])
def test_a_failed_job_of_actions_is_one_event_and_a_forks_is_none(example, source, branches):
    failed = {"conclusion": "failure", "head_branch": "main"}
    names = ("check_run", "check_suite", "workflow_job", "workflow_run")
    sent = {name: example(name, action="completed") for name in names}
    for name, payload in sent.items():
        payload[name] |= failed
        payload["repository"]["full_name"] = "octo-org/octo-repo"
    sent["check_run"]["check_run"]["app"]["slug"] = "github-actions"
    sent["check_run"]["check_run"]["check_suite"] |= failed
    sent["workflow_run"]["workflow_run"]["head_repository"]["full_name"] = f"{source}/octo-repo"
    assert [e.branch for name in names for e in failures(name, sent[name])] == branches


def test_another_ci_that_reports_twice_has_one_key_and_only_for_a_branchs_head(example):
    run, status = example("check_run", action="completed"), example("status")
    check = run["check_run"]
    check |= {"conclusion": "failure", "app": {"slug": "other-ci"}}
    status |= {"state": "failure", "sha": check["head_sha"], "context": check["name"]}
    [by_run], [by_status] = failures("check_run", run), failures("status", status)
    assert (by_run.key, by_run.branch) == (by_status.key, "changes")
    assert failures("status", status | {"context": "another"})[0].key != by_status.key
    assert failures("status", status | {"sha": "1" * 40}) == []
    check["check_suite"]["head_branch"] = None  # as for a fork
    assert failures("check_run", run) == []


def test_a_plain_event_is_known_by_its_id_or_else_by_its_body():
    def key(**payload):
        return webhooks.read({}, json.dumps(payload).encode())[0].key

    [event] = webhooks.read({}, body := b'{"event": "alert", "disk": 0.99}')
    assert (event.kind, event.name, event.text) == (EventKind.PLAIN, "alert", body.decode())
    assert event.is_about("any/repository")
    assert key(event="a", id=0, n=1) == key(event="a", id=0, n=2) != key(event="b", id=0)
    assert key(event="a", n=1) == key(event="a", n=1) != key(event="a", n=2)


@pytest.mark.parametrize("headers", [{}, {"X-GitHub-Event": "push"}])
@pytest.mark.parametrize(
    "body",
    [b"", b"\xff", b"[]", b"{}", b"payload=", b'{"event": 1}', b'{"event": "a b"}', b"[" * 10**5],
    ids=lambda body: repr(body[:20]),
)
def test_a_body_that_cannot_be_read_is_invalid(headers, body):
    with pytest.raises(Invalid, match="the body"):
        webhooks.read(headers, body)


def test_a_damaged_payload_is_read_or_invalid_and_never_a_crash(examples):
    chance, invalid = random.Random(1), 0
    for name, payload in examples:
        for _ in range(10 if read(name, payload) and not name.startswith("pull") else 0):
            part = damaged = json.loads(json.dumps(payload))
            while (
                isinstance(part[key := chance.choice(list(part))], dict) and chance.random() < 0.6
            ):
                part = part[key] or part
            part[key] = chance.choice([None, 1, "x", [], [1], {}])
            invalid += 1
            with contextlib.suppress(Invalid):
                read(name, damaged)
                invalid -= 1
    assert invalid > 10
