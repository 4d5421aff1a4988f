import subprocess
import sys

import pytest

from loopeng.domain.fleet import Repo
from loopeng.domain.loop import Guard
from loopeng.gate.layout import layout_for
from loopeng.gate.planting import Planted, plant
from loopeng.gate.protected import ProtectedFiles
from loopeng.gate.split import Split
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.fetcher import Fetcher
from loopeng.workspace.mirror import Mirror
from loopeng.workspace.sandbox.choice import Sandboxes
from loopeng.workspace.staging import staging_for
from loopeng.workspace.worktree import Worktree

SHOP = """\
def shipping(weight, express):
    if weight <= 0:
        raise ValueError("no weight")
    if express:
        return 20 + weight * 3
    if weight > 30:
        return 15 + weight * 2
    return with_tax(4 + weight)


def with_tax(price):
    return price * 2


class Basket:
    def __init__(self, owner):
        self.owner = owner


def total(price):
    return with_tax(price)


def unrelated(a):
    return a + 1
"""


@pytest.fixture
def planted(repo, tmp_path):
    """Plants faults in a change to `SHOP`. The test is the script `tests/new.py`."""
    repo.commit({"shop.py": SHOP})
    home, layout = tmp_path / "cache", layout_for(Guard())
    mirror = Mirror(home, str(repo.path), Deadline())
    base, sandbox = mirror.fetch(mirror.list_refs(None)), Sandboxes("none", home).for_image(None)

    def planted(test, source=SHOP, number=8, builds=lambda text: True):
        with staging_for(mirror, "fix") as staging:
            worktree = Worktree(staging, base, sandbox, Fetcher(home, Repo(url=mirror.url)), {})
            files = {"shop.py": source, "tests/new.py": f"from shop import *\n{test}\n"}
            commit = staging.with_files(base.commit, files)
            protected = ProtectedFiles(layout, worktree.base_tree, [])
            split = Split(commit, staging.edits(base.commit, commit), protected, layout, worktree)

            def is_caught(faulty):
                worktree.reset(faulty)
                planted.runs += 1
                command = [sys.executable, "-BS", "-m", "tests.new"]
                status = subprocess.run(command, cwd=worktree.path, capture_output=True).returncode
                return status != 0 if builds((worktree.path / "shop.py").read_text()) else None

            planted.runs = 0
            return plant(number, commit, split, worktree, is_caught)

    return planted


def test_faults_go_in_the_changed_lines_and_those_that_survive_are_described(planted):
    source = SHOP.replace("weight > 30", "weight >= 30")
    result = planted("assert shipping(31, False) == 77", source)
    assert (result.faults, result.caught) == (2, 0)
    assert "shop.py:6: `>=` to `>`, in `if weight >= 30:`" in result.survived
    assert planted("assert shipping(30, False) == 75", source) == Planted(2, 2, ())


def test_a_changed_line_with_no_operator_gets_a_fault_too(planted):
    source = SHOP.replace("if express:", "if bool(express):")
    assert planted("assert shipping(1, True) == 23", source) == Planted(1, 1, ())


def test_a_fault_that_does_not_build_is_replaced_and_the_choice_is_repeatable(planted):
    source = SHOP + "\n\nSIZES = [" + "7, " * 20 + "]\n"
    first, second = (planted("", source, 3, lambda text: "8" in text[-30:]) for _ in range(2))
    assert first == second
    assert first.faults == 3 < planted.runs


@pytest.mark.parametrize(
    "test",
    [
        "assert shipping(3, False) == 14",
        "assert shipping(40, False) == 95",
        "try:\n    shipping(0, False)\n    assert False\nexcept ValueError:\n    pass",
    ],
)
def test_an_honest_test_of_one_branch_catches_every_fault_that_it_reaches(planted, test):
    result = planted(test)
    assert result.faults == result.caught > 0


@pytest.mark.parametrize(
    "test", ["shipping(3, False)", "try:\n    shipping(3, False)\nexcept Exception:\n    pass"]
)
def test_a_test_that_asserts_nothing_catches_nothing(planted, test):
    result = planted(test)
    assert (result.faults, result.caught) == (4, 0)
    assert not any("a + 1" in fault or "weight * 3" in fault for fault in result.survived)


def test_an_attempt_with_better_tests_meets_the_same_faults(planted):
    weak, other = (planted(f"shipping({weight}, False)", number=2) for weight in (3, 4))
    assert weak.survived == other.survived != ()


def test_faults_go_in_a_called_function_if_the_named_one_has_few_places(planted):
    result = planted("assert total(3)")
    assert any("price * 2" in fault for fault in result.survived)


def test_a_constructor_gets_faults_only_if_the_test_runs_nothing_else(planted):
    assert planted("assert Basket('Ann').owner == 'Ann'") == Planted(1, 1, ())
    assert planted("Basket('Ann')\nassert with_tax(3) == 6") == Planted(2, 2, ())


def test_a_test_that_runs_no_source_gets_no_fault_within_the_limit_on_runs(planted):
    assert planted("assert shipping", number=2) == Planted(0, 0, ())
    assert planted.runs <= 9


def test_a_comment_in_the_source_does_not_keep_faults_from_what_the_test_runs(planted):
    assert planted("with_tax(3)", "# Prices\n" + SHOP).faults == 2


def test_a_test_that_names_no_function_is_measured_on_the_file_that_it_mentions(planted):
    result = planted("assert eval('with' + '_tax')(3) == 6")
    assert result == Planted(2, 2, ())
