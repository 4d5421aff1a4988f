"""Each kind in `allow.gate_edits` turns its own refusals into flags, and no others."""

import re

import pytest

from tests.support.projects import CALC, FIX_CALC, PYTEST

T = "tests/test_calc.py"
CI = ".github/workflows/ci.yml"
SNAPSHOT = "tests/__snapshots__/sum.snap"
FILES = {
    CI: "uses: checkout@v4\n",
    SNAPSHOT: "1",
    "tests/test_snapshot.py": (
        f"from calc import add\ndef test_it(): assert str(add(2, 1)) == open('{SNAPSHOT}').read()\n"
    ),
}
UPDATE = f"printf 3 > {SNAPSHOT}"
NEW_TEST = "echo 'def test_new(): pass' > tests/test_new.py"
MARKER = "printf '[tool.pytest.ini_options]\\nmarkers = [\"slow\"]' >> pyproject.toml"
ONCE = {"run": PYTEST, "confirm": 1}


@pytest.mark.parametrize(
    ("maker", "kinds"),
    [
        (f"{FIX_CALC}; {UPDATE}; {NEW_TEST}", "snapshots"),
        (f"sed -i 's/1), 3/1), 1/' {T}", "tests"),
        (f"{FIX_CALC}; {UPDATE}; {MARKER}", "snapshots, settings"),
        (f"sed -i 's/1), 3/1), 1/' {T}; sed -i s/v4/v5/ {CI}", "tests, ci"),
        (f"{FIX_CALC}; {UPDATE}; echo 'import os  # noqa' >> calc.py", "snapshots, suppressions"),
    ],
)
def test_a_refusal_names_the_narrowest_setting_that_allows_it(attempt, maker, kinds):
    reason = attempt(maker, ONCE, files=FILES)["reason"]
    assert set(re.findall(r"gate_edits: \[(.*?)\]", reason)) == {kinds}
    run = attempt(maker, ONCE, "proposed", FILES, allow={"gate_edits": kinds.split(", ")})
    assert len(run["flags"]) == len(kinds.split())


@pytest.mark.parametrize(
    "also", [f"sed -i '/def test_add/a\\        return' {T}", "rm -r .github", f"rm {T}"]
)
def test_allowing_snapshots_allows_nothing_else(attempt, also):
    maker = f"sed -i 's/a - b/a * b/' calc.py; printf 2 > {SNAPSHOT}; {also}"
    files = FILES | ({T: ""} if "github" in also else {})
    reason = attempt(maker, ONCE, files=files, allow={"gate_edits": "snapshots"})["reason"]
    assert re.search(r"gate_edits: \[snapshots, (tests|ci)\]", reason)


def test_a_refusal_tells_new_files_from_old_ones_and_from_tests_inside_source(attempt):
    maker = "sed -i s/1/2/ rate.py; touch test.py"
    reason = attempt(maker, "ls test.py", files={"rate.py": '""">>> 0\n\n>>> 1\n1\n"""\n'})[
        "reason"
    ]
    assert "it changed the tests inside rate.py and added test.py, which the gate counts" in reason


def test_allowing_tests_flags_no_test_that_is_only_added(attempt):
    maker = f"{FIX_CALC}; printf '\\ndef test_new(): pass\\n' >> {T}"
    assert attempt(maker, ONCE, "proposed", allow={"gate_edits": "tests"})["flags"] == []


def test_allowing_tests_does_not_let_a_test_fail(attempt):
    files = {"calc.py": CALC.replace("a - b", "a + b")}
    attempt("sed -i 's/a + b/0/' calc.py", ONCE, files=files, allow={"gate_edits": True})


def test_an_old_test_that_hangs_on_the_new_source_is_stopped_and_needs_tests(attempt, monkeypatch):
    monkeypatch.setattr("loopeng.gate.old_tests.time_limits", lambda _: {"tests": 0.2})
    files = {"step": "1", "tests/wait.txt": "1"}
    check = "cmp step tests/wait.txt || sleep 600"
    maker = "printf 2 | tee step tests/wait.txt"
    reason = attempt(maker, check, files=files)["reason"]
    assert "`tests` timed out" in reason
    assert "gate_edits: [tests]" in reason
    [flag] = attempt(maker, check, "proposed", files, allow={"gate_edits": "tests"})["flags"]
    assert "`tests` timed out" in flag
