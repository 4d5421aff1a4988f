"""The schema. A change here needs a migration, and a test checks that the two agree.

Column names are released. Where one is unclear, `key` gives the name that the code uses.
"""

from loopeng.store.tables.columns import metadata
from loopeng.store.tables.of_changes import (
    IS_OPEN,
    changes,
    closed_diffs,
    deliveries,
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
    attempts,
    checks,
    confirmations,
    model_calls,
    runs,
    transcripts,
)
from loopeng.store.tables.of_service import background_jobs, events, marks, notices, posts, workers

__all__ = [
    "IS_OPEN",
    "accounts",
    "attempts",
    "background_jobs",
    "baselines",
    "changes",
    "checks",
    "closed_diffs",
    "confirmations",
    "deliveries",
    "events",
    "flaky_tests",
    "fleet",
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
    "signals",
    "totals",
    "transcripts",
    "workers",
]
