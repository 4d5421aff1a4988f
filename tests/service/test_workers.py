"""A sick or cordoned worker claims nothing, and a damaged cache is made again."""

import shutil
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from loopeng.service.runs.worker import Worker
from loopeng.service.triggers import schedule
from loopeng.store import tables
from loopeng.workspace import mirror, self_check, space
from tests.support.commands import PROGRAM
from tests.support.waiting import eventually
from tests.support.working import outcomes

NO_SPACE = "echo 'write error: No space left on device'; false"


@pytest.fixture
def low_disk(monkeypatch):
    """Raises what counts as low above any real disk, or puts it back."""
    usual = space._LOW_SHARE, space._LOW_BYTES
    monkeypatch.setattr(self_check, "PAUSE_SECONDS", 0)

    def low_disk(is_low=True):
        for name, value in zip(
            ("_LOW_SHARE", "_LOW_BYTES"), (2, 10**18) if is_low else usual, strict=True
        ):
            monkeypatch.setattr(space, name, value)

    return low_disk


@pytest.mark.timeout(200)
def test_of_two_workers_the_one_whose_disk_fills_ruins_no_run(
    postgres, loopeng, repo, fleet, start, tmp_path, monkeypatch, scrape
):
    repo.add_loop(
        level="L1", concurrency=4, maker="head -c 300000 /dev/zero > big && echo right > answer"
    )
    loopeng.json("migrate")
    loopeng.json("apply", fleet())
    (small := tmp_path / "small").mkdir()
    mounted = f'mount -t tmpfs -o size=8m disk {small} && LOOPENG_HOME={small}/home exec "$@"'
    with_small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", mounted, "-", PROGRAM]
    monkeypatch.setenv("LOOPENG_SANDBOX", "none")
    sick = start("worker", "--json", program=with_small_disk)
    name = sick.started()["name"]
    filler = f"/proc/{sick.child.pid}/root{small}/filler"
    subprocess.run(f"head -c 7500000 /dev/zero > {filler}", shell=True, check=True)  # not low yet
    runs = loopeng.json("trigger", *["shop/fix"] * 8)
    eventually(
        lambda: [one["state"] for one in loopeng.json("workers")] == ["sick"],
        about=lambda: sick.log,
    )
    subprocess.run(f"cat /dev/zero >> {filler}", shell=True, check=False, capture_output=True)
    healthy = start("worker", "--json")
    ended = [loopeng.finished(run) for run in runs]
    assert outcomes(ended) == ["reported"] * 8
    metrics = scrape()
    assert metrics("loopeng_worker_sick", worker=name, cause="disk_full") == 1
    assert metrics("loopeng_worker_runs_total", worker=name, result="handed_back") > 0
    assert metrics.signals() == set()
    assert healthy.started()["name"] in {run["worker"] for run in ended}
    subprocess.run(["rm", filler], check=True)
    eventually(lambda: {one["state"] for one in loopeng.json("workers")} == {"ready"})
    assert [worker.stop().status for worker in (sick, healthy)] == [0, 0]


def test_a_sick_worker_claims_nothing_until_its_check_passes(
    service, driver, loopeng, repo, fleet, heard, low_disk
):
    repo.add_loop(level="L1")
    loopeng.json("apply", fleet(notify=[heard.address]))
    low_disk()
    assert driver.trigger() == []
    assert driver.worker.sweep() == 0
    [listed] = loopeng.json("workers")
    assert (listed["state"], listed["trouble"]) == ("sick", "disk_full")
    driver.notices(after_seconds=40)
    low_disk(False)
    assert driver.worker.sweep() == 1
    [run] = driver.run_queued()
    assert (run["outcome"], run["worker"], run["fault"]) == ("reported", listed["name"], None)
    driver.notices()
    subject = f"the worker {listed['name']}"
    assert heard.titles == [f"{subject} is sick", f"{subject} is no longer sick, or has stopped"]


def test_a_run_that_makes_three_workers_sick_is_at_fault(driver, loopeng, repo, fleet, monkeypatch):
    monkeypatch.setattr(space, "_PLENTY_BYTES", 10**18)
    monkeypatch.setattr(space, "is_half_full", lambda _: True)
    monkeypatch.setattr(self_check, "PAUSE_SECONDS", 0)
    repo.add_loop(maker=NO_SPACE)
    loopeng.json("apply", fleet())
    loopeng.json("trigger", "shop/fix")
    ended = []
    for _ in range(3):
        assert not ended
        driver.worker.sweep()
        ended = driver.run_queued()
    assert [(run["outcome"], run["fault"]) for run in ended] == [("error", "loop")]


def test_a_worker_whose_home_cannot_be_written_hands_the_run_back(
    driver, loopeng, repo, fleet, home
):
    repo.add_loop(level="L1")
    loopeng.json("apply", fleet())
    shutil.rmtree(home / "work", ignore_errors=True)
    (home / "work").touch()  # permissions would not stop root
    assert driver.trigger() == []
    driver.worker.sweep()
    assert [one["trouble"] for one in loopeng.json("workers")] == ["cannot_write"]
    assert [run["state"] for run in loopeng.json("runs")] == ["queued"]
    (home / "work").unlink()


def test_a_base_that_fails_on_a_full_disk_is_not_remembered(
    loopeng, repo, tmp_path, monkeypatch, low_disk
):
    monkeypatch.setenv("LOOPENG_SANDBOX", "none")
    (full := tmp_path / "full").touch()
    repo.add_loop(gate={"tests": f"test ! -e {full}"}, only_if={"fails": "tests"}, attempts=1)
    low_disk()
    assert loopeng.run(expect="error")["fault"] == "worker"
    low_disk(False)  # as if the check had cleaned up, and had not said why it failed
    loopeng.run(expect="rejected")
    full.unlink()
    loopeng.run(expect="idle")


@pytest.mark.parametrize(
    "damage", ["one object", "every object", "HEAD", "config", "packed-refs", "tags"]
)
@pytest.mark.parametrize("by_worker", [True, False])
def test_a_damaged_mirror_is_made_again(driver, loopeng, repo, fleet, home, damage, by_worker):
    repo.add_loop(level="L1")
    loopeng.json("apply", fleet())
    [cache] = home.glob("mirrors/*")
    blob = repo.tip("HEAD:answer")
    objects = [file for file in cache.glob("objects/*/*") if file.is_file()]
    one = [file for file in objects if file.name == blob[2:]] or objects[:1]
    for file in {"one object": one, "every object": objects}.get(damage, [cache / damage]):
        file.unlink(missing_ok=True)
        file.write_text("[" if damage in ("config", "packed-refs", "tags") else "")
    run = driver.trigger()[0] if by_worker else loopeng.run("shop/fix", expect="reported")
    assert run["outcome"] == "reported", run["reason"]


def test_a_damaged_loop_file_is_not_read_as_an_empty_one(driver, loopeng, repo, fleet, home):
    repo.add_loop(level="L1")
    loopeng.json("apply", fleet())
    blob = repo.tip("HEAD:.loopeng/loops/fix.md")
    [file] = home.glob(f"mirrors/*/objects/{blob[:2]}/{blob[2:]}")
    file.unlink()
    file.touch()
    mirror._loop_files.cache_clear()  # as in a worker that has not read it yet
    assert outcomes(driver.trigger()) == ["reported"]


def test_a_cordoned_worker_claims_nothing_even_after_a_restart(
    service, driver, loopeng, repo, fleet
):
    repo.add_loop(level="L1")
    loopeng.json("apply", fleet())
    driver.worker.sweep()
    [listed] = loopeng.json("workers")
    assert listed.keys() >= {"name", "pool", "version", "slots", "busy", "disk_free_bytes", "state"}
    assert listed["name"] in loopeng("cordon", listed["name"][:-1]).refusal(2)
    assert loopeng.json("cordon", listed["name"])[0]["state"] == "cordoned"
    assert driver.trigger() == []
    assert Worker(driver.service, 1, "other").name != listed["name"]  # it shares the home
    driver.worker.sign_off()
    driver.worker = Worker(driver.service, 1, "default")
    assert (driver.worker.sweep(), driver.run_queued()) == (0, [])
    assert "cordoned" in loopeng("workers").out
    assert loopeng.json("uncordon", listed["name"])[0]["state"] == "ready"
    assert driver.worker.sweep() == 1
    assert outcomes(driver.run_queued()) == ["reported"]


def test_work_goes_on_after_the_clock_has_run_a_day_ahead(service, driver, loopeng, repo, fleet):
    repo.add_loop(schedule="every 1m")
    loopeng.json("apply", fleet())
    schedule.fire_due(service)
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    driver.sql(tables.loops.update().values(next_due=tomorrow))
    driver.sql(tables.marks.update().values(at=tomorrow))
    assert schedule.fire_due(service).seconds_to_next <= 60
    with service.db.transaction() as db:
        assert db.scalar(sa.select(sa.func.max(tables.marks.c.at))) <= datetime.now(UTC)
