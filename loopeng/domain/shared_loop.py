"""An entry of the fleet file's `loops`: one loop file for many repositories."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Annotated, Any

from pydantic import Field

from loopeng.domain.document import InvalidFile
from loopeng.domain.loop_file import LoopFile
from loopeng.domain.rollout import RolloutRules
from loopeng.domain.schema import Error, Section
from loopeng.domain.values import OneOrMany, Text

Tags = Mapping[str, Sequence[str]]  # by repository


class SharedLoop(Section):
    EXAMPLE = "{file: loops/dependency-bump.md, repos: [shop]}"

    file: Text
    repos: Annotated[OneOrMany[Text], Field(min_length=1)]
    overrides: dict[Text, dict[str, Any]] = Field(default_factory=dict)
    rollout: RolloutRules | None = None

    @property
    def name(self) -> str:
        return PurePosixPath(self.file).stem

    def selected(self, tags: Tags) -> tuple[str, ...]:
        return tuple(sorted({repo for one in self.repos for repo in _matching(one, tags)}))

    def errors_among(self, tags: Tags) -> Iterator[Error]:
        for selector in (one for one in self.repos if not _matching(one, tags)):
            is_name = not (selector.startswith("tag:") or set(selector) & set("*?["))
            problem = "is not" if is_name else "matches nothing"
            yield ("repos",), f"{selector!r} {problem} under `repos`; add it there, or fix the name"
        for repo in set(self.overrides) - set(self.selected(tags)):
            yield ("overrides", repo), "this is not one of the entry's `repos`; fix the name"

    def versions_of(self, file: LoopFile, tags: Tags) -> Iterator[tuple[LoopFile, tuple[str, ...]]]:
        """Yields each form that the file takes, with the repositories that get it."""
        file = replace(file, is_rolled_out=self.rollout is not None)
        yield file, tuple(repo for repo in self.selected(tags) if repo not in self.overrides)
        for repo, keys in self.overrides.items():
            yield replace(file, overrides=json.dumps(keys)), (repo,)

    def errors_with(self, file: LoopFile) -> Iterator[Error]:
        """Finds the entry's keys that make a valid file invalid."""
        if _errors_of(file):
            return
        file = replace(file, is_rolled_out=self.rollout is not None)
        for error in (of_rollout := _errors_of(file)):
            yield ("rollout",), error
        for repo, keys in self.overrides.items() if not of_rollout else ():
            for error in _errors_of(replace(file, overrides=json.dumps(keys))):
                yield ("overrides", repo), error.removeprefix(file.path).partition(": ")[2]


def _matching(selector: str, tags: Tags) -> list[str]:
    if selector in tags:
        return [selector]
    if selector.startswith("tag:"):
        return [repo for repo in tags if selector.removeprefix("tag:").strip() in tags[repo]]
    return [repo for repo in tags if fnmatchcase(repo, selector)]


def _errors_of(file: LoopFile) -> list[str]:
    try:
        file.parse()
    except InvalidFile as invalid:
        return invalid.errors
    return []
