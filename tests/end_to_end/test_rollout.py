"""One change across 200 repositories, on PostgreSQL, with a worker that is killed midway."""

import os
import signal

import pytest

from tests.support.waiting import eventually


@pytest.mark.timeout(600)
def test_each_of_200_repositories_gets_exactly_one_change(
    postgres, services, loopeng, start, tmp_path, monkeypatch
):
    monkeypatch.setenv("LOOPENG_LEASE_SECONDS", "8")
    services.add(*range(200))
    loopeng.json("migrate")
    services.apply((2, 10))
    homes = ({"LOOPENG_HOME": f"{tmp_path}/worker-{number}"} for number in range(2))
    workers = [start("worker", "--slots", 3, "--json", env=os.environ | home) for home in homes]

    def wait_for(wanted):
        def counts():
            return services.rollout()["counts"]

        eventually(lambda: wanted(counts()), 500, every=1, about=counts)

    for size, merged in ((2, 0), (10, 2)):
        wait_for(lambda counts, size=size: counts.get("open") == size)
        assert len(loopeng.json("runs", "--limit", 300)) == size + merged
        services.approve_open()
    wait_for(lambda counts: counts.get("open", 0) > 60)
    workers[0].stop(signal.SIGKILL)
    wait_for(lambda counts: counts == {"merged": 12, "open": 188})

    runs = {run["repo"]: run for run in loopeng.json("runs", "--limit", 300)}
    assert len(runs) == len(loopeng.json("runs", "--limit", 300)) == 200
    assert any(run["lost_leases"] for run in runs.values())
    for number in range(200):
        made = services[number].git("log", "--all", "--format=%H", "--grep=Loopeng-Run")
        assert made == runs[f"svc-{number:03}"]["commit"]
