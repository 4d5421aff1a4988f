"""The keys of a loop file that say where its work comes from."""

import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal

from pydantic import SerializerFunctionWrapHandler, WithJsonSchema, model_serializer

from loopeng.domain.event import Event, EventKind
from loopeng.domain.run import Level
from loopeng.domain.schema import Error, Section
from loopeng.domain.text import nearest
from loopeng.domain.values import Text, parsed

_FILTERS = {
    EventKind.PUSH: ("branch",),
    EventKind.OPENED: ("label",),
    EventKind.LABELED: ("label",),
    EventKind.COMMENT: ("label",),
    EventKind.CI_FAILED: ("branch", "name"),
    EventKind.PLAIN: ("name",),
}


def _kind(text: str) -> EventKind:
    word = text.strip().lower().replace("labelled", "labeled")
    if word not in _FILTERS:
        guess = nearest(word, map(str, _FILTERS))
        raise ValueError(f"{text!r} is not an event; the nearest is {guess}")
    return EventKind(word)


class EventFilter(Section):
    """An entry of `events`."""

    EXAMPLE = "events: [push, {on: issues.labeled, label: agent}]"
    SHORTHAND = "on"

    on: Annotated[EventKind, parsed(_kind), WithJsonSchema({"enum": list(_FILTERS)})]
    label: Text | None = None
    branch: Text | None = None
    name: Text | None = None

    def conflicts(self) -> Iterator[Error]:
        for key in self.model_fields_set - {"on", *_FILTERS[self.on]}:
            yield (key,), f"{self.on} has no {key}; filter it by {' or '.join(_FILTERS[self.on])}"

    def matches(self, event: Event, loop: str, base_branch: str | None) -> bool:
        if event.kind is not self.on or not fnmatchcase(event.name or "", self.name or "*"):
            return False
        if self.branch:
            return fnmatchcase(event.branch or "", self.branch)
        if "branch" in _FILTERS[self.on]:
            return event.branch == base_branch
        if self.on is EventKind.COMMENT and not mentions_loop(event.text or "", loop):
            return False
        labels = [event.label] if event.label else event.issue.labels if event.issue else ()
        return not self.label or self.label.casefold() in map(str.casefold, labels)


def mentions_loop(comment: str, loop: str = "") -> bool:
    """Whether a line starts with `/loopeng NAME`. A quoted line does not count."""
    name = rf"[ \t]+{re.escape(loop)}" if loop else ""
    return bool(re.search(rf"(?im)^[/@]loopeng{name}(?![\w-]|\.\w)", comment))


class After(Section):
    """An entry of `after`."""

    EXAMPLE = "after: {loop: triage, on: reported}"
    SHORTHAND = "loop"

    loop: Text
    on: Literal["merged", "reported"] = "merged"

    @model_serializer(mode="wrap")
    def _as_written(self, whole: SerializerFunctionWrapHandler) -> Any:
        """A bare name stays one, so that a stored hash of a loop's settings stays the same."""
        return self.loop if self.model_fields_set == {"loop"} else whole(self)

    def is_report_of(self, loop: str) -> bool:
        return (self.loop, self.on) == (loop, "reported")

    def warning(self, level: Level) -> str | None:
        """Says why it never fires, if the loop that it names runs at `level`."""
        if self.on == "merged" and level is Level.L1:
            remedy = f"write `after: {{loop: {self.loop}, on: reported}}`"
            return f"`after` waits for a merge of {self.loop}, which only reports; {remedy}"
        if self.on == "reported" and level is not Level.L1:
            return f"`after` waits for a report of {self.loop}, which is at {level}; remove `on`"
        return None


def reporters_of(loop: str, after: Callable[[str], Sequence[After]]) -> set[str]:
    """Returns each loop whose report can start `loop`, directly or through other reports."""
    found, pending = set[str](), [loop]
    while pending:
        new = {one.loop for one in after(pending.pop()) if one.on == "reported"} - found
        found |= new
        pending += new
    return found


class IssueFilter(Section):
    EXAMPLE = "issues: {label: agent}"
    SHORTHAND = "label"

    label: Text


class Items(Section):
    EXAMPLE = "items: ./find-work` or `items: {issues: {label: agent}}"
    SHORTHAND = "run"
    ONE_OF = ("run", "issues", "flaky")

    run: Text | None = None
    issues: IssueFilter | None = None
    flaky: Text | None = None
