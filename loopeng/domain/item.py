"""An item of work: a line from a command, an issue, or an event."""

import json
import re
from typing import Any, Self

from loopeng.domain.errors import ActionRequired
from loopeng.domain.event import Event, EventKind, Issue
from loopeng.domain.schema import Stored
from loopeng.domain.text import digest, excerpt, fenced, one_line

LARGEST = 1024 * 1024
MOST = 100_000
_LONGEST_ID = 200
_MOST_FOLDED = 10


class Item(Stored):
    id: str | None = None  # None for a push or a merge, which are about the whole repository
    text: str  # what commands find in LOOPENG_ITEM
    version: str  # an item that rests wakes when this changes
    title: str = ""
    issue: int | None = None
    author: str = ""  # of the issue
    is_pull: bool = False
    is_listed: bool = False  # by `items`, so its work has gone once it no longer is
    is_insistent: bool = False  # a person has written to the loop, which wakes it too

    @classmethod
    def of_line(cls, line: str) -> Self:
        """Text, which is its own id, or a JSON object with an `id`."""
        if len(line.encode()) > LARGEST:
            raise ActionRequired(
                f"`items` gave a line of over 1 MiB ({one_line(line, 40)}); shorten it"
            )
        fields = _fields(line)
        key = line if fields is None else fields.get("id")
        if isinstance(key, bool) or not isinstance(key, str | int) or not str(key).strip():
            raise ActionRequired(f'`items` gave JSON with no "id" ({one_line(line, 60)}); add one')
        title = str((fields or {}).get("title") or key)
        return cls(
            id=_short(str(key)),
            text=line,
            version=digest(fields or line),
            title=one_line(title),
            is_listed=True,
        )

    @classmethod
    def of_issue(cls, issue: Issue, **more: Any) -> Self:
        text = _json({"id": str(issue.number), **more, **issue.model_dump()})
        version = digest(issue.title, issue.body)
        title, is_insistent = one_line(issue.title), "comment" in more
        return cls(
            id=str(issue.number),
            text=text,
            version=version,
            title=title,
            issue=issue.number,
            author=issue.author,
            is_pull=issue.is_pull,
            is_listed=not more,
            is_insistent=is_insistent,
        )

    @classmethod
    def of_event(cls, event: Event, log: str = "") -> Self:
        if event.issue:
            said = {
                "event": event.kind,
                "by": event.author,
                "label": event.label,
                "comment": event.text,
            }
            return cls.of_issue(event.issue, **{key: said[key] for key in said if said[key]})
        if event.kind is EventKind.PLAIN:
            fields = _fields(event.text or "") or {}
            key = "-".join(str(part) for part in (event.name, fields.get("id")) if part)
            return cls(
                id=_short(key), text=event.text or "", version=digest(fields), title=one_line(key)
            )
        about = {"event": event.kind, "branch": event.branch, "commit": event.commit}
        if event.kind is EventKind.PUSH:
            return cls.of_fields(about)
        text = _json({**about, "check": event.name, "log": log})
        key, title = _short(f"ci-{event.branch}"), f"CI on {event.branch}"
        return cls(id=key, text=text, version=digest(event.commit), title=title)

    @classmethod
    def of_fields(cls, fields: dict[str, Any]) -> Self:
        return cls(id=None, text=_json(fields), version=digest(fields))

    def after(self, earlier: "Item") -> Self:
        """One for two events that wait together. The later has the earlier under `earlier`."""
        now, before = _fields(self.text), _fields(earlier.text)
        if now is None or before is None:
            return self
        older = before.pop("earlier", [])
        past = [*(older if isinstance(older, list) else ()), before][-_MOST_FOLDED:]
        while past and len(_json(now | {"earlier": past}).encode()) > LARGEST:
            past.pop(0)
        text = _json(now | {"earlier": past}) if past else self.text
        return self.model_copy(update={"text": text})


def read_items(output: str) -> list[Item]:
    """Of two with one id, the first counts."""
    lines = [line.strip() for line in output.split("\n") if line.strip()]
    if len(lines) > MOST:
        raise ActionRequired(f"`items` gave over {MOST} lines; narrow it")
    found: dict[str | None, Item] = {}
    for item in map(Item.of_line, lines):
        found.setdefault(item.id, item)
    return list(found.values())


def with_item(task: str, item: Item | None) -> str:
    """For a model that judges work, and must know what it was about."""
    return f"{task}\n\nIt was about:\n{fenced(excerpt(item.text, 20_000))}" if item else task


def as_branch(key: str) -> str:
    """Two ids never give one name, even where the file system ignores case."""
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
