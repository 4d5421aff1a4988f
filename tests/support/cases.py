"""Cases for `loopeng eval`: problems in HumanEval's format, and a change in a repository's past."""

import json
import shlex
import sys

from tests.support import projects


def problem(name, docstring, body, *checks):
    asserts = "".join(f"    assert candidate{check}\n" for check in checks)
    return {
        "task_id": name,
        "prompt": f'def {name}(n):\n    """{docstring}\n    """\n',
        "entry_point": name,
        "canonical_solution": f"    {body}\n",
        "test": f"def check(candidate):\n{asserts}",
    }


DOUBLE = problem(
    "double", "Twice n.\n    >>> double(2)\n    4", "return n * 2", "(2) == 4", "(-7) == -14"
)
SQUARE = problem(
    "square", "The square of n.\n    square(3) => 9", "return n * n", "(3) == 9", "(5) == 25"
)
NEGATE = problem("negate", "The number n with the other sign.", "return -n", "(3) == -3")
PROBLEMS = [DOUBLE, SQUARE, NEGATE]


def write(path, entries):
    path.write_text("".join(f"{json.dumps(entry)}\n" for entry in entries))
    return path


def completing(**bodies):
    """A maker that ends each function so named with that line, and leaves any other alone."""
    return "; ".join(
        f"grep -q 'def {name}' solution.py && echo {shlex.quote(f'    {body}')} >> solution.py"
        for name, body in bodies.items()
    )


def reply(name, body):
    return {"content": f"```python\ndef {name}(n):\n    {body}\n```"}


def shares(figures, *names):
    return [(figures[name]["count"], figures[name]["of"]) for name in names]


def evaluate(loopeng, *args, status=0):
    result = loopeng("eval", *args, "--json")
    assert result.status == status, result
    [report] = result.objects
    return report


def put_python_first(monkeypatch):
    """A version manager's shim would take longer to start than the tests to run."""
    monkeypatch.setenv("PATH", f"{sys.prefix}/bin", prepend=":")


# `add` is wrong, and only the commit that fixes it adds a test that shows this.
BEFORE = {
    "calc.py": projects.CALC,
    "tests/__init__.py": "",
    "tests/test_calc.py": projects.TESTS.replace("add(2, 1), 3", "add(2, 0), 2"),
}
AFTER = {
    "calc.py": projects.CALC.replace("a - b", "sum([a, b], start=0)"),
    "tests/test_sums.py": (
        "import unittest\n\nfrom calc import add\n\n\nclass TestSums(unittest.TestCase):\n"
        "    def test_hidden(self):\n        self.assertEqual(add(31000, 337), 31337)\n"
    ),
}
