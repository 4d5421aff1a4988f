import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopeng.agents.tools import CommandAllowlist

ALLOWLIST = CommandAllowlist(["pytest", "git status", "cat"], ["cd web && npm test"])
PLACES = [
    *("{}", "cat a; {}", "cat a && {} | cat", "cat a\n{}", "echo $({})", 'echo "x $({})"'),
    *("( {} )", "if true; then {}; fi", "for n in 1; do {}; done", "cat <({})", "A=1 {}"),
    *("A=$({})", "{} > out 2>&1 &", "cat <<END\n$({})\nEND", "echo `{}`", "f() {{ {}; }}"),
]


@pytest.mark.parametrize(
    "line",
    [
        *(
            "pytest -q",
            ".venv/bin/pytest",
            '"pytest" -k "a; rm x"',
            "git status -s",
            "npm test -- a",
        ),
        *("cat > new <<'END'\nrm $(x)\nEND", "cd src && pytest # rm x", "echo 'rm x'", ""),
    ],
)
def test_listed_programs_are_allowed(line):
    assert ALLOWLIST.why_denied(line) is None


@pytest.mark.parametrize(
    "line",
    [
        *("git push", "npm publish", "$PROGRAM", "eval 'rm x'", "sh -c 'rm x'", "env rm x"),
        *("exec rm x", ". ./script", "pytestx", "cat 'unclosed", "command rm x"),
    ],
)
def test_other_programs_are_denied(line):
    assert ALLOWLIST.why_denied(line)


@pytest.mark.parametrize("place", PLACES)
def test_a_program_is_found_anywhere_in_the_command_line(place):
    assert ALLOWLIST.why_denied(place.format("pytest -q")) is None
    assert "`rm`" in ALLOWLIST.why_denied(place.format("rm x"))


@given(st.lists(st.sampled_from(PLACES), max_size=3), st.text())
def test_nesting_hides_no_program_and_no_text_crashes_the_parser(places, text):
    ALLOWLIST.why_denied(text)
    line = "rm x"
    for place in (place for place in places if "`" not in place and "END" not in place):
        line = place.format(line)
    assert ALLOWLIST.why_denied(line)
