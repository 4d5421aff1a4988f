"""Classifies a repository's files for the gate, by `layouts.toml` and the loop's `guard`."""

import re
import tomllib
from collections import ChainMap
from functools import lru_cache
from importlib.resources import files

from pathspec import GitIgnoreSpec

from loopeng.domain.loop import EditKind, Guard

_USUAL = tomllib.loads((files("loopeng.gate") / "layouts.toml").read_text(encoding="utf-8"))


def _usual(key: str) -> list[str]:
    return [entry for language in _USUAL.values() for entry in language.get(key, ())]


LINTERS = frozenset(_usual("linters"))
SECTIONS = ChainMap[str, list[str]](*(one.get("sections", {}) for one in _USUAL.values()))


class Layout:
    def __init__(self, guard: Guard) -> None:
        self.is_protected = GitIgnoreSpec.from_lines([*_usual("ci"), *_usual("protect")]).match_file
        self._is_ci = GitIgnoreSpec.from_lines(_usual("ci")).match_file
        tests = [*_usual("tests"), *_usual("snapshots"), *guard.tests]
        self.is_test = GitIgnoreSpec.from_lines(tests).match_file
        self._is_snapshot = GitIgnoreSpec.from_lines(_usual("snapshots")).match_file
        self.is_hook = GitIgnoreSpec.from_lines(_usual("hooks")).match_file
        self.is_code = GitIgnoreSpec.from_lines(_usual("code")).match_file
        self.usual_suppressions = [re.compile(pattern) for pattern in _usual("suppressions")]
        self.own_suppressions = [re.compile(re.escape(text)) for text in guard.suppressions]
        self._own = GitIgnoreSpec.from_lines(guard.protect)

    def is_snapshot(self, path: str) -> bool:
        return self._is_snapshot(path) and self.is_test(path)

    def protected_kind(self, path: str) -> EditKind:
        return EditKind.CI if self._is_ci(path) else EditKind.SETTINGS

    def guard_protects(self, path: str) -> bool | None:
        """What `guard.protect` says of a file, or None. It overrides the built-in rules."""
        return self._own.check_file(path).include


layout_for = lru_cache(maxsize=256)(Layout)
