import subprocess
import sys

from tests.suites.results import Result, agree

TESTS = """
import pytest
def test_one(): pass
def test_two(): pass
def test_skipped(): pytest.skip()
@pytest.fixture
def broken(): raise OSError
def test_error(broken): pass
def test_{name}(): assert False, "3 passed in 1.0s"
"""


def result_of(folder, name):
    (folder / "test_it.py").write_text(TESTS.format(name=name))
    argv = [sys.executable, "-Bm", "pytest", "-q", "--tb=short", "-rfEs"]
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return Result.read(
        subprocess.run(argv, cwd=folder, env=env, capture_output=True, text=True).stdout
    )


def test_equal_counts_do_not_agree_if_other_tests_failed(tmp_path):
    first, second = result_of(tmp_path, "three"), result_of(tmp_path, "four")
    assert str(first) == str(second) == "2 passed, 1 failed, 1 error, 1 skipped"
    assert first.failed == {"test_it.py::test_error", "test_it.py::test_three"}
    assert agree([first, first])
    assert not agree([first, second])


def test_suites_that_never_ran_do_not_agree():
    assert not agree([Result.read("sh: python: not found")] * 3)
