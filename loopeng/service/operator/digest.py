"""The morning's read: what merged, what nobody has read, what failed and why, what it cost."""

from collections import Counter, defaultdict
from datetime import timedelta
from decimal import Decimal

from loopeng.domain.run import FAILURES, ChangeState, Outcome
from loopeng.domain.text import excerpt
from loopeng.domain.units import show_instant
from loopeng.service.context import Service
from loopeng.service.operator import inbox
from loopeng.service.views import View
from loopeng.store import changes, loops, recent
from loopeng.store.changes import Change
from loopeng.store.database import now


def digest(service: Service, period: timedelta) -> View:
    with service.db.transaction(read_only=True) as db:
        since = now(db) - period
        decided, sums = changes.lately(db, since), recent.by_outcome(db, since)
        told = [
            (row, recent.run_queued_at(db, row.loop_id, row.last, row.outcome))
            for row in sums
            if row.outcome in {*FAILURES, Outcome.REPORTED} and not row.dry_run
        ]
        demoted = [loop for loop in loops.every(db) if loop.demoted_at and loop.demoted_at >= since]
    outcomes, costs = Counter[str](), defaultdict[tuple[str, str], Decimal](Decimal)
    for row in sums:
        outcomes[row.outcome] += 0 if row.dry_run else row.number
        costs[row.repo, row.loop] += row.cost
    lasts = [
        {"repo": row.repo, "loop": row.loop, "outcome": row.outcome, "runs": row.number}
        | {"id": last.id, "reason": last.reason, "report": excerpt(last.report or "", 2000)}
        for row, last in sorted(told, key=lambda pair: -pair[0].number)
    ]
    merged = [_change(one) for one in decided if one.state is ChangeState.MERGED]
    return {
        "since": show_instant(since),
        "outcomes": dict(+outcomes),
        "merged": [one for one in merged if one["unread_lines"] is None],
        "unread": [one for one in merged if one["unread_lines"] is not None],
        "dropped": [_change(one) for one in decided if one.state is not ChangeState.MERGED],
        "demoted": [{"repo": loop.repo, "loop": loop.name} for loop in demoted],
        "failed": [one for one in lasts if one["outcome"] in FAILURES],
        "reports": [one for one in lasts if one["outcome"] not in FAILURES],
        "waiting": dict(Counter(one["kind"] for one in inbox.waiting(service))),
        "cost_usd": float(sum(costs.values())),
        "costs": [
            {"repo": repo, "loop": loop, "cost_usd": float(cost)}
            for (repo, loop), cost in sorted(costs.items(), key=lambda pair: -pair[1])
            if cost
        ],
    }


def _change(change: Change) -> View:
    row = change.row
    return {
        "id": change.run_id,
        "repo": row.repo,
        "loop": row.name,
        "item": row.item,
        "change": change.state,
        "title": change.proposal.title,
        "url": row.url,
        "merged_as": row.merged_as,
        "by": row.decided_by,
        "why": row.why,
        "unread_lines": row.unread_lines,
    }
