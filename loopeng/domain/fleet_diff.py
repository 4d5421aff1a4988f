"""The differences between two fleets, for `apply --dry-run` and the audit log."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from loopeng.domain.fleet import Fleet
from loopeng.domain.run import LoopKey
from loopeng.domain.text import digest, one_line
from loopeng.domain.view import View

_SIGNS = {"added": "+", "removed": "-", "changed": "~"}


class Difference(View):
    change: Literal["added", "removed", "changed"]
    key: str
    before: Any = None
    after: Any = None

    def __str__(self) -> str:
        sides = (side for side in (self.before, self.after) if side is not None)
        values = " → ".join(json.dumps(side, ensure_ascii=False) for side in sides)
        return f"{_SIGNS[self.change]} {one_line(self.key)}" + (values and f": {values}")


def between(before: Fleet, after: Fleet) -> list[Difference]:
    return list(_differences(_as_shown(before), _as_shown(after)))


def of_loops(before: Mapping[LoopKey, bool], after: Mapping[LoopKey, bool]) -> list[Difference]:
    """Each side says of each loop whether it is invalid."""
    old, new = (
        {f"loop {key}": "invalid" if side[key] else "ready" for key in side}
        for side in (before, after)
    )
    return list(_differences(old, new))


def _differences(
    before: Mapping[str, Any], after: Mapping[str, Any], prefix: str = ""
) -> Iterator[Difference]:
    for name in dict.fromkeys([*after, *before]):
        key, old, new = prefix + name, before.get(name), after.get(name)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from _differences(old, new, f"{key}.")
        elif old is None and new is not None:
            yield Difference(change="added", key=key, after=new)
        elif new is None and old is not None:
            yield Difference(change="removed", key=key, before=old)
        elif old != new:
            yield Difference(change="changed", key=key, before=old, after=new)


def _as_shown(fleet: Fleet) -> dict[str, Any]:
    """Returns the fleet as plain values, without secrets and without the loops' text."""
    shown = fleet.model_dump(mode="json", exclude={"loops"}, exclude_none=True)
    for section in ("repos", "models", "agents", "mcp", "teams"):
        for name, entry in getattr(fleet, section).items():
            shown[section][name] = entry.model_dump(mode="json", exclude_defaults=True)
    for owner in (shown, *shown["teams"].values()):
        owner["notify"] = list(map(_without_token, owner.get("notify", ()))) or None
    shown["loops"] = {
        f"{repo}/{file.name}": f"version {file.version}"
        for file, repos in fleet.loops
        for repo in repos
    }
    shown["rollouts"] = {
        name: plan.rules.model_dump(mode="json") for name, plan in fleet.rollouts.items()
    }
    return shown


def _without_token(address: str) -> str:
    scheme, is_url, _ = address.partition("://")
    return f"{scheme}://… ({digest(address)[:4]})" if is_url else address
