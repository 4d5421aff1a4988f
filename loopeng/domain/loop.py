"""A loop: the keys of its front matter, and the rules between them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cache
from pathlib import PurePosixPath
from typing import Annotated, ClassVar, Literal
from zoneinfo import available_timezones

from pathspec import GitIgnoreSpec
from pydantic import AfterValidator, Field

from loopeng.domain.commit_style import CommitStyle
from loopeng.domain.document import Place
from loopeng.domain.edit_kinds import EditKinds
from loopeng.domain.hosts import Host
from loopeng.domain.item import Item
from loopeng.domain.run import Level
from loopeng.domain.schedule import Schedule
from loopeng.domain.schema import Error, Section, UnknownValue
from loopeng.domain.text import nearest
from loopeng.domain.units import parse_duration
from loopeng.domain.values import (
    AnyLevel,
    Dollars,
    Duration,
    Effort,
    Listed,
    OneOrMany,
    Size,
    Text,
    Value,
    Variable,
    matching,
)
from loopeng.domain.work_sources import After, EventFilter, Items

DEFAULT_POOL = "default"
DEFAULT_CONFIRM = 3
POOL_NAME = r"\w[\w.-]{0,62}"


def _pattern(text: str) -> str:
    if text.startswith(("./", "../", "#")):
        raise ValueError(f"{text!r} matches nothing in gitignore syntax; write it as in src/**")
    try:
        GitIgnoreSpec.from_lines([text])
    except (ValueError, re.error):
        raise ValueError(f"{text!r} is not gitignore syntax; write it as in src/**") from None
    return text


def _repository_glob(text: str) -> str:
    parts = PurePosixPath(text).parts
    if not parts or {"/", ".."} & set(parts) or any("**" in part != "**" for part in parts):
        raise ValueError(f"{text!r} is invalid; give a path in the repository, as in out/*.xml")
    return text


def _file(text: str) -> str:
    path = PurePosixPath(text)
    if not path.parts or {"/", "..", ".git"} & set(path.parts) or "*" in text:
        raise ValueError(f"{text!r} is invalid; name one file of the repository, as in src/a.py")
    return str(path)


def _odd(number: int) -> int:
    if number % 2 == 0:
        raise ValueError("an even number of votes can tie; give an odd one")
    return number


def _schedule(text: str) -> str:
    if re.match("[\u2018\u201c]", text):
        raise ValueError('these quotes are curly; retype them as "')
    Schedule.parse(text)
    return text


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def _timezone(text: str) -> str:
    if text.lower() not in _zones():
        guess = _zones()[nearest(text, _zones())]
        raise ValueError(f"{text!r} is not an IANA time zone; the nearest is {guess}")
    return _zones()[text.lower()]


Patterns = OneOrMany[Annotated[Text, AfterValidator(_pattern)]]
SkillName = Annotated[Text, matching(r"\w[\w .-]{0,63}", "give the name of the skill's folder")]
CheckName = Annotated[str, matching(r"\w[\w .:/-]{0,63}", "use up to 64 letters, digits or dashes")]
PoolName = Annotated[Text, matching(POOL_NAME, "use letters, digits or dashes")]
ServiceName = Annotated[str, matching(r"\w[\w.-]{0,39}", "use up to 40 letters, digits or dashes")]


class Setup(Section):
    EXAMPLE = "setup: {run: uv sync, inputs: [uv.lock]}"
    SHORTHAND = "run"

    run: Text
    inputs: Patterns | None = None


class Service(Section):
    EXAMPLE = "db: {run: ./scripts/start-postgres, ready: pg_isready -h 127.0.0.1, timeout: 60s}"
    SHORTHAND = "run"
    MISTAKES: ClassVar = {
        **dict.fromkeys(("image", "command"), "a service is a command; give it as `run`"),
        **dict.fromkeys(("env", "environment"), "set variables under the loop's `vars`"),
    }

    run: Text
    ready: Text | None = None
    timeout: Duration = parse_duration("60s")


class OnlyIf(Section):
    EXAMPLE = "only_if: {fails: tests}"
    SHORTHAND = "run"
    ONE_OF = ("run", "fails")

    run: Text | None = None
    fails: Text | None = None


class MakerEntry(Section):
    EXAMPLE = "maker: {command: ./fix}` or `maker: {model: anthropic/claude-haiku-4-5}"
    ONE_OF = ("command", "model")

    command: Text | None = None
    model: Text | None = None
    agent: Text | None = None
    style: Literal["agent", "direct"] | None = None
    files: OneOrMany[Annotated[Text, AfterValidator(_file)]] = ()
    turns: Annotated[int, Field(ge=1, le=10_000)] | None = None
    reasoning: Effort | None = None

    def conflicts(self) -> Iterator[Error]:
        if self.agent and not self.model:
            yield ("agent",), "an agent needs a `model`, to price its calls; add one"
        if self.style and (self.command or self.agent):
            yield ("style",), "this goes with `model` alone; remove it"
        if self.turns and (self.command or self.is_direct):
            yield ("turns",), "only an agent takes turns; remove it"
        if self.reasoning and self.command:
            yield ("reasoning",), "this goes with `model`; remove it"
        if self.files and not self.is_direct:
            yield ("files",), "this goes with `style: direct`; add that, or remove it"

    @property
    def is_direct(self) -> bool:
        return self.style == "direct"


class Check(Section):
    EXAMPLE = "tests: {run: pytest -q, timeout: 5m}"
    SHORTHAND = "run"

    run: Text
    junit: OneOrMany[Annotated[Text, AfterValidator(_repository_glob)]] = ()
    improve: Literal["lower", "higher"] | None = None
    timeout: Duration | None = None
    confirm: Annotated[int, Field(ge=1, le=100)] | None = None
    no_worse: bool = False

    def conflicts(self) -> Iterator[Error]:
        if self.no_worse and self.improve:
            yield (
                ("no_worse",),
                "`improve` already compares with the base; remove one of the two",
            )
        if (self.no_worse or self.improve) and (self.confirm or 1) > 1:
            yield ("confirm",), "a check with `no_worse` or `improve` is not repeated; remove it"

    @property
    def runs(self) -> int:
        """How often it must fail at the base to count as work, and must then pass."""
        return 1 if self.no_worse or self.improve else self.confirm or DEFAULT_CONFIRM


class Allow(Section):
    EXAMPLE = "allow: {paths: [src/**], max_lines: 400}"

    paths: Patterns | None = None
    commands: OneOrMany[Text] | None = None
    network: bool = False
    hosts: OneOrMany[Host] = ()
    gate_edits: EditKinds = ()
    max_lines: Annotated[int, Field(ge=0)] | None = None
    max_file: Size = 5_000_000
    max_files: Annotated[int, Field(ge=0)] = 1000


class EvidenceSettings(Section):
    EXAMPLE = "evidence: {faults: 8, min_caught: 0.75}"

    faults: Annotated[int, Field(ge=0, le=100)] = 0
    min_caught: Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)] = 0

    def conflicts(self) -> Iterator[Error]:
        if self.min_caught and not self.faults:
            yield ("min_caught",), "this is a share of `faults`; add that, as in `faults: 8`"


class Guard(Section):
    """Additions to the gate's built-in lists of protected files, tests and suppressions."""

    EXAMPLE = "guard: {protect: [rules/**], tests: [checks/**], suppressions: [NOLINT]}"

    protect: Patterns = ()
    tests: Patterns = ()
    suppressions: Listed[Text] = ()


class Checker(Section):
    EXAMPLE = "checker: {model: openai/gpt-5.4, criteria: [It fixes the cause.]}"
    SHORTHAND = "model"

    model: Text
    criteria: Listed[Text] = ()
    votes: Annotated[int, Field(ge=1, le=9), AfterValidator(_odd)] = 1


class PullRequest(Section):
    EXAMPLE = "pull_request: {labels: [bot], reviewers: [acme/payments], draft: true}"

    labels: OneOrMany[Text] = ()
    reviewers: OneOrMany[Text] = ()
    draft: bool = False


class Budget(Section):
    EXAMPLE = "budget: {run: 2.00, day: 10}"

    run: Dollars = Decimal(2)
    day: Dollars = Decimal(10)


class FrontMatter(Section):
    EXAMPLE = "maker: {command: ./fix}"
    MISTAKES: ClassVar = {
        "env": "write `vars`",
        "hosts": "write `allow: {hosts: […]}`",
        **{
            key: f"it belongs to a check, as in `gate: {{tests: {{run: …, {key}: …}}}}`"
            for key in ("confirm", "no_worse", "improve", "junit")
        },
    }

    schedule: Annotated[Text, AfterValidator(_schedule)] | None = None
    timezone: Annotated[Text, AfterValidator(_timezone)] = "UTC"
    events: OneOrMany[EventFilter] = ()
    after: OneOrMany[After] = ()
    level: AnyLevel = Level.L1
    setup: Setup | None = None
    services: dict[ServiceName, Service] = Field(default_factory=dict)
    vars: dict[Variable, Value] = Field(default_factory=dict)
    prepare: Text | None = None
    only_if: OnlyIf | None = None
    items: Items | None = None
    maker: Annotated[Listed[MakerEntry], Field(min_length=1)]
    skills: OneOrMany[SkillName] = ()
    mcp: OneOrMany[Text] = ()
    gate: dict[CheckName, Check] = Field(default_factory=dict)
    guard: Guard = Guard()
    evidence: EvidenceSettings = EvidenceSettings()
    checker: Checker | None = None
    allow: Allow = Allow()
    without: OneOrMany[Literal["submodules", "lfs", "postgresql", "redis"]] = ()
    report: Literal["issue"] | None = None
    pull_request: PullRequest = PullRequest()
    commit: CommitStyle = CommitStyle()
    attempts: Annotated[int, Field(ge=1, le=100)] = 3
    timeout: Duration = parse_duration("30m")
    budget: Budget = Budget()
    concurrency: Annotated[int, Field(ge=1, le=10_000)] = 1
    max_open: Annotated[int, Field(ge=1, le=10_000)] = 3
    pool: PoolName = DEFAULT_POOL

    def conflicts(self) -> Iterator[Error]:
        with suppress(UnknownValue):
            yield from ((("level",), error) for error in self._errors_at(self.level))
        with suppress(UnknownValue):
            if self.only_if and self.only_if.fails:
                yield from self._errors_of_check(("only_if", "fails"), self.only_if.fails)
        with suppress(UnknownValue):
            if self.items and self.items.flaky:
                yield from self._errors_of_check(("items", "flaky"), self.items.flaky)
        with suppress(UnknownValue):
            if self.evidence.faults and not self.gate:
                yield ("evidence", "faults"), "only a `gate` can catch faults; add one"
        if self.mcp and all(entry.command or entry.is_direct for entry in self.maker):
            yield ("mcp",), "no maker of this loop can call a tool; add an agent"

    def _errors_of_check(self, place: Place, name: str) -> Iterator[Error]:
        if name not in self.gate:
            remedy = f"name one of its own ({', '.join(self.gate) or 'there is none yet'})"
            yield place, f"the gate has no check '{name}'; {remedy}"
        elif self.gate[name].no_worse:
            yield place, f"'{name}' has `no_worse`, so it passes with no fix; remove that key"

    def error_at(self, level: Level) -> str | None:
        """Why this loop cannot run at `level`, or None if it can."""
        return next(self._errors_at(level), None)

    def _errors_at(self, level: Level) -> Iterator[str]:
        if level != Level.L1 and not self.gate:
            yield f"{level} needs a `gate`; add one, as in `gate: {{tests: pytest -q}}`"
        if level == Level.L3 and self.allow.paths is None:
            yield "L3 needs `allow.paths`; say what it may merge, as in `allow: {paths: [src/**]}`"
        if level != Level.L1 and any(one.is_direct and not one.files for one in self.maker):
            yield f"at {level} `style: direct` needs `files`; list those that it may rewrite"


class Loop(FrontMatter):
    name: str
    task: str

    def branch(self, item: str | None) -> str:
        return self.commit.branch_of(self.name, item)

    def title(self, item: Item | None, summary: str) -> str:
        """Returns the title of a commit and of its pull request."""
        return self.commit.title_of(self.name, self.task, item, summary)

    @property
    def parsed_schedule(self) -> Schedule | None:
        return Schedule.parse(self.schedule, self.timezone) if self.schedule else None

    def maker_for(self, attempt: int) -> MakerEntry:
        return self.maker[min(attempt, len(self.maker)) - 1]
