"""The differences between two fleets, for `apply --dry-run` and the audit log."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

from pydantic import Field, computed_field

from loopeng.domain.fleet import Fleet
from loopeng.domain.run import LoopKey
from loopeng.domain.text import digest, some
from loopeng.domain.view import View

_SIGNS = {"added": "+", "removed": "-", "changed": "~"}
_OF_ENTRIES = ("repos", "models", "agents", "mcp", "teams")
_QUERY = re.compile(r"(://[^\s?]*)\?\S+")


class Difference(View):
    change: Literal["added", "removed", "changed"]
    path: tuple[str, ...] = Field(exclude=True)
    before: Any = None
    after: Any = None

    @computed_field  # type: ignore[prop-decorator]  # mypy allows no decorator on a property
    @property
    def key(self) -> str:
        return ".".join(self.path)


def between(before: Fleet, after: Fleet) -> list[Difference]:
    return list(_differences(_as_shown(before, after), _as_shown(after, before)))


def of_loops(
    before: Mapping[LoopKey, bool], after: Mapping[LoopKey, bool], of_fleet: Iterable[Difference]
) -> list[Difference]:
    """Each side says of each loop whether it is invalid. What `of_fleet` shows is left out."""
    old, new = (
        {str(key): "invalid" if side[key] else "ready" for key in side} for side in (before, after)
    )
    shown = {(one.change, one.path[1]) for one in of_fleet if one.path[0] == "loops"}
    return [
        one
        for one in _differences(old, new, ("loop",))
        if one.after == "invalid"
        or one.change == "changed"
        or (one.change, one.path[1]) not in shown
    ]


def as_lines(found: Iterable[Difference], most_names: int = 10**6) -> Iterator[str]:
    """Yields a line for each. Entries that differ in the same way share one."""
    groups: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for one in found:
        sides = (side for side in (one.before, one.after) if side is not None)
        values = " → ".join(json.dumps(side, ensure_ascii=False) for side in sides)
        rest = "".join(f".{step}" for step in one.path[2:]) + f": {values}"
        groups[_SIGNS[one.change], one.path[0], rest] += one.path[1:2]
    for (sign, section, rest), names in groups.items():
        listed = f"{{{some(names, most=most_names)}}}" if names[1:] else "".join(names)
        yield f"{sign} {'.'.join(filter(None, (section, listed)))}{rest}"


def _differences(
    before: Mapping[str, Any], after: Mapping[str, Any], above: tuple[str, ...] = ()
) -> Iterator[Difference]:
    for name in dict.fromkeys([*after, *before]):
        path, old, new = (*above, name), before.get(name), after.get(name)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from _differences(old, new, path)
        elif old is None and new is not None:
            yield Difference(change="added", path=path, after=new)
        elif new is None and old is not None:
            yield Difference(change="removed", path=path, before=old)
        elif old != new:
            yield Difference(change="changed", path=path, before=old, after=new)


def _as_shown(fleet: Fleet, other: Fleet) -> dict[str, Any]:
    """Returns the fleet as plain values. An entry that `other` lacks is shown without defaults."""
    shown = fleet.model_dump(mode="json", exclude={"loops"}, exclude_none=True)
    for section in _OF_ENTRIES:
        for name in getattr(fleet, section).keys() - getattr(other, section).keys():
            entry = getattr(fleet, section)[name]
            shown[section][name] = entry.model_dump(mode="json", exclude_defaults=True)
    shown["loops"] = {
        f"{repo}/{file.name}": f"version {file.version}"
        for file, repos in fleet.loops
        for repo in repos
    }
    shown["rollouts"] = {name: plan["rules"] for name, plan in shown["rollouts"].items()}
    return {key: _without_tokens(value, key) for key, value in shown.items()}


def _without_tokens(value: Any, key: str) -> Any:
    """Replaces a URL's query, and all of an address under `notify`, with a short hash."""
    if isinstance(value, dict):
        return {name: _without_tokens(one, name) for name, one in value.items()}
    if isinstance(value, list):
        return [_without_tokens(one, key) for one in value]
    if not (isinstance(value, str) and "://" in value):
        return value
    kept = f"{value.partition('://')[0]}://…" if key == "notify" else _QUERY.sub(r"\1?…", value)
    return value if kept == value else f"{kept} ({digest(value)[:4]})"
