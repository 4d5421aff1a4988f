"""Which run a worker takes next, and what becomes of one whose worker is lost."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from loopeng.service.runs.lease import reclaim_expired
from loopeng.service.runs.worker import Worker
from loopeng.store import claims

MINUTE = timedelta(minutes=1)


@pytest.fixture
def queue(service, loopeng, repo, fleet):
    def queue(*names, **keys):
        for name in set(names):
            repo.add_loop(name, **{"level": "L1", **keys})
        loopeng.json("apply", fleet())
        return loopeng.json("trigger", *(f"shop/{name}" for name in names))

    return queue


@pytest.fixture
def take(service):
    def take(pool="default", lease=MINUTE):
        with service.db.transaction() as db:
            return claims.take_next(db, pool, lease, "w")

    return take


def test_no_more_than_concurrency_run_at_once_however_many_ask(queue, take):
    queue(*["busy"] * 8, concurrency=3)
    with ThreadPoolExecutor(8) as workers:
        taken = [*workers.map(lambda _: take(), range(16)), take(), take(), take()]
    assert len({claim.run_id for claim in taken if claim}) == sum(map(bool, taken)) == 3


def test_one_loops_backlog_does_not_starve_another(queue, take):
    queue(*["busy"] * 6, "quiet", "quiet", concurrency=6)
    order = [take().loop.name for _ in range(5)]
    assert sorted(order[:2]) == sorted(order[2:4]) == ["busy", "quiet"]


def test_a_run_that_must_wait_is_passed_over(queue, take):
    queue("busy", "busy", "busy")
    take()
    queue("quiet")
    assert (take().loop.name, take()) == ("quiet", None)


def test_a_worker_takes_only_its_own_pools_runs(queue, take, scrape):
    queue("train", pool="gpu")
    assert scrape()("loopeng_queue_depth", pool="gpu") == 1
    assert scrape()("loopeng_queue_oldest_wait_seconds", pool="gpu") > 0
    assert take() is None
    assert take("gpu").loop.name == "train"
    assert scrape()("loopeng_queue_depth", pool="gpu") == 0


def test_an_old_claim_writes_nothing_and_the_third_lost_lease_is_an_error(
    service, loopeng, queue, take, scrape
):
    [run] = queue("fix")
    held = []
    for _ in range(3):
        held.append(take(lease=-MINUTE))
        for old in held[:-1]:
            with pytest.raises(claims.LeaseLost), service.db.transaction() as db:
                claims.hold(db, old, 1, None, False)
        with service.db.transaction() as db:
            assert reclaim_expired(db) == [run["id"]]
    assert (loopeng.show(run)["outcome"], take()) == ("error", None)
    assert scrape()("loopeng_lost_leases_total") == 3


def test_twenty_runs_start_at_once_on_a_repository_never_fetched(
    service, loopeng, repo, queue, home
):
    names = [f"loop{n}" for n in range(20)]
    queue(*names, level="L2")
    (home / "mirrors").rename(home / "forgotten")
    worker = Worker(service, 20, "default")
    with ThreadPoolExecutor(20) as slots:
        list(slots.map(lambda _: worker.run_waiting(), names))
    assert {run["outcome"] for run in loopeng.json("runs")} == {"proposed"}
    assert set(repo.branches()) == {"main", *(f"loopeng/{name}" for name in names)}


def test_runs_of_one_loop_at_once_make_one_change(service, loopeng, repo, queue):
    queue(*["fix"] * 3, level="L2", concurrency=3)
    worker = Worker(service, 3, "default")
    with ThreadPoolExecutor(3) as slots:
        list(slots.map(lambda _: worker.run_waiting(), range(3)))
    runs = sorted(loopeng.json("runs"), key=lambda run: run["outcome"])
    assert [run["outcome"] for run in runs] == ["proposed", "skipped", "skipped"]
    assert repo.tip("loopeng/fix") == runs[0]["commit"]


def test_a_loop_that_has_just_changed_pools_is_left_to_its_new_one(service, loopeng, repo, queue):
    [run] = queue("fix")
    repo.add_loop(level="L1", pool="secure")
    for pool, outcome in (("default", None), ("secure", "reported")):
        Worker(service, 1, pool).run_waiting()
        assert loopeng.show(run)["outcome"] == outcome


def test_after_a_silence_the_living_get_time_to_renew_their_leases(service, loopeng, queue, take):
    [run] = queue("fix")
    take(lease=-MINUTE)
    Worker(service, 1, "default").sweep()  # for all it knows, the database has only now come back
    assert loopeng.show(run)["state"] == "running"
