"""`make bench`: each figure beside its target. Name some, as in `ARGS=crowd`, to run only those."""

import math
import sys

import structlog

from tests.bench import dashboards, github_limit, many_repos, pages, runs, scale, sharing, worst
from tests.bench.rig import Rig
from tests.support.servers import Postgres, Redis

TARGETS = {  # the least and the most
    runs.standard_run: (0, 2),
    runs.large_repository: (0, 1.5),
    runs.guards: (-math.inf, 50),
    worst.worst_text: (0, 1),
    runs.throughput: (5, math.inf),
    runs.waiting_runs: (0, 700),
    runs.pick_up: (0, 0.3),
    runs.queries: (0, math.inf),
    scale.crowd: (0, 2),
    scale.long_history: (0, 1.5),
    scale.scrape: (0, 1),
    sharing.long_queue: (0, math.inf),
    sharing.rollout_pass: (0, math.inf),
    dashboards.slowest_query: (0, 2),
    pages.large_change: (0, 1),
    many_repos.many_repositories: (0, 60),
    many_repos.commit_on_main: (0, 5),
    github_limit.github_requests: (0, 2500),
    scale.start_up: (0, 0.4),
}

structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
missed = 0
with Postgres(durable=True) as postgres, Redis() as redis:
    for measure, (least, most) in TARGETS.items():
        if measure.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with Rig(postgres, redis) as rig:
                figure, about = measure(rig)
            target = (
                f"at least {least}"
                if least > 0
                else f"at most {most}"
                if most < math.inf
                else "no target"
            )
            missed += (is_missed := not least <= figure <= most)
            verdict = "MISSED" if is_missed else "ok"
            print(f"{verdict:<6} {figure:7.2f} {measure.__doc__} ({target}): {about}", flush=True)
sys.exit(bool(missed))
