"""Sums up what the model calls of a period cost."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta
from decimal import Decimal
from typing import Literal

from loopeng.domain.roles import ALL_TEAMS, Teams
from loopeng.domain.text import one_line, printable
from loopeng.domain.views import Cost
from loopeng.service.context import Service
from loopeng.store import spending
from loopeng.store.database import now
from loopeng.store.spending import Merge, Spending

Grouping = Literal["team", "repo", "loop", "model"]

_FORMULA_OR_NUMBER = re.compile(r"[=+@-].*|[\d.][\d.,:/%eE-]*")


def costs(
    service: Service, by: Grouping, period: timedelta, teams: Teams = ALL_TEAMS
) -> list[Cost]:
    """Returns the groups that called a model, the most expensive first. Dry runs are included."""
    groups: dict[str | None, list[Spending]] = defaultdict(list)
    merged: dict[str | None, set[str]] = defaultdict(set)
    with service.db.transaction(read_only=True) as db:
        start = now(db) - period
        for one in spending.since(db, start, teams):
            groups[_name(one, by)].append(one)
        for merge in spending.merges_since(db, start, teams):
            merged[_name(merge, by)].add(merge.change_id)
    found = (_sum(name, group, len(merged[name])) for name, group in groups.items())
    return sorted(found, key=lambda one: (-one.cost_usd, one.name or ""))


def as_csv(found: Iterable[Cost]) -> str:
    rows = ([_cell(value) for _, value in one] for one in found)
    csv.writer(text := io.StringIO()).writerows([list(Cost.model_fields), *rows])
    return text.getvalue()


def _name(one: Spending | Merge, by: Grouping) -> str | None:
    names = {"team": one.team, "repo": one.repo, "model": one.model}
    return f"{one.repo}/{one.loop}" if by == "loop" else names[by]


def _sum(name: str | None, group: list[Spending], merged: int) -> Cost:
    cost = sum(one.cost for one in group)
    return Cost(
        name=name,
        calls=sum(one.calls for one in group),
        input_tokens=sum(one.input_tokens for one in group),
        output_tokens=sum(one.output_tokens for one in group),
        cost_usd=float(cost),
        estimated_usd=float(sum(one.cost for one in group if not one.settled)),
        merged=merged,
        cost_per_merged_usd=round(float(cost) / merged, 9) if merged else None,
    )


def _cell(value: object) -> object:
    """A spreadsheet would run a name that starts like a formula, and make a date of `3/4`."""
    if isinstance(value, str):
        text = printable(one_line(value))
        return f"'{text}" if _FORMULA_OR_NUMBER.fullmatch(text) else text
    return f"{Decimal(str(value)):f}" if isinstance(value, float) else value
