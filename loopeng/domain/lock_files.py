"""Reads the versions in lock files, to say which packages a change moves."""

import contextlib
import json
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

import re2

from loopeng.domain.text import count, one_line

_MAX_LISTED = 500

Pins = Iterator[tuple[str, str]]  # each a package and a version


class Move(NamedTuple):
    package: str
    before: str  # empty if it is new; several versions are joined by commas
    after: str

    def __str__(self) -> str:
        if self.before and self.after:
            return f"{self.package} from {self.before} to {self.after}"
        return (
            f"{self.package} {self.after or self.before} ({'added' if self.after else 'removed'})"
        )


def moves(files: Iterable[tuple[str, bytes | None, bytes | None]]) -> list[Move]:
    """Takes each changed file's path, old content and new content. It skips one it cannot read."""
    found = set()
    for path, old, new in files:
        with contextlib.suppress(
            ValueError, LookupError, TypeError, AttributeError, RecursionError
        ):
            before, after = _versions(path, old), _versions(path, new)
            for name in before.keys() | after.keys():
                found.add(Move(name, before.get(name, ""), after.get(name, "")))
    return sorted(move for move in found if move.before != move.after)


def headline(moved: list[Move]) -> str:
    is_one = len(moved) == 1 and moved[0].before and moved[0].after
    return f"update {moved[0] if is_one else count(len(moved), 'package')}"


def listed(moved: list[Move]) -> str:
    lines = [f"- {one_line(str(move), 200)}" for move in moved[:_MAX_LISTED]]
    return "\n".join(lines + [f"- and {len(moved) - len(lines)} more"] * (len(moved) > len(lines)))


def _versions(path: str, content: bytes | None) -> dict[str, str]:
    found, read = defaultdict(set), _reader_of(path)
    for package, version in read(content.decode("utf-8-sig")) if read and content else ():
        found[str(package)].add(str(version))
    return {package: ", ".join(sorted(versions)) for package, versions in found.items()}


def _toml(text: str) -> Pins:
    packages = tomllib.loads(text).get("package", ())
    return ((one["name"], one["version"]) for one in packages if "version" in one)


def _npm(text: str) -> Pins:
    lock = json.loads(text)
    for path, about in (lock.get("packages") or lock.get("dependencies", {})).items():
        if path and "version" in about:
            yield path.rpartition("node_modules/")[2], about["version"]


def _matching(pattern: str) -> Callable[[str], Pins]:
    return lambda text: iter(re2.findall(f"(?m){pattern}", text))


_READERS: dict[str, Callable[[str], Pins]] = {
    **dict.fromkeys(("uv.lock", "poetry.lock", "pdm.lock", "Cargo.lock"), _toml),
    **dict.fromkeys(("package-lock.json", "npm-shrinkwrap.json"), _npm),
    "pnpm-lock.yaml": _matching(r"^  '?/?(@?[^@\s']+)@(\d[^\s:('_]*)"),
    "yarn.lock": _matching(r'^"?(@?[^@\s"]+)@.*:\r?\n  version:? "?([^"\s]+)'),
    "go.mod": _matching(r"^(?:require |\t)([^\s(]+) (v\S+)"),
    **dict.fromkeys(
        ("*requirements*.txt", "requirements/*.txt", "*constraints*.txt"),
        _matching(r"^(\w[\w.-]*)(?:\[[^\]]*\])?==([^\s;\\]+)"),
    ),
}


def _reader_of(path: str) -> Callable[[str], Pins] | None:
    return next((read for name, read in _READERS.items() if PurePosixPath(path).match(name)), None)
