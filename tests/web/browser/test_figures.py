"""Every page's figures, held against `/metrics` and the digest."""

import httpx
import pytest

from loopeng.domain.units import show_dollars
from tests.support.metrics import Scrape
from tests.support.models import DONE, bash, billed
from tests.support.repos import ANSWER_IS_RIGHT, NEW_FIX


def from_metrics(value, **loop):
    """Returns the figures as a page should write them."""

    def runs(*outcomes):
        return round(sum(value("loopeng_runs_total", outcome=one, **loop) for one in outcomes))

    def interventions(*kinds):
        return round(sum(value("loopeng_interventions_total", kind=one, **loop) for one in kinds))

    good = runs("reported", "proposed", "landed")
    total = good + runs("rejected", "over_budget", "timed_out", "blocked", "error")
    cost, costed = (value(f"loopeng_run_cost_usd_{part}", **loop) for part in ("sum", "count"))
    return {
        "rate": f"{good / total:.0%}",
        "runs": f"{good} of {total} run",
        "cost": f"{show_dollars(cost)} in {costed:.0f} run",
        "per run": show_dollars(cost / costed),
        "interventions": f"{value('loopeng_interventions_total', **loop):.0f}",
        "approvals": f"{interventions('approve')}",
        "corrections": f"{interventions('reject', 'amend', 'revert')}",
        "gate failures": f"{value('loopeng_gate_failures_total', **loop):.0f}",
    }


def check_tiles(person, path, wanted):
    person.open(path)
    tiles = person.page.locator(".tiles b").all_inner_texts()
    assert tiles == [wanted[key] for key in ("rate", "per run", "interventions", "gate failures")]
    approvals, corrections = (f"{wanted[key + 's']} {key}" for key in ("approval", "correction"))
    person.sees(wanted["runs"], wanted["cost"], approvals, corrections, within=".tiles")


def test_the_pages_the_digest_and_the_metrics_agree(apply, people, driver, loopeng, repo, model):
    def paid(answer):
        return billed(answer, 50_000, 0)  # $0.05

    def cancel(_):
        driver.cancel_running()
        return paid(bash("sleep 60"))

    def run(name, *answers):
        model.answers = list(answers)
        model.requests.clear()
        return driver.trigger(f"shop/{name}")[0]

    repo.add_loop("paid", maker={"model": "scripted"}, attempts=1)
    two_checks = {"lint": "test ! -e bad", "tests": ANSWER_IS_RIGHT}
    repo.add_loop("free", maker="touch bad", gate=two_checks, attempts=2)
    apply(models={"scripted": model.entry})
    cancelled = run("paid", cancel)
    assert (cancelled["outcome"], cancelled["cost_usd"] > 0) == ("cancelled", True)
    spent = cancelled["cost_usd"] + 7 * 0.05  # with one reflection
    assert run("paid", paid(bash("touch x")), paid(DONE))["outcome"] == "rejected"
    assert run("free")["outcome"] == "rejected"
    loopeng.json("cancel", loopeng.json("trigger", "shop/free")[0]["id"])
    driver.run_queued()
    loopeng.json("reject", run("paid", paid(bash(NEW_FIX)), paid(DONE))["id"], "--why", "no")
    loopeng.json("approve", run("paid", paid(bash(NEW_FIX)), paid(DONE))["id"])
    for verb, *what in (("pause", "--all"), ("resume", "--all"), ("pause", "shop/free")):
        loopeng.json(verb, *what)

    dana, eli = people()
    value = Scrape(httpx.get(f"{eli.url}/metrics").text)
    whole = from_metrics(value)
    assert (whole["runs"], whole["cost"], whole["interventions"]) == (
        "2 of 4 run",
        f"{show_dollars(spent)} in 5 run",
        "6",
    )
    assert from_metrics(value, loop="free")["gate failures"] == "4"
    for path in ("/digest", "/"):
        check_tiles(dana, path, whole)
    for name in ("paid", "free"):
        wanted = from_metrics(value, loop=name)
        row = dana.page.locator("tr", has_text=f"shop/{name}").locator(".number").all_inner_texts()
        columns = ("rate", "per run", "interventions", "corrections", "gate failures")
        assert row == [wanted[key] for key in columns]
        check_tiles(eli, f"/loops/shop/{name}", wanted)

    [digest] = loopeng.json("digest")
    figures = digest["figures"]
    assert figures["cost_usd"] == digest["cost_usd"] == pytest.approx(spent)
    assert figures["gate_failures"] == value("loopeng_gate_failures_total")
    by_kind = {
        kind: value("loopeng_interventions_total", kind=kind) for kind in figures["interventions"]
    }
    assert (
        figures["interventions"] == by_kind == {"approve": 1, "reject": 1, "cancel": 2, "pause": 2}
    )
