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

BUDGETS = {"shop": 0.06, "crawler": 0.09}


@pytest.mark.timeout(290)
@pytest.mark.parametrize("whose", ["teams", "fleet"])
def test_fifty_runs_of_two_teams_on_four_workers_with_kills_pass_no_budget(
    whose, loopeng, teams, postgres, start, tmp_path, monkeypatch
):
    bill, workers, asked = {repo: [] for repo in BUDGETS}, [], Counter()

    def provider(worker, request):
        """Bills every request, also the one during which it has the worker killed."""
        read, written = len(json.dumps(request)) // 4, min(request["max_tokens"], 400)
        bill[request["model"]].append((read * PRICE["input"] + written * PRICE["output"]) / 1e6)
        asked[worker] += 1
        if worker < 2 and asked[worker] == 2:
            workers[worker].child.send_signal(signal.SIGKILL)
        time.sleep(0.1)
        return billed(DONE if len(request["messages"]) > 2 else bash("true"), read, written)

    monkeypatch.setenv("LOOPENG_LEASE_SECONDS", "5")
    for name in BUDGETS:
        keys = {"level": "L1", "gate": None, "concurrency": 25, "budget": {"day": 99999}}
        getattr(teams, name).add_loop(maker={"model": name}, **keys)
    models = {
        name: {"model": f"openai/{name}", "price": PRICE, "max_tokens": 1000} for name in bill
    }
    limits = {
        "payments": {"budget": {"day": BUDGETS["shop"], "month": 5}},
        "search": {"budget": {"day": 5, "month": BUDGETS["crawler"]}},
    }
    loopeng.json("migrate")
    if whose == "teams":
        teams.apply(models=models, teams=limits)
    else:
        teams.apply(models=models, budget={"day": sum(BUDGETS.values())})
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
        loopeng.json("trigger", *["shop/fix", "crawler/fix"] * 25)

        def runs():
            return loopeng.json("runs", "--limit", 50)

        eventually(lambda: all(run["outcome"] for run in runs()), 240, every=1)

    for payers in [["shop"], ["crawler"]] if whose == "teams" else [list(BUDGETS)]:
        counted = sum(run["cost_usd"] for run in runs() if run["repo"] in payers)
        budget, billed_in_all = (
            sum(map(of, payers)) for of in (BUDGETS.get, lambda r: sum(bill[r]))
        )
        assert billed_in_all - 1e-12 <= counted <= budget + 1e-12
        assert counted > 0.8 * budget
    everything = sum(sum(own) for own in bill.values())
    assert sum(run["cost_usd"] for run in runs()) > everything + 0.002  # what the dead had reserved
    assert any(run["lost_leases"] for run in runs())
    assert (
        {"reported", "skipped"}
        <= {run["outcome"] for run in runs()}
        <= {"reported", "skipped", "over_budget"}
    )
