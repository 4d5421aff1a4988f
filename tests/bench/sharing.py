"""What teams and rollouts cost a worker."""

import shutil
from datetime import timedelta

from loopeng.service.triggers import rollouts
from loopeng.store import claims
from tests.bench.rig import apply_fleet, medians, seconds
from tests.support.repos import loop_text


def _apply(rig, **plan):
    """Applies 200 repositories of ten teams, which all have the loop `fix`. Returns the seconds."""
    first = rig.remote(1, {})
    (rig.folder / "fix.md").write_text(loop_text())
    repos = {f"shop{n}": {"url": f"shop{n}.git", "owner": f"team{n % 10}"} for n in range(200)}
    for one in repos.values():
        shutil.copytree(first, rig.folder / one["url"])
    teams = {f"team{n}": {"max_running": 10} for n in range(10)}
    fleet = {"repos": repos, "teams": teams, "loops": [{"file": "fix.md", "repos": "*", **plan}]}
    return seconds(lambda: apply_fleet(rig.service, rig.folder, **fleet))


def long_queue(rig):
    """ms for a claim among ten teams, of which one has 5,000 queued runs"""
    applied = _apply(rig)
    rig.rows("""
        INSERT INTO runs (id, loop_id, trigger, dry_run, rank, queued_at, state, claim,
                          last_write, lost_leases, cost, attempts, shut, pruned)
        SELECT lpad(to_hex(n), 16, '0'), loops.id, 'manual', false, 0, now(), 'queued', 0,
               0, 0, 0, 0, 0, false
        FROM generate_series(1, 5001) n
        JOIN loops ON repo = CASE n WHEN 5001 THEN 'shop1' ELSE 'shop0' END;
        UPDATE loops SET served_at = now() WHERE repo = 'shop0';
        ANALYZE""")

    def claim():
        with rig.service.db.transaction() as db:
            assert claims.take_next(db, "default", timedelta(minutes=1), "w").loop.repo == "shop1"
            db.rollback()

    [took] = medians(claim, times=100)
    return took * 1000, f"the first `apply` of its 200 repositories took {applied:.1f} s"


def rollout_pass(rig):
    """ms for a worker's look at a rollout with 200 queued runs"""
    _apply(rig, rollout={"waves": [200]})
    assert len(rig.rows("SELECT id FROM runs")) == 200
    [took] = medians(lambda: rollouts.advance_all(rig.service), times=50)
    return took * 1000, "it looks once a second"
