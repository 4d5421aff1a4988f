"""The keys of a loop file that say where its work comes from."""

import re
from fnmatch import fnmatchcase
from typing import Annotated, Self

from pydantic import WithJsonSchema, model_validator

from loopeng.domain.event import Event, EventKind
from loopeng.domain.schema import Section, Text, WrongKey, nearest, parsed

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
        raise ValueError(
            f"{text!r} is no event; the nearest is {nearest(word, map(str, _FILTERS))}"
        )
    return EventKind(word)


class EventFilter(Section):
    """An entry of `events`."""

    EXAMPLE = "events: [push, {on: issues.labeled, label: agent}]"
    SHORTHAND = "on"

    on: Annotated[EventKind, parsed(_kind), WithJsonSchema({"enum": list(_FILTERS)})]
    label: Text | None = None
    branch: Text | None = None
    name: Text | None = None

    @model_validator(mode="after")
    def _filters_fit(self) -> Self:
        for key in ("label", "branch", "name"):
            if getattr(self, key) and key not in _FILTERS[self.on]:
                raise WrongKey(
                    f"{self.on} has none; it takes {' and '.join(_FILTERS[self.on])}", key
                )
        return self

    def matches(self, event: Event, loop: str, base_branch: str | None) -> bool:
        if event.kind is not self.on or not fnmatchcase(event.name or "", self.name or "*"):
            return False
        if "branch" in _FILTERS[self.on]:
            return (
                fnmatchcase(event.branch or "", self.branch)
                if self.branch
                else event.branch == base_branch
            )
        labels = [event.label] if event.label else event.issue.labels if event.issue else ()
        has_label = not self.label or self.label.casefold() in map(str.casefold, labels)
        return has_label and (
            self.on is not EventKind.COMMENT or mentions_loop(event.text or "", loop)
        )


def mentions_loop(comment: str, loop: str = "") -> bool:
    """Whether a line starts with `/loopeng NAME`. A line quoted in a reply does not."""
    name = rf"[ \t]+{re.escape(loop)}" if loop else ""
    return bool(re.search(rf"(?im)^[/@]loopeng{name}(?![\w-]|\.\w)", comment))


class IssueFilter(Section):
    EXAMPLE = "issues: {label: agent}"
    SHORTHAND = "label"

    label: Text


class Items(Section):
    EXAMPLE = "items: ./find-work` or `items: {issues: {label: agent}}"
    SHORTHAND = "run"

    run: Text | None = None
    issues: IssueFilter | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.run is None) == (self.issues is None):
            raise ValueError("give either a command or `{issues: {label: LABEL}}`")
        return self
