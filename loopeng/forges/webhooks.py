"""Webhooks: whether one is signed, and what it says."""

import hashlib
import hmac
import re
from collections.abc import Mapping
from urllib.parse import parse_qs

from loopeng.domain.errors import Invalid
from loopeng.domain.event import Event, EventKind
from loopeng.domain.text import digest, one_line, storable
from loopeng.forges import payloads
from loopeng.forges.checks import FAILED, Check
from loopeng.forges.payloads import Json

_OF_CHECKS = ("status", "check_run", "workflow_run")


def is_signed(headers: Mapping[str, str], body: bytes, secret: str) -> bool:
    given = _header(headers, "x-hub-signature-256").lower()
    wanted = hmac.new(secret.encode(errors="surrogateescape"), body, hashlib.sha256).hexdigest()
    is_equal = hmac.compare_digest(given.encode(errors="replace"), f"sha256={wanted}".encode())
    return is_equal and bool(secret)  # anyone can sign with an empty secret


def read(headers: Mapping[str, str], body: bytes) -> list[Event]:
    """Keys come from the body alone: Gitea gives a redelivery a new delivery id."""
    name = _header(headers, "x-github-event")  # Gitea sends GitHub's headers beside its own
    try:
        text = body.decode("utf-8-sig")
        text = parse_qs(text)["payload"][0] if text.startswith("payload=") else text
        payload = payloads.loads(text)
    except (ValueError, KeyError, RecursionError):
        raise Invalid("the body is not JSON; send one JSON object, in UTF-8") from None
    if not isinstance(payload, dict):
        raise Invalid("the body is not a JSON object; send one")
    if not name:
        return [_plain(payload, text)]
    try:
        return _of_forge(name, payload, is_gitea=bool(_header(headers, "x-gitea-event")))
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
        raise Invalid(f"the body is not that of a forge's {one_line(name, 40)!r} event") from None


def _header(headers: Mapping[str, str], name: str) -> str:
    return next((value for key, value in headers.items() if key.lower() == name), "")


def _plain(payload: Json, text: str) -> Event:
    name = payload.get("event")
    if not isinstance(name, str) or not re.fullmatch(r"[\w.:/-]{1,100}", name):
        raise Invalid('the body names no event; add one word, as in {"event": "alert"}')
    which = text if payload.get("id") in (None, "") else payload["id"]
    key = digest(EventKind.PLAIN, name, which)
    return Event(kind=EventKind.PLAIN, key=key, name=name, text=storable(text))


def _of_forge(name: str, payload: Json, is_gitea: bool) -> list[Event]:
    if name not in ("push", "issues", "issue_comment", *_OF_CHECKS) and not _is_of_pull(name):
        return []
    repo, sender = payload["repository"]["full_name"], payloads.login(payload.get("sender"))
    if name == "push":
        return _push(repo, sender, payload)
    if name in ("issues", "issue_comment"):
        return _on_issue(name, repo, payload)
    look = Event(kind=EventKind.PULL, key=digest(name, payload), repo=repo, author=sender)
    if _is_of_pull(name):
        return [look]
    if payload.get("action", "completed") != "completed" or payload.get("state") == "pending":
        return []
    check, commit, branches = _check(name, repo, payload, is_gitea)
    failed = branches if check.outcome in FAILED else []
    return [look, *(Event.of_failure(check.details, repo, commit, on, sender) for on in failed)]


def _is_of_pull(name: str) -> bool:
    return name.startswith("pull_request")


def _push(repo: str, sender: str, payload: Json) -> list[Event]:
    branch, commit = payload["ref"].removeprefix("refs/heads/"), _commit(payload["after"])
    if branch == payload["ref"] or not commit.strip("0"):
        return []
    return [Event.of_push(branch, commit, repo, sender)]


def _on_issue(name: str, repo: str, payload: Json) -> list[Event]:
    issue = payload["issue"]
    match name, payload["action"]:
        case "issue_comment", "created":
            return payloads.commented(repo, issue, payload["comment"])
        case "issues", "opened":
            return payloads.opened(repo, issue)
        case "issues", "labeled" | "label_updated" as action:
            # Gitea sends the second for a label added or removed, and does not say which.
            label = payload["label"]["name"] if action == "labeled" else None
            act = {"user": payload["sender"], "created_at": issue["updated_at"]}
            occurrence = payloads.moment(issue["updated_at"]) if label else payload
            return payloads.labeled(repo, issue, label, act, occurrence)
    return []


def _check(
    name: str, repo: str, payload: Json, is_gitea: bool
) -> tuple[Check, str, list[str | None]]:
    """With its commit, and the branches of this repository for which this webhook reports it.

    A job of GitHub Actions is reported by its `workflow_run` alone, since its `check_run` and its
    `workflow_job` do not tell our `main` from a fork's. One of Gitea's is reported by its `status`.
    """
    if name == "status":
        commit = _commit(payload["sha"])
        heads = [b["name"] for b in payload.get("branches", ()) if b["commit"]["sha"] == commit]
        return payloads.status(payload), commit, [None] if is_gitea else heads
    run = payload[name]
    if name == "check_run":
        check = payloads.check_run(run)
        branch = None if check.details.job else run["check_suite"]["head_branch"]
    else:
        check = payloads.workflow_run({"conclusion": None} | run)  # Gitea leaves out an empty one
        branch = None if is_gitea else payloads.own_branch(run, repo)
    return check, _commit(run["head_sha"]), [branch] if branch else []


def _commit(text: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", text):
        raise ValueError(text)
    return text
