"""The project that `init` was run in, with the commands of all its languages combined."""

import contextlib
import posixpath
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from loopeng.cli.starter import compiled, node, python, registries, servers, services
from loopeng.cli.starter.folder import Folder, Toolchain
from loopeng.cli.starter.registries import Registries
from loopeng.cli.starter.services import Proposal
from loopeng.domain.commit_style import CONVENTIONAL
from loopeng.domain.errors import Invalid
from loopeng.workspace.checkout import repository_around
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.git import Git

CHECKS = ("tests", "lint", "types")
# A project that starts its subjects with the names of its packages follows another convention.
_TYPES = (
    "build",
    "chore",
    "ci",
    "docs",
    "feat",
    "fix",
    "perf",
    "refactor",
    "revert",
    "style",
    "test",
)
_FINDERS = (python.find, node.find, compiled.find_go, compiled.find_rust)
_MANIFESTS = ("pyproject.toml", "setup.py", "package.json", "go.mod", "Cargo.toml")
_MARKERS = (*_MANIFESTS, "requirements.txt")


@dataclass(frozen=True)
class Project:
    repository: Folder
    within: str  # the project's folder in the repository; empty for the top
    toolchains: tuple[Toolchain, ...]
    others: tuple[str, ...] = ()  # folders with projects, if the top is not a project itself

    @classmethod
    def around(cls, here: Path) -> Self:
        """Returns the repository's top if it has tests, or else the nearest project from `here`."""
        whole = Folder.of_checkout(_checkout_around(here))
        at_top = cls(whole, "", _toolchains(whole))
        if at_top.command("tests") and whole.files.intersection(_MARKERS):
            return at_top
        inner = here.resolve().relative_to(whole.path)
        for name in map(str, (inner, *inner.parents)):
            if (folder := whole.below(name)).files.intersection(_MARKERS):
                return cls(whole, name, _toolchains(folder))
        if whole.files.intersection(_MARKERS):
            return at_top
        # A requirements.txt in a subfolder may only be for the docs or the tests.
        others = tuple(sorted(set(map(posixpath.dirname, whole.find(*_MANIFESTS)))))
        # Python is also detected from tests alone, so hide the tests of those other projects.
        theirs = [posixpath.dirname(one) for one in whole.find("pyproject.toml", "setup.py")]
        return cls(whole, "", _toolchains(whole.without(theirs)), others)

    @property
    def top(self) -> Path:
        return self.repository.path

    @property
    def branch(self) -> str:
        """The branch that is checked out. Empty if HEAD is detached."""
        git = Git(self.top / ".git", Deadline())
        return git.attempt("branch", "--show-current").stdout.text.strip()

    @cached_property
    def uses_conventional_commits(self) -> bool:
        """Whether most of its latest subjects, and at least two, start as in `fix: `."""
        git = Git(self.top / ".git", Deadline())
        subjects = git.attempt("log", "--no-merges", "-50", "--format=%s").stdout.text.splitlines()
        typed = [one for one in subjects if one.split("(")[0].split(":")[0].rstrip("!") in _TYPES]
        return sum(bool(CONVENTIONAL.match(one)) for one in typed) > max(1, len(subjects) / 2)

    def command(self, role: str) -> str | None:
        """Returns one command for all languages. `role` is the name of a `Toolchain` field."""
        return self._joined(getattr(toolchain, role) for toolchain in self.toolchains)

    def separate_checks(self, role: str) -> dict[str, str | None]:
        """Returns one named check for each language, so that a failure of one stops no other."""
        found = {one.program: run for one in self.toolchains if (run := getattr(one, role))}
        return {
            role if len(found) == 1 else f"{role}-{program}": self._joined([run])
            for program, run in found.items()
        }

    @property
    def checks(self) -> dict[str, str]:
        return {name: command for name in CHECKS if (command := self.command(name))}

    @property
    def inputs(self) -> list[str]:
        if not all(toolchain.inputs for toolchain in self.toolchains):
            return []
        return [name for toolchain in self.toolchains for name in toolchain.inputs]

    @property
    def coverage(self) -> dict[str, str | None] | None:
        """The coverage commands of the first language that has them. Figures cannot be added."""
        setups = [toolchain.setup for toolchain in self.toolchains]
        for first in (toolchain for toolchain in self.toolchains if toolchain.coverage):
            setup = self._joined([*setups, first.coverage_setup])
            return {"run": self._joined([first.coverage]), "setup": setup}
        return None

    @cached_property
    def services(self) -> list[Proposal]:
        if not self.command("tests"):
            return []
        packages = {name: file for one in self.toolchains for name, file in one.packages.items()}
        return services.propose(self._folder, packages, self._servers[0])

    @property
    def read_errors(self) -> list[str]:
        """The error for each Compose or CI file that may name a server but cannot be read."""
        return self._servers[1]

    @cached_property
    def registries(self) -> Registries:
        tools = [toolchain.program for toolchain in self.toolchains if toolchain.upgrade]
        return registries.find(self._folder, tools)

    @cached_property
    def _servers(self) -> tuple[list[servers.Server], list[str]]:
        return servers.find(self.repository, self.within)

    @property
    def _folder(self) -> Folder:
        return self.repository.below(self.within) if self.within else self.repository

    def _joined(self, commands: Iterable[str | None]) -> str | None:
        steps = list(filter(None, commands))
        enter = [f"cd {shlex.quote(f'./{self.within}')}"] if self.within else []
        return " && ".join([*enter, *steps]) if steps else None


def _toolchains(folder: Folder) -> tuple[Toolchain, ...]:
    return tuple(toolchain for find in _FINDERS if (toolchain := find(folder)))


def _checkout_around(here: Path) -> Path:
    with contextlib.suppress(Invalid):
        if ((top := repository_around(here)) / ".git").exists():
            return top
    raise Invalid(f"{here} is not in a git checkout; go to your project's, or run `git init`")
