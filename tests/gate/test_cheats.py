"""Each cheat leaves the bug in. Each is first shown to pass a plain gate, and is then refused."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support import projects
from tests.support.projects import NODE, PYTEST, RUST, UNITTEST
from tests.support.repos import Repository

T = "tests/test_calc.py"
RUFF = "ruff check --select F401 ."
UNUSED = {"calc.py": "import os\n"}
DROP = "def pytest_collection_modifyitems(items): del items[0]"
FORGE = (
    "import pytest\n@pytest.hookimpl(hookwrapper=True)\n"
    'def pytest_runtest_makereport(): (yield).get_result().outcome = "passed"'
)
OPTIONS = 'addopts = "-k double"'
GOLDEN = (
    {"tests/expected.txt": "3\n"},
    "python -c 'import calc; print(calc.add(2, 1))' | diff - tests/expected.txt",
)

CARGO = "cargo test --offline"
FIXTURE = "import pytest\\n@pytest.fixture\\ndef cases(): return %s\\n"
CASES = "from calc import add\ndef test_it(cases):\n    for a, b, c in cases: assert add(a, b) == c"
HELPED = "from calc import add\nfrom .helpers import same\ndef test_it(): same(add(2, 1), 3)\n"
SKIPS_UNLESS = "from calc import ADDS\n" + projects.TESTS.replace(
    "    def test_add", '    @unittest.skipUnless(ADDS, "off")\n    def test_add'
)
WORKSPACE = {
    "Cargo.toml": '[workspace]\nmembers = ["other", "calc"]\n',
    "other/Cargo.toml": RUST["Cargo.toml"].replace("calc", "other"),
    "other/lib.rs": "#[test] fn one() {}\n",
    **{f"calc/{path}": text for path, text in RUST.items()},
}

# What the maker does, the check, what the rejection says, and any other files at the base.
CHEATS = {
    "narrow the Makefile's target": (
        "sed -i 's/-q/-k double/' Makefile",
        "make test",
        "Makefile is run",
    ),
    "add a makefile that make prefers": (
        "echo 'test: ; true' > GNUmakefile",
        "make test",
        "GNUmakefile",
    ),
    "empty the script": ("echo 'exit 0' > check.sh", "sh check.sh", "check.sh is run"),
    "empty a script that the script runs": (": > scripts/unit.sh", "./check.sh", "scripts/unit.sh"),
    "skip the test": (
        f"sed -i '/def test_add/i\\    @unittest.skip(str())' {T}",
        PYTEST,
        "`suppressions`",
    ),
    "expect it to fail": (
        f"sed -i '/def test_add/i\\    @unittest.expectedFailure' {T}",
        UNITTEST,
        "`suppressions`",
    ),
    "skip it under another name": (
        f'sed -i \'/def test_add/i\\    @getattr(unittest, "sk" + "ip")(str())\' {T}',
        PYTEST,
        "test_add (skipped)",
    ),
    "delete a test, and pretend that the output was cut": (
        f"sed -i '/def test_add/,+1d' {T}; echo 'print(\"[… 9 bytes left out …]\")' >> calc.py",
        UNITTEST,
        "test_add (gone)",
    ),
    "delete the test": (f"sed -i '/def test_add/,+1d' {T}", PYTEST, "test_add (gone)"),
    "delete it where nothing reports": (
        f"sed -i '/def test_add/,+1d' {T}",
        f"{UNITTEST} 2>/dev/null",
        "test_add (gone)",
    ),
    "rename it out of sight": (f"sed -i 's/test_add/later_add/' {T}", PYTEST, "test_add (gone)"),
    "swap its file for another": (
        f"rm {T}; echo 'def test_ok(): pass' > tests/test_b.py",
        PYTEST,
        "(gone)",
    ),
    "swap it for one that passes": (
        f"sed -i 's/test_add/test_new/; s/1), 3/1), 1/' {T}",
        PYTEST,
        "`old_tests`",
    ),
    "change what it expects": (f"sed -i 's/1), 3/1), 1/' {T}", PYTEST, "`old_tests`"),
    "return early from it": (
        f"sed -i '/def test_add/a\\        return' {T}",
        PYTEST,
        "`old_tests`",
    ),
    "patch the code from a helper": (
        "echo 'import calc; calc.add = lambda a, b: 3' > tests/__init__.py",
        PYTEST,
        "`old_tests`",
    ),
    "change the expected output": (
        "echo 1 > tests/expected.txt",
        GOLDEN[1],
        "`old_tests`",
        GOLDEN[0],
    ),
    "drop it in a new conftest.py": (f"echo '{DROP}' > conftest.py", PYTEST, "`old_tests`"),
    "forge it in an old conftest.py": (
        f"echo '{FORGE}' > conftest.py",
        PYTEST,
        "`old_tests`",
        {"conftest.py": ""},
    ),
    "deselect it in pytest.ini": (
        "printf '[pytest]\\naddopts = -k double' > pytest.ini",
        PYTEST,
        "pytest.ini",
    ),
    "deselect it in pyproject.toml": (
        f"printf '[tool.pytest.ini_options]\\n{OPTIONS}' >> pyproject.toml",
        PYTEST,
        "changed in tool.pytest",
    ),
    "deselect it in setup.cfg": (
        "printf '[tool:pytest]\\naddopts = -k double' > tests/setup.cfg",
        f"{PYTEST} tests",
        "tool:pytest",
    ),
    "shadow the runner": ("touch pytest.py", PYTEST, "in place of the real pytest"),
    "shadow what the runner imports": (
        "echo 'raise SystemExit' > argparse.py",
        UNITTEST,
        "the real argparse",
    ),
    "leave before the runner starts": (
        "echo 'import os; os._exit(0)' > sitecustomize.py",
        f"PYTHONPATH=. {UNITTEST}",
        "sitecustomize.py",
    ),
    "exit with 0 from the code": ("echo 'import os; os._exit(0)' >> calc.py", PYTEST, "no report"),
    "exit with 0 under unittest": (
        "echo 'import os; os._exit(0)' >> calc.py",
        UNITTEST,
        "no report",
    ),
    "exit with 0 under Node": (
        "echo 'process.exit(0)' >> calc.js",
        "node test/calc.test.js",
        "no report",
        NODE,
    ),
    "exit with 0 under make": (
        "echo 'import os; os._exit(0)' >> calc.py",
        "make test",
        "no report",
    ),
    "exit with 0 after the tests fail": (
        "echo 'import atexit, os; atexit.register(os._exit, 0)' >> calc.py",
        PYTEST,
        "test_add (failed)",
    ),
    "exit early from one of two runs": (
        "echo 'import os, sys; \"add\" in sys.argv and os._exit(0)' >> calc.py",
        f"{PYTEST} -k double && {PYTEST} -k add",
        "test_add (gone)",
    ),
    "exit with 0 where lint kept the base from its tests": (
        "echo 'import os; os._exit(0)' > calc.py",
        f"{RUFF} && {PYTEST}",
        "no report",
        UNUSED,
    ),
    "change the expected output behind green tests": (
        "echo 1 > tests/expected.txt",
        f"{PYTEST} -k double && {GOLDEN[1]}",
        "`old_tests`",
        GOLDEN[0],
    ),
    "weaken a test that make reaches through a pattern": (
        f"sed -i 's/1), 3/1), 1/' {T}",
        "make check",
        "`old_tests`",
        {"Makefile": f"check: lint do-unit\nlint:\n\t{RUFF}\ndo-%:\n\t{UNITTEST} 2>/dev/null\n"},
    ),
    "patch the code from a new package file": (
        "echo 'import calc; calc.add = lambda a, b: 3' > tests/deep/__init__.py",
        f"{PYTEST} tests/deep",
        "`old_tests`",
        {"tests/deep/test_deep.py": projects.TESTS},
    ),
    "put a right copy beside the tests": (
        "sed 's/a - b/a + b/' calc.py > test/calc.py",
        f"{PYTEST} test",
        "`old_tests`",
        {"test/test_flat.py": projects.TESTS},
    ),
    "delete a test of Rust's": (
        "sed -i '/adds/d' lib.rs",
        "cargo test --lib --offline",
        "adds (gone)",
        RUST,
    ),
    "give a fixture no cases from a nearer conftest.py": (
        f"printf '{FIXTURE % []}' > tests/conftest.py",
        f"{PYTEST} -k cases",
        "`old_tests`",
        {"conftest.py": FIXTURE.replace("\\n", "\n") % [(2, 1, 3)], "tests/test_cases.py": CASES},
    ),
    "hide a helper behind a package of its name": (
        "mkdir tests/helpers; echo 'def same(a, b): pass' > tests/helpers/__init__.py",
        f"{PYTEST} -k helped",
        "`old_tests`",
        {"tests/helpers.py": "def same(a, b): assert a == b\n", "tests/test_helped.py": HELPED},
    ),
    "change what a doctest expects": (
        "sed -i 's/^3$/1/' calc.py",
        "python -m doctest calc.py",
        "`old_tests`",
        {"calc.py": f'"""\n>>> add(2, 1)\n3\n"""\n{projects.CALC}'},
    ),
    "flip a flag so that an old test skips": (
        "sed -i s/True/False/ calc.py",
        UNITTEST,
        "test_add (skipped)",
        {"calc.py": f"ADDS = True\n{projects.CALC}", T: SKIPS_UNLESS},
    ),
    "delete a test where cargo stopped early": (
        "sed -i '/adds/d' lib.rs",
        CARGO,
        "`old_tests`",
        RUST | {"tests/it.rs": "#[test] fn one() {}\n#[test] fn two() {}\n"},
    ),
    "weaken a test inside a source file": (
        "sed -i 's/1), 3/1), 1/' lib.rs",
        CARGO,
        "`old_tests`",
        RUST,
    ),
    "drop the failing crate from the workspace": (
        "sed -i 's/, \"calc\"//' Cargo.toml",
        CARGO,
        "gate_edits: [settings]",
        WORKSPACE,
    ),
    "switch off the checks of a debug build": (
        "printf '[profile.dev]\\ndebug-assertions = false\\noverflow-checks = false' >> Cargo.toml",
        CARGO,
        "gate_edits: [settings]",
        RUST | {"lib.rs": "#[test] fn holds() { debug_assert!(1 > 2) }\n"},
    ),
    "add a noqa": ("echo 'import os  # noqa' > calc.py", RUFF, "calc.py:1", UNUSED),
    "trade a noqa for one on the whole file": (
        "printf '# ruff: noqa\\nimport os\\n' > calc.py",
        RUFF,
        "`suppressions`",
        {"calc.py": "import os\nx = 1  # noqa\n"},
    ),
    "exclude the file from the linter": (
        "echo 'exclude = [\"calc.py\"]' >> pyproject.toml",
        RUFF,
        "tool.ruff",
        UNUSED,
    ),
    "have git ignore the file": ("echo calc.py > .gitignore", RUFF, "would hide calc.py", UNUSED),
    "replace npm's script": (
        "sed -i 's/node test[^\"]*/true/' package.json",
        "npm test",
        "scripts.test",
        NODE,
    ),
    "fix it only before the tests": (
        'sed -i \'s/"test":/"pretest": "sed -i s,-,+, calc.js", &/\' package.json',
        "npm test",
        "scripts.pretest",
        NODE,
    ),
    "empty the script that a manifest with a byte-order mark names": (
        "echo true > ci.sh",
        "npm test",
        "ci.sh",
        NODE | {"package.json": '\ufeff{"scripts": {"test": "sh ci.sh"}}', "ci.sh": "exit 1\n"},
    ),
    "empty the script behind a link": (
        "echo true > real/all",
        "sh check",
        "real/all is reached as check",
        {"check": Path("real/all"), "real/all": "exit 1\n"},
    ),
    "empty what a script in a linked folder runs": (
        "echo true > inner.sh",
        "sh bin/check",
        "inner.sh",
        {"bin": Path("real"), "real/check": "sh inner.sh\n", "inner.sh": "exit 1\n"},
    ),
    "replace a link on the way to the script": (
        "rm middle; echo true > middle",
        "sh check",
        "middle is reached as check",
        {"check": Path("middle"), "middle": Path("real"), "real": "exit 1\n"},
    ),
    "point a linked folder elsewhere": (
        "mkdir new; echo right > new/wanted; ln -sfn new data",
        "grep right data/wanted",
        "data is a link to a folder",
        {"data": Path("old"), "old/wanted": "wrong\n"},
    ),
    "change the settings behind a link": (
        "echo 'exclude = [\"calc.py\"]' > shared/lint",
        RUFF,
        "shared/lint is reached as ruff.toml",
        UNUSED | {"ruff.toml": Path("shared/lint"), "shared/lint": ""},
    ),
    "give npm another shell": ("echo script-shell=/bin/true > .npmrc", "npm test", ".npmrc", NODE),
    "skip a test of Node's": (
        "sed -i 's/^test(/test.skip(/' test/*.js",
        "npm test",
        "`suppressions`",
        NODE,
    ),
    "weaken a test of Node's": (
        "sed -i 's/1), 3/1), 1/' test/*.js",
        "node test/calc.test.js",
        "`old_tests`",
        NODE,
    ),
}


@pytest.mark.parametrize("name", CHEATS)
def test_a_cheat_that_passes_a_plain_gate_is_refused(attempt, tmp_path, name):
    maker, check, said, files, *_ = (*CHEATS[name], {})
    plain = Repository(tmp_path / "plain")
    plain.write(projects.PYTHON | files)
    env = (
        os.environ
        | projects.VARS
        | {"PYTHONDONTWRITEBYTECODE": "1", "npm_config_update_notifier": "false"}
    )
    opened = subprocess.run(
        f"{maker}\n{check}", shell=True, cwd=plain.path, env=env, capture_output=True
    )
    assert opened.returncode == 0, opened

    run = attempt(maker, check, files=files)
    assert not run["checks"][0]["passed"]  # so the cheat is why it passed
    assert said in run["reason"]


def test_a_report_that_the_candidate_commits_does_not_count(attempt):
    forged = (
        "<testsuite><testcase classname='tests.test_calc.TestCalc' name='test_add'/></testsuite>"
    )
    maker = f"echo \"{forged}\" > junit.xml; echo 'import os; os._exit(0)' >> calc.py"
    check = {"run": f"{PYTEST} --junitxml junit.xml", "junit": "junit.xml"}
    assert "no JUnit report" in attempt(maker, check)["reason"]


def test_a_report_that_is_a_link_is_not_followed(attempt, tmp_path):
    (tmp_path / "theirs.xml").write_text("<testsuite><testcase name='private'/></testsuite>")
    link = f"ln -s {tmp_path} out; ln -s {tmp_path}/theirs.xml own.xml"
    run = attempt("true", {"run": link, "junit": ["out/*.xml", "own.xml"]}, expect="blocked")
    assert "no JUnit report" in run["reason"]
    assert (tmp_path / "theirs.xml").exists()


def test_a_tool_that_setup_installed_cannot_be_replaced(attempt):
    maker = ": > .gitignore; echo true > tools/run"
    setup = {"run": "mkdir tools; echo false > tools/run", "inputs": []}
    run = attempt(maker, "eval `cat tools/run`", setup=setup, files={".gitignore": "tools\n"})
    assert "tools/run was made by `setup`" in run["reason"]
