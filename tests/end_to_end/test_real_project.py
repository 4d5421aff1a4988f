"""A real project, real servers and separate processes. Only the model is scripted."""

import sys

import httpx
import pytest

from loopeng.cli.demo.scripted import tool
from tests.support.metrics import Scrape
from tests.support.models import DONE
from tests.support.releases import MORE_ITERTOOLS, as_repository
from tests.support.waiting import eventually

FILE = "more_itertools/more.py"
RIGHT, BROKEN = "return sum(compress(repeat(1), zip(iterable)))", "return sum(map(bool, iterable))"
# Some of its other classes take seconds, and some fail on a busy machine.
CLASSES = ("Chunked", "Ilen", "Peekable", "Windowed")
TESTS = "python -m unittest " + " ".join(f"tests.test_more.{name}Tests" for name in CLASSES)


@pytest.mark.timeout(600)
def test_a_broken_function_is_fixed_merged_and_counted(
    loopeng, start, postgres, redis, model, tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", f"{sys.prefix}/bin", prepend=":")
    repo = as_repository(MORE_ITERTOOLS, tmp_path / "shop")
    original = (repo.path / FILE).read_text()
    repo.add_loop(
        schedule="every 3s",
        only_if={"fails": "tests"},
        maker={"model": "scripted"},
        gate={"tests": TESTS},
        files={FILE: original.replace(RIGHT, BROKEN)},
    )
    model.answers = [
        tool("edit", path=FILE, old=BROKEN, new="return len(iterable)"),
        DONE,
        {"content": "An iterator has no length."},
        tool("edit", path=FILE, old=BROKEN, new=RIGHT),
        DONE,
    ]
    loopeng.json("migrate")
    loopeng.json("apply", model.fleet)
    beat, worker, web = start("beat"), start("worker"), start("web", "--port", 0, "--json")

    def decided():
        assert worker.child.poll() is None
        runs = loopeng.json("runs", "--limit", 1000)
        return [run for run in reversed(runs) if run["outcome"] not in (None, "skipped")]

    run = loopeng.show(eventually(decided, 400, lambda: worker.log, every=1)[0])
    assert (run["outcome"], run["trigger"]) == ("proposed", "schedule")
    assert [attempt["passed"] for attempt in run["attempts"]] == [False, True]
    assert "has no len()" in run["attempts"][0]["reason"]
    assert "Ran 33 tests" in run["attempts"][1]["checks"][0]["output"]

    loopeng.json("approve", run["id"])
    assert (repo.path / FILE).read_text() == original
    following = eventually(lambda: decided()[1:], 400, lambda: worker.log, every=1)[0]
    assert (following["outcome"], following["base"]) == ("idle", run["commit"])

    value = Scrape(httpx.get(f"{web.started()['url']}/metrics", timeout=60).text)
    assert value("loopeng_runs_total", outcome="proposed") == 1
    assert value("loopeng_runs_total", outcome="idle") >= 1
    assert value("loopeng_run_cost_usd_sum") == run["cost_usd"] > 0
    assert value("loopeng_interventions_total", kind="approve") == 1
    assert value("loopeng_gate_failures_total", check="tests") == 1
    assert [process.stop().status for process in (beat, worker, web)] == [0, 0, 0]
