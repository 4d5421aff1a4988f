"""What a loop's runs start from, and how that differs from one run to the next."""

from typing import Self

from loopeng.domain.fleet import Fleet, Repo
from loopeng.domain.loop import Loop
from loopeng.domain.schema import Stored
from loopeng.domain.text import digest


class Inputs(Stored):
    base: str
    settings: dict[str, str]  # a hash of each, by its name in words

    @classmethod
    def of(cls, base: str, loop: Loop, repo: Repo, fleet: Fleet) -> Self:
        keys = loop.model_dump(exclude_defaults=True, by_alias=True)
        settings = {"the loop's task": keys.pop("task", "")}
        settings |= {f"the loop's `{key}`": value for key, value in keys.items()}
        settings["the repository's entry in the fleet file"] = repo.model_dump(
            exclude_defaults=True
        )
        for name in (one.model for one in (*loop.maker, loop.checker) if one and one.model):
            if entry := fleet.models.get(name):
                settings[f"the model `{name}`"] = entry.model_dump(exclude_defaults=True)
        return cls(base=base, settings={name: digest(one)[:8] for name, one in settings.items()})

    def settings_changed_since(self, earlier: Self) -> tuple[str, ...]:
        names = self.settings | earlier.settings
        return tuple(n for n in names if self.settings.get(n) != earlier.settings.get(n))


class Commit(Stored):
    id: str
    who: str
    subject: str


class WhatChanged(Stored):
    """What a run started with that the run before it did not."""

    settings: tuple[str, ...] = ()
    commits: tuple[Commit, ...] = ()  # the latest few, newest first
    more_commits: int = 0
