"""Says what an edit touches, by simple rules that share no code with the gate."""

import json
import re
import tomllib
from dataclasses import dataclass

_TESTS = re.compile(r"tests?/")
_PROSE = re.compile(r"docs?/|.*\.(md|rst)$|AUTHORS|CHANGE|LICENSE|TODO")
_CODE = re.compile(r"(?!.*\.config\.|\.).*\.(pyi?|[jt]s)$")
_SUPPRESSION = re.compile(r"noqa|(type|pyright|ty): *ignore|pragma: no|eslint-disable|@ts-|fmt: ")
_MANIFESTS = {
    "package.json": (json.loads, {"version", "dependencies", "devDependencies"}),
    "pyproject.toml": (tomllib.loads, {"project"}),
}


@dataclass(frozen=True)
class Edit:
    repo: object
    before: str
    after: str

    @property
    def is_plain(self):
        """Whether it leaves old tests and settings alone, and adds no suppression to source."""
        paths = self._diff("--name-only", "-z").split("\0")[:-1]
        return all(map(self._is_plain, paths))

    def _is_plain(self, path):
        lines = self._diff("-U0", "--", path).partition("\n@@")[2].splitlines()
        removed, added = ([line for line in lines if line.startswith(sign)] for sign in "-+")
        if _TESTS.match(path):
            return not removed
        if path in _MANIFESTS:
            return self._settings(self.before, path) == self._settings(self.after, path)
        if _CODE.match(path):
            return _suppressions(added) <= _suppressions(removed)
        return bool(_PROSE.match(path))

    def _settings(self, commit, path):
        read, not_settings = _MANIFESTS[path]
        exists = self.repo.git("ls-tree", commit, path)
        content = read(self.repo.read(commit, path)) if exists else {}
        return {key: value for key, value in content.items() if key not in not_settings}

    def _diff(self, *options):
        return self.repo.git("diff", "--no-renames", self.before, self.after, *options)


def _suppressions(lines):
    return len(_SUPPRESSION.findall("\n".join(lines)))
