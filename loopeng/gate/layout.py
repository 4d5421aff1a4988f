"""Classifies a repository's files for the gate, by `layouts.toml` and the loop's `guard`."""

import tomllib
from functools import lru_cache
from importlib.resources import files
from typing import Any

from loopeng.domain.edit_kinds import EditKind
from loopeng.domain.globs import Globs
from loopeng.domain.loop import Guard

LANGUAGES: dict[str, dict[str, Any]] = tomllib.loads(
    (files("loopeng.gate") / "layouts.toml").read_text(encoding="utf-8")
)


def _usual(key: str) -> list[str]:
    return [entry for language in LANGUAGES.values() for entry in language.get(key, ())]


LINTERS = frozenset(_usual("linters"))


class Layout:
    def __init__(self, guard: Guard) -> None:
        self.is_protected = Globs([*_usual("ci"), *_usual("protect")]).match
        self.is_settings = Globs(_usual("settings")).match
        self.is_code = Globs(_usual("code")).match
        self.is_data = Globs(_usual("data")).match
        self.is_named_like_support = Globs(_usual("support")).match
        self.may_be_named_like_support = Globs(_usual("support_if_unused")).match
        self.own_suppressions = guard.suppressions
        # These give True or False if the loop's `guard` names the file, and otherwise None.
        self.guard_protects = Globs(guard.protect).decide
        self.guard_calls_test = Globs(guard.tests).decide
        self._is_ci = Globs(_usual("ci")).match
        self._is_test = Globs([*_usual("tests"), *_usual("snapshots")]).match
        self._is_snapshot = Globs(_usual("snapshots")).match

    def is_test(self, path: str) -> bool:
        listed = self.guard_calls_test(path)
        return self._is_test(path) if listed is None else listed

    def test_kind(self, path: str) -> EditKind:
        is_snapshot = self._is_snapshot(path) and not self.is_code(path)
        return EditKind.SNAPSHOTS if is_snapshot else EditKind.TESTS

    def protected_kind(self, path: str) -> EditKind:
        return EditKind.CI if self._is_ci(path) else EditKind.SETTINGS


layout_for = lru_cache(maxsize=256)(Layout)
