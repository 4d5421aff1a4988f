"""Sums up a period: what was merged, what nobody reviewed, what failed, and what it cost."""

from collections import Counter, defaultdict
from datetime import timedelta
from decimal import Decimal

from loopeng.domain.change import Change, ChangeState
from loopeng.domain.roles import ALL_TEAMS, Teams
from loopeng.domain.run import FAILURES, Outcome
from loopeng.domain.views import DecidedChange, Digest, LoopCost, OfLoop
from loopeng.service.context import Service
from loopeng.service.operator import inbox
from loopeng.store import changes, flaky_tests, loops, recent
from loopeng.store.database import now


def digest(service: Service, period: timedelta, teams: Teams = ALL_TEAMS) -> Digest:
    with service.db.transaction(read_only=True) as db:
        since = now(db) - period
        decided = [_view(change) for change in changes.decided_since(db, since, teams)]
        sums = sorted(recent.by_outcome(db, since, teams), key=lambda group: -group.runs)
        shown = (one for one in sums if one.outcome in {*FAILURES, Outcome.REPORTED})
        groups = [recent.with_last_run(db, group) for group in shown if not group.dry_run]
        own = loops.every(db, teams)
        demoted = [loop for loop in own if loop.demoted_at and loop.demoted_at >= since]
        figures = recent.figures_of_teams(db, since, teams)
        flaky = flaky_tests.failed_since(db, since, teams)
    outcomes, costs = Counter[Outcome](), defaultdict[tuple[str, str], Decimal](Decimal)
    for group in sums:
        outcomes[group.outcome] += 0 if group.dry_run else group.runs
        costs[group.repo, group.loop] += group.cost
    merged = [one for one in decided if one.change is ChangeState.MERGED]
    return Digest(
        since=since,
        figures=figures,
        outcomes=+outcomes,
        merged=[one for one in merged if one.unread_lines is None],
        unread=[one for one in merged if one.unread_lines is not None],
        dropped=[one for one in decided if one.change is not ChangeState.MERGED],
        demoted=[OfLoop(repo=loop.repo, loop=loop.name) for loop in demoted],
        failed=[one for one in groups if one.outcome in FAILURES],
        reports=[one for one in groups if one.outcome not in FAILURES],
        flaky=flaky,
        waiting=Counter(one.kind for one in inbox.waiting(service, teams)),
        cost_usd=float(sum(costs.values())),
        costs=[
            LoopCost(repo=repo, loop=loop, cost_usd=float(cost))
            for (repo, loop), cost in sorted(costs.items(), key=lambda pair: -pair[1])
            if cost
        ],
    )


def _view(change: Change) -> DecidedChange:
    return DecidedChange(
        **vars(change) | {"repo": change.loop.repo, "loop": change.loop.name},
        change=change.state,
        title=change.proposal.title,
        by=change.decided_by,
    )
