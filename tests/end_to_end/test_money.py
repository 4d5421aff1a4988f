"""Promise 4, checked against the provider's own bill."""

import contextlib
import json
import os
import signal
import time
from collections import Counter
from functools import partial

import pytest

from loopeng.cli.demo.scripted import scripted_model
from tests.support.models import DONE, PRICE, bash, billed
from tests.support.waiting import eventually

BUDGET = 0.15


@pytest.mark.timeout(290)
def test_fifty_runs_on_four_workers_with_kills_never_pass_the_days_budget(
    loopeng, repo, fleet, postgres, start, tmp_path, monkeypatch
):
    bill, workers, asked = [], [], Counter()

    def provider(worker, request):
        """Bills every request, also the one during which it has the worker killed."""
        read, written = len(json.dumps(request)) // 4, min(request["max_tokens"], 400)
        bill.append((read * PRICE["input"] + written * PRICE["output"]) / 1e6)
        asked[worker] += 1
        if worker < 2 and asked[worker] == 2:
            workers[worker].child.send_signal(signal.SIGKILL)
        time.sleep(0.1)
        return billed(DONE if len(request["messages"]) > 2 else bash("true"), read, written)

    monkeypatch.setenv("LOOPENG_LEASE_SECONDS", "5")
    for name in ("one", "two"):
        repo.add_loop(name, maker={"model": "m"}, level="L1", gate=None, concurrency=25)
    entry = {"model": "openai/scripted", "price": PRICE, "max_tokens": 1000}
    loopeng.json("migrate")
    loopeng.json("apply", fleet(models={"m": entry}, budget={"day": BUDGET}))
    with contextlib.ExitStack() as servers:
        for number in range(4):
            url = servers.enter_context(scripted_model(partial(provider, number)))
            own = {
                "OPENAI_API_BASE": url,
                "OPENAI_API_KEY": "k",
                "LOOPENG_HOME": f"{tmp_path}/{number}",
            }
            workers.append(start("worker", "--slots", 3, "--json", env=os.environ | own))
        for worker in workers:
            worker.started()
        loopeng.json("trigger", *["shop/one", "shop/two"] * 25)

        def runs():
            return loopeng.json("runs", "--limit", 50)

        eventually(lambda: all(run["outcome"] for run in runs()), 240, every=1)

    counted = sum(run["cost_usd"] for run in runs())
    assert sum(bill) <= counted <= BUDGET + 1e-12
    assert counted > 0.8 * BUDGET
    assert counted > sum(bill) + 0.002  # what the dead had reserved stays spent
    assert any(run["lost_leases"] for run in runs())
    assert (
        {"reported", "skipped"}
        <= {run["outcome"] for run in runs()}
        <= {"reported", "skipped", "over_budget"}
    )
