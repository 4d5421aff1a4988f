"""Sums up what the model calls of a period cost."""

from collections import defaultdict
from datetime import timedelta
from typing import Literal

from loopeng.domain.fleet import Fleet
from loopeng.domain.views import Cost
from loopeng.service.context import Service
from loopeng.store import ledger
from loopeng.store.database import now
from loopeng.store.ledger import Spending

Grouping = Literal["team", "repo", "loop", "model"]


def costs(service: Service, by: Grouping, period: timedelta) -> list[Cost]:
    """Returns the groups, the most expensive first. Dry runs are included."""
    groups: dict[str | None, list[Spending]] = defaultdict(list)
    with service.db.transaction(read_only=True) as db:
        fleet = service.fleet(db)
        for one in ledger.spending_since(db, now(db) - period):
            groups[_name(one, by, fleet)].append(one)
    found = (
        Cost(
            name=name,
            calls=sum(one.calls for one in group),
            input_tokens=sum(one.input_tokens for one in group),
            output_tokens=sum(one.output_tokens for one in group),
            cost_usd=float(sum(one.cost for one in group)),
            estimated_usd=float(sum(one.cost for one in group if not one.settled)),
        )
        for name, group in groups.items()
    )
    return sorted(found, key=lambda one: (-one.cost_usd, one.name or ""))


def _name(spending: Spending, by: Grouping, fleet: Fleet) -> str | None:
    repo = fleet.repo_at(spending.repo, spending.url)
    return {
        "team": repo.owner if repo else None,
        "repo": spending.repo,
        "loop": f"{spending.repo}/{spending.loop}",
        "model": spending.model,
    }[by]
