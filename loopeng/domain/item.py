"""An item of work: a line from a command, an issue, or an event."""

import json
import re
from collections.abc import Sequence
from typing import Any, Self

from loopeng.domain.errors import ActionRequired
from loopeng.domain.event import Event, EventKind, Issue
from loopeng.domain.flaky import Flaky
from loopeng.domain.schema import Stored
from loopeng.domain.text import digest, excerpt, fenced, one_line, storable

LARGEST = 1024 * 1024
MOST = 100_000
_LONGEST_ID = 200
_MAX_COMBINED = 10
_LONGEST_COMMENT = 4000


class Item(Stored):
    id: str | None = None  # None for a push or a merge, which are about the whole repository
    text: str  # the content of the file LOOPENG_ITEM
    version: str  # a suppressed item is tried again when this changes
    title: str = ""
    issue: int | None = None
    author: str = ""  # of the issue
    is_pull: bool = False
    is_listed: bool = False  # by `items`, so its work is gone when it is no longer listed
    is_insistent: bool = False  # from a comment to the loop, so it runs even if suppressed
    reported_by: tuple[str, ...] = ()  # the loops whose reports led to it, the first one first
    report_base: str | None = None  # the base commit of the run that reported it

    @classmethod
    def of_line(cls, line: str) -> Self:
        """Reads a line: plain text, which is its own id, or a JSON object with an `id`."""
        if len(line.encode()) > LARGEST:
            raise ActionRequired(f"`items` gave over 1 MiB in a line ({line[:40]}…); shorten it")
        fields = _fields(line)
        key = line if fields is None else fields.get("id")
        if isinstance(key, bool) or not isinstance(key, str | int) or not str(key).strip():
            raise ActionRequired(f'`items` gave JSON with no "id" ({one_line(line, 60)}); add one')
        key = storable(str(key))  # JSON can spell any character
        title = one_line(storable(str((fields or {}).get("title") or key)))
        version = digest(fields or line)
        return cls(id=_short(key), text=line, version=version, title=title, is_listed=True)

    @classmethod
    def of_issue(cls, issue: Issue, **more: Any) -> Self:
        return cls(
            id=str(issue.number),
            text=_json({"id": str(issue.number), **more, **issue.model_dump()}),
            version=digest(issue.title, issue.body),
            title=one_line(issue.title),
            issue=issue.number,
            author=issue.author,
            is_pull=issue.is_pull,
            is_listed=not more,
            is_insistent="comment" in more,
        )

    @classmethod
    def of_flaky(cls, flaky: Flaky) -> Self:
        key, about = flaky.test or flaky.check, {"check": flaky.check, "test": flaky.test}
        text = _json({"id": key, **about, "runs": flaky.runs, "failures": flaky.failures})
        title, version = one_line(flaky.name), digest(about)
        return cls(id=_short(key), text=text, version=version, title=title, is_listed=True)

    @classmethod
    def of_event(cls, event: Event, log: str = "") -> Self:
        if event.issue:
            more = {"by": event.author, "label": event.label, "comment": event.text}
            given = {key: value for key, value in more.items() if value}
            return cls.of_issue(event.issue, event=event.kind, **given)
        if event.kind is EventKind.PLAIN:
            fields = _fields(text := event.text or "") or {}
            key = "-".join(str(part) for part in (event.name, fields.get("id")) if part)
            return cls(id=_short(key), text=text, version=digest(fields), title=one_line(key))
        about = {"event": event.kind, "branch": event.branch, "commit": event.commit}
        if event.kind is EventKind.PUSH:
            return cls.of_fields(about)
        text = _json({**about, "check": event.name, "log": log})
        key, title = _short(f"ci-{event.branch}"), f"CI on {event.branch}"
        return cls(id=key, text=text, version=digest(event.commit), title=title)

    @classmethod
    def of_fields(cls, fields: dict[str, Any]) -> Self:
        return cls(id=None, text=_json(fields), version=digest(fields))

    def with_comments(self, comments: Sequence[tuple[str, str]]) -> Self:
        """Adds an issue's comments, each an author and a text. They do not alter its version."""
        if not comments or (fields := _fields(self.text)) is None:
            return self
        listed = [{"by": who, "text": excerpt(text, _LONGEST_COMMENT)} for who, text in comments]
        return self.model_copy(update={"text": _json(fields | {"comments": listed})})

    def after(self, earlier: "Item") -> Self:
        """Combines two queued events into one item. The older is kept under the key `earlier`."""
        now, before = _fields(self.text), _fields(earlier.text)
        if now is None or before is None:
            return self
        older = before.pop("earlier", [])
        past = [*(older if isinstance(older, list) else ()), before][-_MAX_COMBINED:]
        while past and len(_json(now | {"earlier": past}).encode()) > LARGEST:
            past.pop(0)
        text = _json(now | {"earlier": past}) if past else self.text
        return self.model_copy(update={"text": text})


def read_items(output: str) -> list[Item]:
    """Reads the output of `items`. If two lines have the same id, the first is used."""
    lines = [line.strip() for line in output.split("\n") if line.strip()]
    if len(lines) > MOST:
        raise ActionRequired(f"`items` gave over {MOST} lines; narrow it")
    found: dict[str | None, Item] = {}
    for item in map(Item.of_line, lines):
        found.setdefault(item.id, item)
    return list(found.values())


def with_item(task: str, item: Item | None) -> str:
    """The task with its item, for a model that reviews the work."""
    return f"{task}\n\nIt was about:\n{fenced(excerpt(item.text, 20_000))}" if item else task


def as_branch(key: str) -> str:
    """An id as part of a branch name. Different ids give different names, even ignoring case."""
    plain = "-".join(re.findall(r"[a-z0-9]+", key.lower()))[:60].rstrip("-")
    return plain if plain == key else f"{plain or 'item'}_{digest(key)[:8]}"


def _short(key: str) -> str:
    line = one_line(key, _LONGEST_ID)
    return key if line == key else f"{line} {digest(key)[:8]}"


def _fields(text: str) -> dict[str, Any] | None:
    try:
        return dict(json.loads(text)) if text.lstrip().startswith("{") else None
    except (ValueError, RecursionError):
        return None


def _json(fields: dict[str, Any]) -> str:
    return json.dumps(fields, ensure_ascii=False)
