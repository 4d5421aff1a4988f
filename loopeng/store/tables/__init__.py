"""The schema. A change here needs a migration, and a test checks that the two agree.

Column names are released. Where one is unclear, `key` gives the name that the code uses.
"""

from loopeng.store.tables.columns import metadata
from loopeng.store.tables.of_loops import fleet, loops, baselines, flaky_tests, memories, items, promotions, totals, accounts, signals
from loopeng.store.tables.of_runs import runs, attempts, checks, transcripts, model_calls, confirmations
from loopeng.store.tables.of_changes import deliveries, changes, closed_diffs, interventions, IS_OPEN
from loopeng.store.tables.of_service import events, posts, notices, workers, background_jobs, marks

__all__ = ['metadata', 'fleet', 'loops', 'baselines', 'flaky_tests', 'memories', 'items', 'promotions', 'totals', 'accounts', 'signals', 'runs', 'attempts', 'checks', 'transcripts', 'model_calls', 'confirmations', 'deliveries', 'changes', 'closed_diffs', 'interventions', 'IS_OPEN', 'events', 'posts', 'notices', 'workers', 'background_jobs', 'marks']
