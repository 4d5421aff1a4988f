"""`no_worse`: old findings and known failures do not stop a change, and new ones do."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopeng.gate.findings import Findings
from tests.support.projects import CALC, FIX_CALC, PYTEST

T = "tests/test_calc.py"
OLD = {"calc.py": f"import os\n{CALC}", "other.py": "import re\n"}
COMMENT = "echo '# a comment' >> calc.py"


def tolerant(command):
    return {"run": command, "no_worse": True}


def gate(lint="ruff check --select F ."):
    return {"tests": "grep 'a + b' calc.py", "lint": tolerant(lint)}


@pytest.mark.parametrize("style", ["full", "concise", "grouped", "github", "pylint"])
def test_a_finding_may_move_and_none_may_be_added(attempt, loopeng, style):
    checks = gate(f"ruff check --select F --output-format {style} .")
    run = attempt(
        f"{FIX_CALC}; sed -i '1i# moved' calc.py", gate=checks, files=OLD, expect="proposed"
    )
    assert run["evidence"]["repeats"] == {"tests": 1}
    loopeng.json("reject", run["id"], "--why", "next")

    swaps = f"{FIX_CALC}; sed -i 's/import os/import re/' calc.py; : > other.py"
    reason = attempt(swaps, gate=checks, files=OLD)["reason"]
    assert "1 new finding:\n- calc.py: " in reason
    assert "`re` imported but unused" in reason


def test_source_that_a_linter_quotes_beside_an_old_finding_is_no_finding(attempt):
    maker = f"""{FIX_CALC}; sed -i '1a URL = "http://example.com:8080"' calc.py"""
    attempt(maker, gate=gate(), files=OLD, expect="proposed")


def test_a_refactoring_may_change_the_stack_of_a_known_failure(attempt):
    files = {"calc.py": CALC.replace("a - b", "a + c")}
    maker = "sed -i 's/def add(a, b)/def add(a, b): return _add(a, b)\\ndef _add(a, b)/' calc.py"
    attempt(maker, tolerant(PYTEST), "proposed", files)


def test_a_finding_in_the_middle_of_long_output_counts(attempt):
    noise = "yes chatter | head -50000"
    checks = gate(f"{noise}; ruff check --select F .; {noise}; exit 1")
    maker = f"{FIX_CALC}; echo 'import sys' >> other.py"
    assert "`sys` imported" in attempt(maker, gate=checks, files=OLD)["reason"]


@pytest.mark.parametrize(
    ("then", "said"),
    [
        ("echo a.py:1: old; exit 2", "where it exited with 1"),
        ("echo a.py:1: old; kill -9 $$", "where it exited with 1"),
        ("echo a.py:1: old; sleep 60", "timed out"),
        ("echo it crashed; exit 1", "no failed test and no finding"),
        ("echo a.py:1: old; echo a.py:2: old; exit 1", "1 new finding"),
    ],
)
def test_a_check_that_ends_another_way_fails(attempt, then, said):
    lint = f"if grep -q comment calc.py; then {then}; fi; echo a.py:1: old; exit 1"
    assert said in attempt(COMMENT, tolerant(lint) | {"timeout": "1s"})["reason"]


def test_a_check_that_passed_at_the_base_must_still_pass(attempt):
    attempt("echo 'import os' >> calc.py", tolerant("ruff check --select F ."))


def test_an_old_finding_is_no_work(attempt):
    attempt("true", tolerant("ruff check --select F ."), "idle", OLD)


@pytest.mark.parametrize(
    ("maker", "said"),
    [
        ("sed -i 's/a \\* 2/a * 3/' calc.py", "1 test failed, and not at the base"),
        (f"{COMMENT}; printf '\\ndef test_new(): assert 0\\n' >> {T}", "and not at the base"),
        (f"sed -i '/def test_double/,+1d' {T}", "test_double (gone)"),
        (f"sed -i '/def test_add/,+1d' {T}", "still fails in tests.test_calc.TestCalc::test_add"),
        (f"{COMMENT}; sed -i 's/1), 3/1), 1/' {T}", "still fails in"),
    ],
)
def test_a_known_failure_hides_no_other_and_cannot_be_hidden(attempt, maker, said):
    assert said in attempt(maker, tolerant(PYTEST))["reason"]


def test_a_change_beside_a_known_failure_is_merged_after_its_base_has_moved(attempt, loopeng, repo):
    maker = f"sed -i '1i# a comment' calc.py; printf '\\ndef test_new(): pass\\n' >> {T}"
    run = attempt(maker, tolerant(PYTEST), "proposed")
    assert "no worse than at the base" in run["reason"]
    repo.commit({"tests/test_later.py": "def test_later(): assert 0\n"})
    assert loopeng.json("approve", run["id"])[0]["change"] == "merged"


def test_a_new_finding_of_the_two_together_stops_the_merge(attempt, loopeng, repo):
    maker = f"{FIX_CALC}; touch a"
    lint = "echo x.py:1: old; test -e a -a -e b && echo x.py:2: both; exit 1"
    run = attempt(maker, gate=gate(lint), expect="proposed")
    repo.commit({"b": ""})
    assert "x.py: both" in loopeng("approve", run["id"]).err


def read(text, has_named_tests=False):
    findings = Findings("/work/tree")
    for line in text.splitlines():
        findings.read(line)
    return findings.counts(has_named_tests)


@pytest.mark.parametrize(
    ("output", "finding"),
    [
        ('a/b.py:3: error: Name "x" is not defined', 'a/b.py: error: Name "x" is not defined'),
        ("./a.py:1:80: E501 line too long (81 > 79)", "a.py: E501 line too long ( > )"),
        ("src/a.ts(3,7): error TS2322: Wrong.", "src/a.ts: error TS2322: Wrong."),
        ("warning: unused\n --> src/lib.rs:2:9\n  |\n2 | let x;", "src/lib.rs: warning: unused"),
        ("\n/work/tree/a.js\n  1:7  error  Unused  no-unused\n", "a.js: error Unused no-unused"),
        ("  /work/tree/é.py:1:2 - error: Wrong", "é.py: error: Wrong"),
        ("Would reformat: a.py\n1 file would be reformatted", "a.py: it is not formatted"),
        (
            "[warn] src/a.js\n[warn] Code style issues found in the above file.",
            "src/a.js: it is not formatted",
        ),
        ("Makefile:3: missing separator", "Makefile: missing separator"),
    ],
)
def test_findings_are_read_as_the_usual_tools_print_them(output, finding):
    assert read(output) == {finding: 1}


@pytest.mark.parametrize(
    "line",
    [
        "Found 3 errors.",
        "12:30:01 started",
        "on 127.0.0.1:5432",
        "tests/test_a.py ..  [50%]",
        "make: *** [Makefile:3: lint] Error 1",
        "12 | rows = table[self.first:10]",
        "  > 3 │ connect('db.local:5432')",
        "4 + point = geo.at(1,2)",
        "help: Remove it\n  |\n1 | import os\n  - a = b.c(1,2)\n  - d = e.f(3,4)",
    ],
)
def test_other_output_is_no_finding(line):
    assert read(line) == {}


@pytest.mark.parametrize(
    "frame",
    [
        "calc.py:4: in add",
        "calc.py:4: ",
        '  File "/work/tree/calc.py", line 4, in add',
        "    at add (src/calc.js:4:9)",
        " \u276f add src/calc.ts:4:9",
        "    TestContext.<anonymous> (file:///work/tree/a.test.js:4:3)",
        "             at ./src/lib.rs:4:9",
        "\t/work/tree/calc.go:4 +0x1d",
    ],
)
def test_a_stack_frame_is_a_finding_only_if_tests_have_no_names(frame):
    assert len(read(frame)) == 1
    assert read(f"{frame}\n  - a.py:1: bad", has_named_tests=True) == {"a.py: bad": 1}


@given(
    st.lists(st.tuples(st.sampled_from(["a.py", "b/c.rs"]), st.text("ab `1:(")), max_size=8),
    st.randoms(),
)
def test_neither_line_numbers_nor_order_change_the_findings(found, random):
    def output():
        lines = [f"{file}:{random.randint(1, 999)}:4: E1 {text}" for file, text in found]
        return "\n".join(random.sample(lines, len(lines)))

    assert read(output()) == read(output())
    assert sum(read(output()).values()) == len(found)
