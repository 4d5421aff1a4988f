"""The schema. A change here needs a migration, and a test checks that the two agree.

Column names are released. Where one is unclear, `key` gives the name that the code uses.
"""

from loopeng.store.tables.columns import metadata
from loopeng.store.tables.of_changes import (
    IN_PROGRESS,
    IS_OPEN,
    approvals,
    changes,
    closed_diffs,
    deliveries,
    diffs,
    fleet_interventions,
    interventions,
)
from loopeng.store.tables.of_loops import (
    accounts,
    baselines,
    flaky_tests,
    fleet,
    items,
    loops,
    memories,
    promotions,
    signals,
    totals,
)
from loopeng.store.tables.of_runs import (
    IN_FIGURES,
    attempts,
    checks,
    confirmations,
    model_calls,
    runs,
    steps,
    transcripts,
)
from loopeng.store.tables.of_service import (
    background_jobs,
    events,
    marks,
    notices,
    posts,
    sessions,
    workers,
)

__all__ = [
    "IN_FIGURES",
    "IN_PROGRESS",
    "IS_OPEN",
    "accounts",
    "approvals",
    "attempts",
    "background_jobs",
    "baselines",
    "changes",
    "checks",
    "closed_diffs",
    "confirmations",
    "deliveries",
    "diffs",
    "events",
    "flaky_tests",
    "fleet",
    "fleet_interventions",
    "interventions",
    "items",
    "loops",
    "marks",
    "memories",
    "metadata",
    "model_calls",
    "notices",
    "posts",
    "promotions",
    "runs",
    "sessions",
    "signals",
    "steps",
    "totals",
    "transcripts",
    "workers",
]
