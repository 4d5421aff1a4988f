"""Skills: folders in the Agent Skills format, read from the base commit."""

from collections.abc import Iterable
from dataclasses import dataclass

from loopeng.domain.errors import Invalid
from loopeng.domain.text import nearest
from loopeng.workspace.tree import Tree

ROOTS = (".loopeng/skills", ".agents/skills", ".claude/skills")
_MAX_CHARACTERS = 100_000


@dataclass(frozen=True)
class Skill:
    name: str
    folder: str
    version: str  # git's id for the folder, which changes with any file in it
    text: str


def load(names: Iterable[str], base: Tree) -> list[Skill]:
    return [_skill(name, base) for name in dict.fromkeys(names)]


def _skill(name: str, base: Tree) -> Skill:
    for root in ROOTS:
        if (file := base.real(f"{root}/{name}/SKILL.md")) in base:
            text = base.text(file)
            if len(text) > _MAX_CHARACTERS:
                remedy = "move its details into files beside it"
                raise Invalid(f"{file} is over {_MAX_CHARACTERS} characters; {remedy}")
            folder = base.real(f"{root}/{name}")
            return Skill(name, folder, base.folder_id(folder), text.strip())
    known = [path.split("/")[-2] for path in base if path.endswith("/SKILL.md")]
    guess = f" (the nearest is {nearest(name, known)!r})" if known else ""
    remedy = f"commit {name}/SKILL.md under {' or '.join(ROOTS)}"
    raise Invalid(f"there is no skill {name!r}{guess}; {remedy}")
