"""Reads a loop file: YAML front matter, then the task in Markdown."""

import json
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any

from loopeng.domain.document import Document
from loopeng.domain.loop import FrontMatter, Loop
from loopeng.domain.schema import validate
from loopeng.domain.text import digest

FOLDER = ".loopeng/loops"
ONLY_AT_THE_TOP = (
    f"loops are read only from {FOLDER} at the top of a repository; move it there, "
    "and reach a subfolder with `cd` in its commands and with `allow.paths`"
)


@dataclass(frozen=True)
class LoopFile:
    path: str
    text: str
    committed: bool = False  # whether it is from the repository that it works on
    overrides: str = ""  # JSON: the keys that the fleet file sets for one repository
    is_rolled_out: bool = False

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).stem

    @property
    def version(self) -> str:
        return digest(self.text, self.overrides)[:8]

    @lru_cache(maxsize=1024)  # noqa: B019 (the instance is the key, and is only text)
    def parse(self) -> Loop:
        """Raises `InvalidFile` with all the file's errors."""
        lines = self.text.split("\n")
        start = next((n for n, line in enumerate(lines, 1) if line.strip()), 1)
        document = Document(self.path, first_line=start + 1)
        # The name becomes part of a branch's name, where `--` comes before an item's id.
        if not re.fullmatch(r"(?!.*(--|\.\.|\.lock$))\w[\w .-]{0,99}(?<![ .])", self.name):
            remedy = "rename it with up to 100 letters, digits and single dashes"
            document.errors.append((1, f"the file's name is invalid in a branch name; {remedy}"))
        dashes = [n for n, line in enumerate(lines, 1) if line.rstrip() == "---"]
        if dashes[:1] != [start]:
            document.fail(start, "the front matter is missing; start with a line `---`")
        if len(dashes) < 2:
            document.fail(start, "the front matter never ends; close it with a line `---`")
        if not (task := "\n".join(lines[dashes[1] :]).strip()):
            document.errors.append((dashes[1], "the task is missing; write it below this line"))
        document.read("\n".join([*lines[start : dashes[1] - 1], ""]))
        if self.overrides and isinstance(document.data, dict):
            document.data = _overridden(document.data, json.loads(self.overrides))
        front = dict(validate(FrontMatter, document))
        if self.is_rolled_out:
            if front["items"]:
                document.add_error(("items",), "a rollout makes one change in each repository")
                raise document.as_error()
            front |= {"schedule": None, "events": (), "after": ()}  # they would skip the waves
        return Loop.model_construct(**front, name=self.name, task=task)


def _overridden(keys: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """A mapping keeps its other keys, so that no check is dropped, unless they are alternatives."""
    merged = keys | overrides
    for key in (keys.keys() & overrides.keys()) - {"maker", "only_if", "items", "after", "events"}:
        if isinstance(keys[key], dict) and isinstance(overrides[key], dict):
            merged[key] = keys[key] | overrides[key]
    return merged
