"""A loop's `commit`: the title of its commits and pull requests, and the name of its branch."""

import re
from collections.abc import Mapping
from typing import Annotated

from pydantic import AfterValidator

from loopeng.domain.item import Item, as_branch
from loopeng.domain.schema import Section
from loopeng.domain.text import one_line, plain_between
from loopeng.domain.values import Text

BRANCHES = "loopeng/"
LONGEST_TITLE = 72
CONVENTIONAL = re.compile(r"[a-z]+(\([^()]*\))?!?: ")  # the start of a Conventional Commit

_SHORTEST_CUT = 20
_BOLD_START = re.compile(r"\A\*\*([\w`].*?)(?<=\S)\*\*(?![\w/])")  # later, `**` may be code
_HEADING = re.compile(r"(?i)\A[\s#*]*summary\**(:\**|\s*\n)")
_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_ITEM_AND_SEPARATOR = re.compile(r"(?:^|(?<=/))(?:\{item\}[-_./]*)+|[-_.]*\{item\}")
# What git-check-ref-format refuses in a branch's name, and what a command would misread.
_INVALID_BRANCH = re.compile(
    r"[\0- \x7f~^:?*\[\\{}]|\.\.|//|(^|/)\.|\.lock(/|$)|^[-/]|[./]$|^(@|HEAD)$|^refs/"
)


def _filled(template: str, values: Mapping[str, str]) -> str:
    return _PLACEHOLDER.sub(lambda found: values[found[1]], template)


def _with_only(*names: str) -> AfterValidator:
    def check(template: str) -> str:
        if unknown := set(_PLACEHOLDER.findall(template)) - set(names):
            known = " or ".join(f"{{{name}}}" for name in names)
            raise ValueError(f"{{{min(unknown)}}} stands for nothing here; write {known}")
        return template

    return AfterValidator(check)


def _branch(template: str) -> str:
    if _INVALID_BRANCH.search(_filled(template, {"loop": "a", "item": "a"})):
        raise ValueError(f"git allows no branch named {template!r}; write it as in bot/{{loop}}")
    return template


class CommitStyle(Section):
    EXAMPLE = 'commit: {title: "fix(deps): {summary}", branch: "bot/{loop}"}'

    title: Annotated[Text, _with_only("summary", "loop", "item")] | None = None
    branch: Annotated[Text, _with_only("loop", "item"), AfterValidator(_branch)] | None = None

    @property
    def uses_summary(self) -> bool:
        return "{summary}" in (self.title or "")

    @property
    def is_conventional(self) -> bool:
        return bool(CONVENTIONAL.match(self.title or ""))

    def title_of(self, loop: str, task: str, item: Item | None, summary: str) -> str:
        """Mentions and references work only in the template's own words."""
        about = item.title if item and item.title else _first_line(task)
        headline = _BOLD_START.sub(r"\1", _first_line(_HEADING.sub("", summary)))
        if self.is_conventional and (kind := CONVENTIONAL.match(headline)):
            headline = headline[kind.end() :]  # the maker has written a type too
        template = " ".join((self.title or "{loop}: {item}").split())
        texts = {"item": about, "summary": headline or about}
        # Only these two are cut, because a hook may need the template's own words.
        for room in range(LONGEST_TITLE, _SHORTEST_CUT, -1):
            values = {name: one_line(text, room) for name, text in texts.items()} | {"loop": loop}
            if len(_filled(template, values)) <= LONGEST_TITLE:
                break
        parts = _PLACEHOLDER.split(template)
        parts[1::2] = map(values.__getitem__, parts[1::2])
        return " ".join(plain_between(parts).split())

    def branch_of(self, loop: str, item: str | None) -> str:
        """Each item has a branch of its own, even if the template has no place for its id."""
        template = self.branch or BRANCHES + "{loop}"
        if item and "{item}" not in template:
            template += "--{item}"
        elif not item and "{loop}" in template:
            template = _ITEM_AND_SEPARATOR.sub("", template).rstrip("/.")
        elif not item:
            template = template.replace("{item}", "{loop}")
        return _filled(template, {"loop": "-".join(loop.split()), "item": as_branch(item or "")})


def _first_line(text: str) -> str:
    return next(iter(text.strip().splitlines()), "").lstrip("# ")
