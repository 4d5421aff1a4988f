"""A model's provider that is silent or refuses is named, and is no fault of the loop."""

import threading

import pytest

from loopeng.agents import backoff, litellm_loader
from loopeng.service.runs import budget_guard
from loopeng.service.runs import worker as workers
from loopeng.service.triggers import schedule
from loopeng.store import tables
from tests.support.models import DONE, bash, failure
from tests.support.repos import FIX
from tests.support.waiting import eventually
from tests.support.working import LONG_AGO, outcomes

LOOP = {"level": "L1", "maker": {"model": "scripted"}, "attempts": 1}


@pytest.fixture
def apply(loopeng, fleet, model, heard, monkeypatch):
    monkeypatch.setattr(backoff, "_PAUSES", (0,))
    return lambda: loopeng.json(
        "apply", fleet(models={"scripted": model.entry}, notify=[heard.address])
    )


@pytest.fixture
def silence(model):
    """The model answers only once this is set."""
    has_ended = threading.Event()
    model.answers = [lambda _: has_ended.wait() and bash(FIX), DONE]
    yield has_ended
    has_ended.set()


def test_a_run_that_waits_through_three_firings_is_stuck(
    service, driver, loopeng, repo, apply, silence, scrape, heard
):
    repo.add_loop(**LOOP, schedule="every 1m")
    apply()
    [run] = loopeng.json("trigger", "shop/fix")
    (thread := threading.Thread(target=driver.worker.run_waiting)).start()
    eventually(lambda: (loopeng.show(run)["waiting_on"] or {}).get("model"))
    for firing in range(3):
        assert scrape().signals() == set()
        driver.sql(tables.runs.update().values(scheduled_for=None))
        driver.sql(tables.loops.update().values(next_due=LONG_AGO.replace(year=2020 + firing)))
        schedule.fire_due(service)
    labels = {"signal": "stuck", "cause": "silent", "fault": "provider"}
    assert scrape()("loopeng_loop_signal_figure", **labels) is not None
    driver.notices(after_seconds=70)
    assert "the model openai/scripted is silent" in heard.bodies[0]
    silence.set()
    thread.join()
    driver.notices()
    assert heard.titles == ["shop/fix is unhealthy (stuck)", "shop/fix has recovered (stuck)"]


def test_a_timeout_says_that_the_model_was_silent(driver, repo, apply, silence, scrape):
    repo.add_loop(**LOOP, timeout="4s")
    apply()
    litellm_loader.litellm()  # loading it would use up the time
    [run] = driver.trigger()
    assert (run["outcome"], run["fault"]) == ("timed_out", "provider")
    assert "the model openai/scripted was silent for the last" in run["reason"]
    assert scrape().signals() == {"stuck"}
    assert scrape()("loopeng_model_errors_total", cause="silent") == 1


@pytest.mark.parametrize(
    ("status", "outcome", "cause"), [(401, "blocked", "denied"), (500, "error", "down")]
)
def test_a_failing_provider_is_one_notice_for_all_its_loops(
    service, driver, repo, apply, model, scrape, heard, status, outcome, cause
):
    for loop in "ab":
        repo.add_loop(loop, **LOOP)
    apply()
    model.answers = [failure(status)]
    ended = [run for loop in "aaaaab" for run in driver.trigger(f"shop/{loop}")]
    assert {(run["outcome"], run["fault"]) for run in ended} == {(outcome, "provider")}
    driver.notices(after_seconds=40)
    metrics, name = scrape(), f"openai@{model.url.split('/')[2]}"
    assert metrics("loopeng_provider_failing_loops", provider=name, cause=cause) == 2
    assert metrics("loopeng_model_errors_total", provider=name, cause=cause) == len(model.requests)
    assert metrics("loopeng_loop_unhealthy") == (metrics("loopeng_loop_signal_covered") or 0)
    assert "which stops 2 loops (shop/a, shop/b)" in heard.bodies[0]
    model.requests, model.answers = [], [bash(FIX), DONE]
    assert outcomes(driver.trigger("shop/a")) == ["reported"]
    driver.notices(after_seconds=40)
    subject = f"the provider {name}"
    assert heard.titles == [f"{subject} is unhealthy", f"{subject} has recovered"]
    assert scrape()("loopeng_model_call_seconds_count", provider=name) == 2


@pytest.mark.parametrize("trouble", ["limited", "silent"])
def test_a_run_that_waits_for_a_failing_model_holds_no_slot(
    driver, loopeng, repo, apply, model, silence, monkeypatch, trouble
):
    repo.add_loop(**LOOP)
    repo.add_loop("other", level="L1")
    apply()
    if trouble == "limited":
        model.answers = [failure(429, **{"Retry-After": "600"})]
    else:
        monkeypatch.setattr(budget_guard, "_LENT_AFTER_SECONDS", 0.1)
    monkeypatch.setattr(workers, "_LENT_AFTER_SECONDS", 0.1)
    worker = workers.Worker(driver.service, 1, "default")
    [waiting] = loopeng.json("trigger", "shop/fix")
    (thread := threading.Thread(target=worker.run_waiting)).start()
    eventually(lambda: (loopeng.show(waiting)["waiting_on"] or {}).get("trouble") == trouble)
    eventually(lambda: model.requests)
    [run] = loopeng.json("trigger", "shop/other")
    eventually(worker.sweep)
    worker.run_waiting()
    assert [loopeng.show(one)["outcome"] for one in (run, waiting)] == ["reported", None]
    loopeng.json("cancel", waiting["id"])
    thread.join()
