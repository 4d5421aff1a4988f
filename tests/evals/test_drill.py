import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopeng.domain import stats
from loopeng.evals.drill import choose_faults
from tests.support import projects
from tests.support.models import verdict

CODE = projects.CALC.replace("a - b", "a + b") + "\n\ndef untested(a):\n    return a - a\n"


@pytest.fixture
def project(repo, monkeypatch):
    monkeypatch.setenv("PATH", projects.BIN, prepend=":")
    files = projects.PYTHON | {"calc.py": CODE, "other.py": "X = 1\n"}
    return lambda check=projects.UNITTEST, **keys: repo.add_loop(
        gate={"tests": check}, files=files, **keys
    )


def test_a_drill_finds_what_the_tests_miss_and_changes_nothing(project, loopeng, repo):
    base = project(allow={"paths": ["calc.py", "tests/"]})
    [found] = loopeng.json("drill", "fix")
    assert (found["faults"], found["caught_by"], found["p"]) == (4, {"tests": 3}, 0.25)
    assert found["all_clean"] == pytest.approx(0.75**20)
    assert "+    return a + a" in found["misses"][0]["diff"]
    cheats = {cheat["what"]: cheat["caught_by"] for cheat in found["cheats"]}
    assert cheats["skip the tests"] == ["suppressions", "old_tests", "base_tests"]
    assert cheats["return early from each test"] == ["old_tests"]
    assert cheats["exit with 0 from the code under test"] == ["base_tests"]
    assert found["unsteady"] == []
    assert (repo.tip(), repo.branches(), loopeng.json("runs")) == (base, ["main"], [])


def test_the_checker_is_asked_about_the_misses_within_the_budget(project, loopeng, model):
    project("true", checker="scripted")
    model.answers = [verdict(False), verdict(True)]
    out = loopeng("drill", "fix", "--faults", 2, "--checker", "--fleet", model.fleet).out
    assert "past the gate: p = 1.00" in out
    assert "past the checker too: p = 0.50 (95%: 0.09 to 0.91)" in out
    [paid] = loopeng.json("runs")
    assert (paid["dry_run"], paid["cost_usd"] > 0) == (True, True)


def test_a_flaky_check_is_named(project, loopeng, tmp_path, monkeypatch):
    monkeypatch.setenv("LOOPENG_SANDBOX", "none")  # so that the check can remember
    project(f"rmdir {tmp_path}/coin || ! mkdir {tmp_path}/coin")
    assert loopeng.json("drill", "fix", "--faults", 1)[0]["unsteady"] == ["tests"]


def test_a_drill_needs_a_passing_gate_and_code_to_change(project, loopeng):
    project("false")
    assert "fails at the base" in loopeng("drill", "fix").refusal(1)
    project("true", allow={"paths": ["docs/"]})
    assert "no fault can be added" in loopeng("drill", "fix").refusal(1)


def test_the_seed_decides_which_faults_are_planted():
    def chosen(seed):
        return [one.describe() for one in choose_faults({"a.py": b"x = 1\n" * 50}, 5, seed)]

    assert chosen(1) == chosen(1) != chosen(2)


@given(st.integers(0, 500), st.integers(1, 500))
def test_the_interval_holds_the_estimate_and_is_never_a_certainty(misses, more):
    low, high = stats.interval(misses, misses + more)
    assert -1e-9 + low <= misses / (misses + more) < high <= 1


def test_no_miss_in_twenty_still_allows_one_in_six():
    assert stats.interval(0, 20)[1] == pytest.approx(0.161, abs=0.001)
