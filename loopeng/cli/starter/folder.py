"""Reads a project's folder, as a run would see it, and describes the commands found there."""

import codecs
import contextlib
import json
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pathspec import GitIgnoreSpec

from loopeng.domain.errors import ActionRequired, Invalid
from loopeng.domain.text import one_line
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.git import Git, error_text, split_records

# These patterns exclude folders whose files do not describe the project itself.
NOT_SAMPLES = tuple(f"!**/{name}/**" for name in ("example*", "*fixtures*", "testdata", "docs"))


@dataclass(frozen=True)
class Folder:
    path: Path
    files: frozenset[str]

    @classmethod
    def of_checkout(cls, top: Path) -> Self:
        """Returns the files that git tracks, or would track if nothing has been added yet."""
        files = _listed(top) or _listed(top, "--others", "--exclude-standard")
        # A name that cannot be printed cannot be put in a loop file.
        return cls(top, frozenset(filter(str.isprintable, files)))

    def below(self, name: str) -> "Folder":
        inside = (file for file in self.files if file.startswith(f"{name}/"))
        return Folder(self.path / name, frozenset(file[len(name) + 1 :] for file in inside))

    def without(self, names: Sequence[str]) -> "Folder":
        inside = tuple(f"{name}/" for name in names)
        return Folder(self.path, frozenset(one for one in self.files if not one.startswith(inside)))

    def find(self, *patterns: str) -> list[str]:
        """Returns the files that match these gitignore patterns."""
        return sorted(map(str, GitIgnoreSpec.from_lines(patterns).match_files(self.files)))

    def text(self, *names: str) -> str:
        """Returns the joined text of those of the files that exist."""
        paths = (self.path / name for name in names if name in self.files)
        return "\n".join(_read(path) for path in paths if path.is_file())

    def mentions(self, pattern: str, *names: str) -> bool:
        return any(re.search(pattern, self.text(name), re.M) for name in names)

    def workspace(self, manifest: str) -> Iterator[tuple[str, "Table"]]:
        """Yields the manifests of a workspace, without those of examples and test data."""
        for name in self.find(manifest, *NOT_SAMPLES):
            with contextlib.suppress(Invalid):
                yield name, self.manifest(name)

    def manifest(self, name: str) -> "Table":
        parse: Callable[[str], Any] = json.loads if name.endswith(".json") else tomllib.loads
        try:
            text = self.text(name)
            return Table(parse(text) if text.strip() else {})
        except (ValueError, RecursionError) as error:
            why = one_line(str(error))
            raise Invalid(f"{self.path / name} cannot be read ({why}); fix it first") from None


@dataclass(frozen=True)
class Table:
    """Part of a manifest. A value that is missing or has the wrong type reads as empty."""

    value: Any

    def __getitem__(self, key: str) -> "Table":
        return Table(self.value.get(key) if isinstance(self.value, dict) else None)

    def __bool__(self) -> bool:
        return self.value is not None and self.value is not False

    @property
    def text(self) -> str:
        return self.value if isinstance(self.value, str) else ""

    @property
    def names(self) -> list[str]:
        """The keys of a mapping, or the strings in a list."""
        members = self.value if isinstance(self.value, dict | list) else ()
        return [name for name in members if isinstance(name, str) and name.isprintable()]

    @property
    def members(self) -> list["Table"]:
        """The values of a mapping, or the items of a list."""
        values = list(self.value.values()) if isinstance(self.value, dict) else self.value
        return [Table(value) for value in values] if isinstance(values, list) else []


def _read(path: Path) -> str:
    with path.open("rb") as file:  # in PowerShell, `pip freeze > requirements.txt` writes UTF-16
        is_wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return path.read_text("utf-16" if is_wide else "utf-8-sig", "replace")


def _listed(top: Path, *options: str) -> list[str]:
    git = Git(top / ".git", Deadline())
    listing = git.with_operator_settings("-C", top, "ls-files", "-z", *options)
    if listing.status != 0:
        raise ActionRequired(f"git cannot list the files of {top}: {error_text(listing)}")
    return split_records(listing.stdout.data)


@dataclass(frozen=True)
class Toolchain:
    """The commands of one language in a project. Only `setup` and `upgrade` need the network."""

    program: str  # what a worker needs on its PATH
    setup: str
    inputs: tuple[str, ...] = ()  # empty if `setup` may build or copy the project's own code
    tests: str | None = None
    lint: str | None = None
    types: str | None = None
    lint_fix: str | None = None
    upgrade: str | None = None
    coverage: str | None = None  # the last number that it prints is the percentage
    coverage_setup: str | None = None
    # The packages that `setup` installs, each with the file that lists it. An extra or a feature
    # has its own entry, such as `celery[redis]`.
    packages: Mapping[str, str] = field(default_factory=dict)
