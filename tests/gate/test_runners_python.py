import pytest

from loopeng.gate.reports import outer_names
from tests.support import projects

EVERY_KIND = '''\
import doctest, subprocess, sys, unittest

def double(a):
    """
    >>> double(2)
    4
    """
    return a * 2

class Kinds(unittest.TestCase):
    def test_passes(self):
        print("test_invented (tests.Other) ... ok")
    def test_fails(self):
        self.assertEqual(1, 2)
    @unittest.skipUnless(False, "a flag")
    def test_skips(self): pass
    @unittest.expectedFailure
    def test_is_expected_to_fail(self):
        self.fail()
    def test_subtests(self):
        for n in (0, 1, 0):
            with self.subTest(n=n):
                self.assertFalse(n)
    def test_starts_runners(self):
        for runner in ("unittest", "pytest"):
            subprocess.run([sys.executable, "-m", runner, "sample.py"], capture_output=True)

class Broken(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        raise OSError("no database")
    def test_never_runs(self): pass

def load_tests(loader, tests, pattern):
    tests.addTests(doctest.DocTestSuite())
    return tests
'''
KINDS = {
    "test_kinds.py": EVERY_KIND,
    "test_unloadable.py": "import missing\n",
    "sample.py": "import unittest\nclass S(unittest.TestCase):\n    def test_s(self): self.fail()",
}
CALC = {
    "tests.test_calc.TestCalc::test_add": "failed",
    "tests.test_calc.TestCalc::test_double": "passed",
}


def test_unittest_reports_each_kind_of_test_and_prints_the_same(checking, each_sandbox):
    result = checking.run_and_compare("python -m unittest", KINDS)
    assert result.tests == {
        "test_kinds::double": "passed",
        "test_kinds.Broken": "uncollected",
        "test_kinds.Kinds::test_passes": "passed",
        "test_kinds.Kinds::test_fails": "failed",
        "test_kinds.Kinds::test_skips": "skipped",
        "test_kinds.Kinds::test_is_expected_to_fail": "skipped",
        "test_kinds.Kinds::test_subtests": "failed",
        "test_kinds.Kinds::test_starts_runners": "passed",
        "test_unloadable": "uncollected",
    }
    assert "1 != 2" in result.finding
    assert "No module named 'missing'" in result.finding


def test_runners_that_a_pytest_test_starts_are_left_out(checking):
    result = checking.run("pytest -k starts_runners test_kinds.py", KINDS)
    assert result.tests == {"test_kinds.Kinds::test_starts_runners": "passed"}


@pytest.mark.parametrize(
    "command",
    [
        "python -m unittest > /dev/null 2>&1",
        "PYTHONPATH=. python -m unittest",
        "PYTHONPATH=. python tests/test_calc.py",
        "python -m unittest || python -m unittest",
    ],
)
def test_unittest_gives_the_same_names_however_it_is_started(checking, command):
    script = {"tests/test_calc.py": f"{projects.TESTS}if __name__ == '__main__': unittest.main()"}
    assert checking.run(command, projects.PYTHON | script).tests == CALC


@pytest.mark.parametrize("text", ["import missing", "def ("])
def test_a_module_that_is_named_and_cannot_be_imported_holds_its_tests(checking, text):
    result = checking.run("python -m unittest tests.test_calc", projects.PYTHON | {"calc.py": text})
    assert result.tests == {"tests.test_calc": "uncollected"}
    assert all("tests.test_calc" in outer_names(name) for name in CALC)


def test_the_projects_own_sitecustomize_still_runs(checking):
    files = projects.PYTHON | {"own/sitecustomize.py": "print('mine')"}
    result = checking.run("python -m unittest", files, {"PYTHONPATH": "own"})
    assert (result.tests, result.output.count("mine")) == (CALC, 1)


def test_a_makefiles_default_for_pythonpath_still_applies(checking):
    files = {
        "Makefile": "export PYTHONPATH ?= src\ntest:\n\tpython -m unittest\n",
        "src/calc.py": projects.CALC,
        "tests/__init__.py": "",
        "tests/test_calc.py": projects.TESTS,
    }
    assert checking.run("make test", files).tests == CALC


def test_a_test_that_passes_when_the_check_runs_it_again_has_passed(checking):
    once = "import os\ndef test_b(): pass\ndef test_a(): os.rmdir('b')"
    result = checking.run("pytest || { mkdir b; pytest --lf; }", {"test_it.py": once})
    assert result.tests == {"test_it::test_a": "passed", "test_it::test_b": "passed"}


def test_a_check_that_reports_without_end_fails_with_the_limit(checking):
    result = checking.run("head -c 70000000 /dev/zero > ${PYTEST_ADDOPTS#*=}", {})
    assert not result.passed
    assert "over the limit of 500,000 results and 64 MiB" in result.finding


def test_a_check_with_no_runner_has_no_report(checking):
    result = checking.run("echo '--- PASS: TestIt'; echo 'test it ... ok'; python -c pass", {})
    assert (result.passed, result.tests) == (True, None)
