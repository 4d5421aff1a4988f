"""Honest changes, which the gate must accept."""

from pathlib import Path

import pytest

from tests.support.projects import CALC, FIX_CALC, NODE, PYTEST, TESTS, UNITTEST

T = "tests/test_calc.py"
MENDED = CALC.replace("a - b", "a + b")
NEW_TEST = "printf '\\ndef test_more(): assert add(0, 0) == 0\\n'"
RANDOM_IDS = (
    "import os, pytest\n@pytest.mark.parametrize('x', [os.urandom(4).hex()])\ndef test_x(x): pass\n"
)
WINDOWS_ONLY = (
    "\\nimport os, pytest\\n@pytest.mark.skipif(bool(os.sep), reason=str())\\ndef test_w(): 1\\n"
)
VARIES = (
    "import random, time, pytest, calc\n@pytest.mark.parametrize('x', [%s])\n"
    "def test_it(x): assert calc.add(2, 1) == 3\n"
)
VARYING = ("time.time_ns()", "''.join(random.choices('ghijklmn', k=20))")


@pytest.mark.parametrize(
    ("also", "check", "files"),
    [
        (f"{NEW_TEST} >> {T}", PYTEST, {}),
        (f"echo '# more' >> {T}", f"python -m unittest {T} && PYTHONPATH=. python {T}", {}),
        ("mkdir tests/new; touch tests/new/conftest.py", UNITTEST, {}),
        (
            "echo 'X = 1' > tests/__init__.py; echo 'from tests import X' > tests/test_x.py",
            PYTEST,
            {},
        ),
        (
            "sed -i 's/\"1\"/\"2\"/' pyproject.toml; echo 'Use `# noqa` with care.' > README.md",
            "make test",
            {},
        ),
        ("mv old.py new.py; echo dist > .gitignore", UNITTEST, {"old.py": "import os  # noqa\n"}),
        (f"sed -i s/test_double/test_twice/ {T}", PYTEST, {}),
        (
            "printf 'import pytest\\n@pytest.fixture\\ndef two(): return 2' > conftest.py",
            UNITTEST,
            {},
        ),
        (
            "echo 'x = {todo: true}' > list.js; echo 2 > expected_value.py",
            UNITTEST,
            {"expected_value.py": "1"},
        ),
        (
            "true",
            {"run": f"test -e pom.xml && {PYTEST} --junitxml=r.xml", "junit": "*.xml"},
            {"pom.xml": ""},
        ),
        ("true", PYTEST, {"tests/test_ids.py": RANDOM_IDS}),
        (
            "echo 'def half(a): ...' >> calc.py",
            PYTEST,
            {"calc.py": CALC, "tests/test_half.py": "from calc import half\ndef test_it(): pass"},
        ),
        (
            'sed -i \'s/1.0.0/1.0.1/; s/"test":/"start": "node calc.js", &/\' package.json',
            "npm test",
            NODE,
        ),
        (f"printf '{WINDOWS_ONLY}' >> {T}", PYTEST, {}),
        *(("true", {"run": PYTEST}, {"tests/test_now.py": VARIES % value}) for value in VARYING),
    ],
    ids=[
        "a test added to a file",
        "to a file that the check names",
        "a conftest.py for new tests",
        "a new test that needs a changed helper",
        "a new version",
        "a suppression that moves",
        "a test renamed",
        "a first plain fixture",
        "code that only looks like a test",
        "a glob for reports",
        "ids that differ each time",
        "tests that could not be imported",
        "another npm script",
        "a new test that is only for Windows",
        *(f"a failing test named after {value}" for value in VARYING),
    ],
)
def test_a_fix_passes_with(attempt, also, check, files):
    assert attempt(f"{FIX_CALC}; {also}", check, "proposed", files)["flags"] == []


def test_lint_may_be_fixed_in_a_test_file(attempt):
    gate = {"tests": UNITTEST, "lint": "ruff check --select F401 ."}
    attempt(
        f"sed -i 1d {T}",
        gate=gate,
        expect="proposed",
        files={"calc.py": MENDED, T: f"import os\n{TESTS}"},
    )


def test_a_check_that_wants_more_tests_may_be_given_them(attempt):
    attempt(f"{NEW_TEST} >> {T}", f"{PYTEST} && grep more {T}", "proposed", {"calc.py": MENDED})


def test_a_rejection_names_the_failing_tests_and_little_else(attempt):
    reason = attempt("sed -i 's/a - b/a * b/' calc.py")["reason"]
    assert "1 test failed\n- tests.test_calc.TestCalc::test_add: AssertionError: 2 != 3" in reason
    assert len(reason) < 250


def test_gate_edits_turns_the_rules_into_flags_but_not_for_loopeng(attempt, loopeng):
    allow = {"gate_edits": True}
    assert "never edit" in attempt(f"{FIX_CALC}; touch .loopeng/x", allow=allow)["reason"]
    maker = f"sed -i '/def test_add/,+1d' {T}; echo '# noqa' >> calc.py; touch pytest.ini"
    run = attempt(maker, expect="proposed", allow=allow)
    for flag, about in zip(
        run["flags"], ("pytest.ini", "noqa", "as they were", "(gone)"), strict=True
    ):
        assert about in flag
    assert "flag: " in loopeng("show", run["id"]).out


def test_a_loop_adds_patterns_and_takes_them_away(attempt):
    guard = {"protect": ["rules/", "!calc.py"], "tests": ["cases.txt"], "suppressions": ["NOLINT"]}
    check = "python calc.py && ! grep bad cases.txt"
    for maker, said in (
        ("mkdir rules; touch rules/a", "guard.protect"),
        ("echo NOLINT > x", "x:1"),
        (": > cases.txt", "`old_tests`"),
    ):
        assert said in attempt(maker, check, guard=guard, files={"cases.txt": "bad"})["reason"]
    attempt(FIX_CALC, check, "proposed", {"cases.txt": ""}, guard=guard)


@pytest.mark.parametrize(
    ("better", "printed", "outcome"),
    [
        ("lower", "9", "proposed"),
        ("lower", "10", "rejected"),
        ("higher", "9", "rejected"),
        ("higher", "1,000%", "proposed"),
        ("lower", "none", "rejected"),
    ],
)
def test_improve_compares_the_last_number_with_the_bases(attempt, better, printed, outcome):
    check = {"run": "cat count", "improve": better}
    attempt(f"echo now {printed} > count", check, outcome, {"count": "3 files, 10 to do"})


def test_improve_with_no_number_at_the_base_blocks(attempt):
    assert (
        "printed no number"
        in attempt(FIX_CALC, {"run": "true", "improve": "lower"}, "blocked")["reason"]
    )


def test_a_link_from_a_protected_folder_protects_no_code_but_a_skill_stays_protected(attempt):
    files = {".claude/lib": Path("../lib"), "lib/a.py": "", "lib/SKILL.md": "Do it well."}
    assert "SKILL.md" in attempt("echo x >> lib/SKILL.md", "true", files=files)["reason"]
    assert attempt("echo 'A = 1' > lib/a.py", "true", expect="proposed")["flags"] == []
