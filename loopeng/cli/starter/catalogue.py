"""The catalogue of built-in loops: `catalogue.toml` lists them, and `loops/` has templates."""

import re
import shlex
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Literal

from jinja2 import Environment, PackageLoader, StrictUndefined

from loopeng.cli.starter.project import CHECKS, Project
from loopeng.domain.errors import NotFound
from loopeng.domain.loop_file import FOLDER, LoopFile
from loopeng.domain.text import nearest

_LISTING = tomllib.loads(files(__package__).joinpath("catalogue.toml").read_text())
MODELS: dict[str, str] = _LISTING["models"]
_LACKS: dict[str, str] = _LISTING["lacks"]


def _scalar(text: str) -> str:
    """Returns one printable line as a YAML value, quoted only if necessary."""
    is_plain = re.fullmatch(r"(?!null$)\w.*[^\s:]", text) and not re.search(r":\s|\s#", text)
    return text if is_plain else "'" + text.replace("'", "''") + "'"


_TEMPLATES = Environment(
    loader=PackageLoader("loopeng.cli.starter", "loops"),
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters |= {"yaml": _scalar, "sh": shlex.quote}


@dataclass(frozen=True)
class Entry:
    name: str
    about: str
    level: str
    model: Literal["none", "fallback", "needed"]
    needs: Sequence[str] = ()
    forge: bool = False
    runs_tests: bool = True
    follows: bool = False  # whether only another loop gives it work
    type: str = "chore"  # of its commits, if the project follows Conventional Commits
    first: str | None = None  # what the user must do before the loop can work

    def lacks(self, project: Project) -> str | None:
        """Returns why the loop cannot work in this project, or None if it can."""
        found = {role: project.command(role) for role in (*CHECKS, "upgrade")}
        has = found | {"coverage": project.coverage, "checks": project.checks}
        return next((_LACKS[need] for need in self.needs if not has[need]), None)

    def render(self, project: Project, model: str) -> LoopFile:
        template = _TEMPLATES.get_template(f"{self.name}.md.jinja")
        # With no effort given, some models do not think at all, and others think at great cost.
        effort = "low" if self.level == "L1" else "medium"
        title = f"{self.type}: {{summary}}" if project.uses_conventional_commits else "{summary}"
        chosen = {"model": model, "effort": effort, "level": self.level, "title": title}
        text = template.render(project=project, **chosen)
        return LoopFile(f"{FOLDER}/{self.name}.md", text)


ENTRIES = {name: Entry(name, **keys) for name, keys in _LISTING["loops"].items()}


def entry(name: str) -> Entry:
    if found := ENTRIES.get("-".join(name.lower().removesuffix(".md").split())):
        return found
    raise NotFound(
        f"the catalogue has no loop {name!r} (the nearest is {nearest(name, ENTRIES)!r}); "
        "see `loopeng init --list`"
    )
