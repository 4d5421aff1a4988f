"""What a loop remembers, through real runs."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from loopeng.service.runs.worker import Worker
from tests.support.models import DONE, bash
from tests.support.repos import FIX

STATE, PLAN = '"$LOOPENG_MEMORY/STATE.md"', '"$LOOPENG_MEMORY/PLAN.md"'


@pytest.fixture
def memory(loopeng):
    return lambda *options: loopeng.json("memory", "shop/fix", *options)[0]


def test_the_morning_reader_learns_what_happened_in_the_night(
    loopeng, repo, memory, each_real_sandbox
):
    repo.add_loop(maker="true", attempts=1)
    failed = loopeng.run(expect="rejected")
    repo.add_loop(only_if="false")
    loopeng.run(expect="idle")
    repo.add_loop(maker=f"echo 'The answer was wrong.' > {STATE}; {FIX}; echo Fixed it.")
    made = loopeng.run(expect="proposed")
    loopeng.json("reject", made["id"], "--why", "too blunt")
    note, _, heading, first, second, third = memory()["state"].splitlines()
    assert (note, heading) == ("The answer was wrong.", "## Runs")
    assert f"run {failed['id'][:8]} rejected: after 1 attempt, `tests` failed" in first
    assert second.endswith(f"run {made['id'][:8]} proposed: Fixed it.")
    assert "was closed by" in third
    assert third.endswith("too blunt")


def test_a_lesson_from_a_rejected_run_reaches_the_next(loopeng, repo, model):
    model.answers = [DONE, {"content": "The file is named answer."}, bash(FIX), DONE]
    repo.add_loop(maker={"model": "scripted"}, attempts=1)
    loopeng.run("fix", "--fleet", model.fleet, expect="rejected")
    loopeng.run("fix", "--fleet", model.fleet, expect="proposed")
    assert "Lesson: The file is named answer." in model.prompt(2)


def test_five_runs_at_once_each_keep_their_line(service, loopeng, repo, fleet, memory):
    repo.add_loop(
        maker=f"sleep 0.5; echo by $LOOPENG_RUN >> {STATE}", level="L1", gate=None, concurrency=5
    )
    loopeng.json("apply", fleet())
    runs = loopeng.json("trigger", *["shop/fix"] * 5)
    worker = Worker(service, 5, "default")
    with ThreadPoolExecutor(5) as slots:
        list(slots.map(lambda _: worker.run_waiting(), runs))
    notes, log = memory()["state"].split("\n## Runs\n")
    assert sorted(notes.splitlines()) == sorted(f"by {run['id']}" for run in runs)
    assert len(log.splitlines()) == 5


def test_a_plan_counts_once_its_change_is_merged(loopeng, repo, memory):
    def step(name, work, **keys):
        repo.add_loop(maker=f"echo {name} >> {PLAN}; {work}", attempts=1, **keys)

    step("planned", "true", level="L1", gate=None)
    loopeng.run(expect="reported")
    step("failed", "true")
    loopeng.run(expect="rejected")
    step("closed", f"{FIX}; touch closed")
    loopeng.json("reject", loopeng.run(expect="proposed")["id"], "--why", "no")
    step("merged", FIX)
    made = loopeng.run(expect="proposed")
    assert memory()["plan"] == "planned\n"
    loopeng.json("approve", made["id"])
    assert memory()["plan"] == "planned\nmerged\n"


def test_a_dry_run_reads_the_memory_and_leaves_it(loopeng, repo, memory):
    repo.add_loop(maker=f"cat {STATE}; echo seen >> {STATE}", level="L1", gate=None)
    loopeng.run(expect="reported")
    before = memory()
    assert loopeng.run("fix", "--dry-run", expect="reported")["report"] == before["state"].strip()
    assert memory() == before


def test_a_maker_gets_nothing_but_bounded_text_into_it(
    loopeng, repo, memory, tmp_path, monkeypatch
):
    monkeypatch.setenv("SOME_TOKEN", "a-secret-of-the-worker")
    (tmp_path / "theirs").write_text("private")
    for maker in (
        f"ln -sf {tmp_path}/theirs {STATE}; rm {PLAN}; mkfifo {PLAN}",
        f"seq 1000000 > {PLAN}; seq 1000000 > {STATE}",
        f"printf 'a-secret-of-the-%s \\0\\377\\n' worker >> {STATE}",
    ):
        repo.add_loop(maker=maker, level="L1", gate=None)
        loopeng.run(expect="reported")
    state = memory()["state"]
    assert (memory()["plan"], "private" in state, len(state) < 17_000) == ("", False, True)
    assert "1000000\n[SOME_TOKEN] \ufffd\ufffd\n" in state
    assert "PLAN.md is over 64000 characters" in state


def test_a_person_edits_and_exports_it(loopeng, repo, memory, monkeypatch, tmp_path):
    repo.add_loop(level="L1")
    loopeng.run(expect="reported")
    monkeypatch.delenv("VISUAL", raising=False)
    monkeypatch.setenv("EDITOR", """sh -c 'printf "\\357\\273\\277Step one\\r\\n" > "$2"' sh""")
    edited = memory("--edit", "--export", tmp_path / "out")
    assert edited["plan"] == (tmp_path / "out/PLAN.md").read_text() == "Step one\n"
    assert "reported" in (tmp_path / "out/STATE.md").read_text()

    monkeypatch.setenv("EDITOR", """sh -c 'seq 100000 > "$2"' sh""")
    said = loopeng("memory", "shop/fix", "--edit").refusal(2)
    assert Path(said.rpartition(" in ")[2].rstrip(")"), "PLAN.md").read_text().endswith("100000\n")
    assert memory() == edited
