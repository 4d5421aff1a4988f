"""The project that `init` was called in, with the commands of all its languages put together."""

import posixpath
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from loopeng.cli.starter import compiled, node, python, registries, servers, services
from loopeng.cli.starter.folder import Folder
from loopeng.cli.starter.registries import Registries
from loopeng.cli.starter.services import Proposal
from loopeng.cli.starter.toolchain import Toolchain
from loopeng.domain.errors import Invalid
from loopeng.workspace.checkout import repository_around
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.git import Git

CHECKS = ("tests", "lint", "types")
_FINDERS = (python.find, node.find, compiled.find_go, compiled.find_rust)
_MANIFESTS = (
    "pyproject.toml",
    "setup.py",
    "requirements.txt",
    "package.json",
    "go.mod",
    "Cargo.toml",
)


@dataclass(frozen=True)
class Project:
    top: Path
    within: str  # its folder in the repository, or nothing for the top
    toolchains: tuple[Toolchain, ...]
    others: tuple[str, ...] = ()  # the folders of projects below a top that is none itself

    @classmethod
    def around(cls, here: Path) -> Self:
        """The top of the repository if that has tests. Else the nearest project from `here` up."""
        top = _checkout_around(here)
        whole = Folder.of_checkout(top)
        at_top = cls(top, "", _toolchains(whole))
        if at_top.command("tests") and whole.files.intersection(_MANIFESTS):
            return at_top
        inner = here.resolve().relative_to(top)
        for name in map(str, (inner, *inner.parents)):
            if (folder := whole.below(name)).files.intersection(_MANIFESTS):
                return cls(top, name, _toolchains(folder))
        if whole.files.intersection(_MANIFESTS):
            return at_top
        # A list of requirements may be for the docs, or for tests of code that lies beside them.
        manifests = whole.find(*(name for name in _MANIFESTS if name != "requirements.txt"))
        others = tuple(sorted(set(map(posixpath.dirname, manifests))))
        # Python alone is found with no manifest, by its tests. Those of such a project are its own.
        theirs = [posixpath.dirname(one) for one in whole.find("pyproject.toml", "setup.py")]
        return cls(top, "", _toolchains(whole.without(theirs)), others)

    @property
    def branch(self) -> str:
        """Empty if HEAD is detached."""
        return self._git.attempt("branch", "--show-current").stdout.text.strip()

    def command(self, role: str) -> str | None:
        """`role` is a field of `Toolchain`."""
        return self._joined(getattr(toolchain, role) for toolchain in self.toolchains)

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
        """Of the first language that can measure it, since two figures do not add up."""
        setups = [toolchain.setup for toolchain in self.toolchains]
        for way in filter(None, (toolchain.coverage for toolchain in self.toolchains)):
            return {"run": self._joined([way.run]), "setup": self._joined([*setups, way.setup])}
        return None

    @cached_property
    def services(self) -> list[Proposal]:
        if not self.command("tests"):
            return []
        packages = {name: file for one in self.toolchains for name, file in one.packages.items()}
        return services.propose(self._folder, packages, self._servers[0])

    @property
    def read_errors(self) -> list[str]:
        """What is wrong with each Compose or CI file that may name a server, but was not read."""
        return self._servers[1]

    @cached_property
    def registries(self) -> Registries:
        tools = [toolchain.program for toolchain in self.toolchains if toolchain.upgrade]
        return registries.find(self._folder, tools)

    @cached_property
    def _servers(self) -> tuple[list[servers.Server], list[str]]:
        return servers.find(self._repository, self.within)

    @cached_property
    def _repository(self) -> Folder:
        return Folder.of_checkout(self.top)

    @property
    def _folder(self) -> Folder:
        return self._repository.below(self.within) if self.within else self._repository

    @property
    def _git(self) -> Git:
        return Git(self.top / ".git", Deadline())

    def _joined(self, commands: Iterable[str | None]) -> str | None:
        steps = list(filter(None, commands))
        enter = [f"cd {shlex.quote(f'./{self.within}')}"] if self.within else []
        return " && ".join([*enter, *steps]) if steps else None


def _toolchains(folder: Folder) -> tuple[Toolchain, ...]:
    return tuple(toolchain for find in _FINDERS if (toolchain := find(folder)))


def _checkout_around(here: Path) -> Path:
    try:
        top = repository_around(here)
    except Invalid:
        top = None
    if not top or not (top / ".git").exists():
        raise Invalid(f"{here} is not in a git checkout; go to your project's, or run `git init`")
    return top
