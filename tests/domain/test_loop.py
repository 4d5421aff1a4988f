import contextlib
from datetime import timedelta
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopeng.domain.document import InvalidFile, decode
from loopeng.domain.edit_kinds import EditKind
from loopeng.domain.errors import Invalid
from loopeng.domain.loop_file import LoopFile
from loopeng.domain.units import parse_duration, show_duration

CLEAN = """\
---
schedule: "0 3 * * MON"
timezone: Europe/Rome
level: L2
maker:
  - command: "true"
gate:
  tests: pytest -q
allow: {paths: ["src/**"]}
timeout: 90m
budget: {run: 2.50}
---
Fix it, caffè included.
"""


def parse(text, name="fix"):
    content = text if isinstance(text, bytes) else text.encode()
    return LoopFile(f"{name}.md", decode(content, f"{name}.md")).parse()


def refusal(text, name="fix"):
    with pytest.raises(Invalid) as caught:
        parse(text, name)
    assert "\n" not in str(caught.value)
    assert "more; `loopeng validate`" not in str(caught.value)  # one mistake gives one error
    return str(caught.value)


def with_line(line):
    return f"---\nmaker: {{command: ./fix}}\n{line}\n---\nFix it.\n"


def test_only_a_maker_and_a_task_are_required():
    loop = parse(with_line(""))
    assert (loop.level, loop.attempts, loop.timezone) == ("L1", 3, "UTC")
    assert (loop.timeout, loop.budget.run) == (timedelta(minutes=30), Decimal(2))
    assert not loop.allow.network


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("\n", "\r\n"),
        ("\n", "\r"),
        ("---\nschedule", "\ufeff---\nschedule"),
        ("---\nschedule", "\n---\nschedule"),
        ("---\n", "---  \n"),
        ("L2", "l2"),
        ("Europe/Rome", "europe/rome"),
        ("2.50", "$2.50"),
        ("90m", "90 min"),
        ("90m", "1h30m"),
        ('"true"', "true"),
        ("  - command", "  command"),
        ('["src/**"]', "src/**"),
        ("pytest -q", "{run: pytest -q}  # the suite"),
    ],
)
def test_a_file_as_people_type_it_reads_as_the_clean_one(clean, typed):
    assert parse(CLEAN.replace(clean, typed)) == parse(CLEAN)


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("atempts: 3", "nearest valid key is `attempts`"),
        ("services: {db: {run: x, image: postgres}}", "give it as `run`"),
        ("gaet: {tests: x}\nlevel: L2", "nearest valid key is `gate`"),
        ("items: {rnu: ./list}", "nearest valid key is `run`"),
        ("gate: {tests: {rnu: x}}", "nearest valid key is `run`"),
        ("items: {run: x, issues: y}", "give either `run` or `issues`"),
        ("only_if: {fails: [a]}", "one value goes here"),
        ("events: {on: puhs, label: x}", "the nearest is push"),
        ("events: {on: push, label: x}", "push has no label"),
        ("env: {A: b}", "write `vars`"),
        ("allow: {path: [src]}", "nearest valid key is `paths`"),
        ("maker: {command: again}", "on line 2 too"),
        ("\tlevel: L2", "use spaces"),
        ("level:\N{NO-BREAK SPACE}L1\nattempts: 2", "no-break space"),
        ("schedule: */5 * * * *", "in quotes"),
        ("schedule: \u201c0 3 * * *\u201d", "curly"),
        ("schedule: 0 0 31 2 *", "never fire"),
        ("only_if: ! grep TODO", "in quotes"),
        ("only_if: {fails: tests}", "no check 'tests'"),
        ("only_if:", "has no value"),
        ("timezone: Europe/Roma", "nearest is Europe/Rome"),
        ("level: L2", "needs a `gate`"),
        ("level: high", "not a level"),
        ("timeout: 30", "a number and a unit"),
        ("attempts: 0", "at least 1"),
        ("checker: {model: m, votes: 2}", "an odd one"),
        ("gate: {t: {run: x, junit: ../x.xml}}", "a path in the repository"),
        ("gate: {t: {run: x, confirm: 0}}", "at least 1"),
        ("gate: {t: {run: x, confirm: 2, no_worse: true}}", "is not repeated"),
        ("gate: {t: {run: x, improve: lower, no_worse: true}}", "remove one of the two"),
        ("only_if: {fails: t}\ngate: {t: {run: x, no_worse: true}}", "passes with no fix"),
        ("items: {flaky: tests}", "no check 'tests'"),
        ("allow: {gate_edits: [snapshot]}", "the nearest is snapshots"),
        ("allow: {gate_edits: all}", "write `gate_edits: true`"),
        ("confirm: 3", "it belongs to a check"),
        ("allow: {gate_edits: 'tests, ci'}", "write several as [a, b]"),
        ("evidence: {faults: 3}", "only a `gate` can"),
        ("evidence: {min_caught: 0.5}", "a share of `faults`"),
        ("evidence: {faults: 2, min_caught: 75}\ngate: {t: x}", "at most 1"),
        ("evidence: {faults: 2, min_caught: 75%}\ngate: {t: x}", "as in 0.75"),
        ("evidence: {faults: 2, min_caught: nan}\ngate: {t: x}", "as in 0.75"),
        ("allow: {max_file: 5}", "a number and a unit"),
        ("budget: {run: -1}", "US dollars"),
        ("budget: {run: .nan}", "US dollars"),
        ("allow: {paths: [./src]}", "matches nothing"),
        ("allow: {paths: 'a.txt, src/**'}", "write several as [a, b]"),
        ("after: one, two", "write several as [a, b]"),
        ("budget: {run: 2,50}", "if a comma split the value before it, put the value in quotes"),
        ("\N{NO-BREAK SPACE} level: L1", "no-break space"),
        ("gate: [pytest]", "give each entry a name"),
        ('setup: "never closed', "not YAML"),
        ("x: " + "[" * 50 + "]" * 50, "nested"),
    ],
)
def test_an_error_names_the_file_the_line_and_the_remedy(line, remedy):
    message = refusal(with_line(line))
    assert message.startswith("fix.md:3: ")
    assert remedy in message


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "front matter is missing"),
        ("---\nmaker: {command: x}\n", "never ends"),
        ("---\nmaker: {command: x}\n---\n", "task is missing"),
        ("---\n---\nFix it.", "`maker`: this key is required"),
        (CLEAN.encode("utf-16"), "save the file as UTF-8"),
        (CLEAN + "x" * 2**20, "larger than 1 MiB"),
    ],
    ids=range(6),
)
def test_a_file_of_the_wrong_shape_says_why(text, cause):
    assert cause in refusal(text)


# Each line has one mistake, and is valid with or without the other lines.
MISTAKES = {
    "atempts: 3": "`attempts`",
    "timeout: 30": "a number and a unit",
    "level: L3": "L3 needs `allow.paths`",
    "only_if: {fails: lint}": "no check 'lint'",
    "mcp: tracker": "add an agent",
    "allow: {max_lines: many}": "'many' is not a whole number",
    "setup: ! make": "in quotes",
    "events: [push, {on: comment, branch: main}]": "comment has no branch",
    "services: {db: {ready: x}}": "required",
    "prepare:": "has no value",
    "vars: {A: b, A: c}": "keep only one",
    "budget: [1]": "write it as in",
}


@given(st.lists(st.sampled_from(list(MISTAKES)), min_size=1, unique=True))
def test_every_mistake_is_reported_once_on_its_own_line_whatever_the_others_are(lines):
    with pytest.raises(InvalidFile) as caught:
        parse(with_line("\n".join(["gate: {tests: pytest}", *lines])))
    for number, (line, error) in enumerate(zip(lines, caught.value.errors, strict=True), 4):
        assert error.startswith(f"fix.md:{number}: ")
        assert MISTAKES[line] in error


@pytest.mark.parametrize(
    ("written", "kinds"),
    [("true", list(EditKind)), ("False", []), ("[]", []), ("Tests", ["tests"]), ("[CI]", ["ci"])],
)
def test_gate_edits_takes_kinds_or_all_or_none(written, kinds):
    assert list(parse(with_line(f"allow: {{gate_edits: {written}}}")).allow.gate_edits) == kinds


def test_prose_may_have_a_comma():
    loop = parse(with_line("checker:\n  model: m\n  criteria: It is short, and right."))
    assert loop.checker.criteria == ("It is short, and right.",)


def test_aliases_cannot_make_a_small_file_huge():
    lines = ["a0: &a0 [x, x]", *(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]" for n in range(60))]
    assert "fewer aliases" in refusal(with_line("\n".join(lines)))


@pytest.mark.parametrize(
    "anchored",
    ["x" * 25_000, f"[{'x' * 25_000}]", f"{{{'x' * 1000}: y}}"],
    ids=["a value", "a list", "a key"],
)
def test_aliases_cannot_repeat_a_long_text_without_end(anchored):
    lines = f"a: &a {anchored}\nb: [{', '.join(['*a'] * 20_000)}]"
    assert "longer than 4000000 characters; use fewer aliases" in refusal(with_line(lines))


def test_a_key_is_too_short_to_make_the_errors_below_it_huge():
    assert "over 1024 characters" in refusal(with_line(f"gate:\n  ? {'x' * 25_000}\n  : {{a: b}}"))


@pytest.mark.parametrize("name", ["a--b", "a..b", "a~b", "-a", "a.lock"])
def test_a_name_that_cannot_name_a_branch_is_refused(name):
    assert "rename it" in refusal(CLEAN, name)


def test_a_list_of_makers_takes_its_entries_in_turn_and_then_the_last():
    loop = parse("---\nmaker: [{command: a}, {command: b}]\n---\nFix it.")
    assert [loop.maker_for(attempt).command for attempt in (1, 2, 3)] == ["a", "b", "b"]


@given(
    st.integers(0, len(CLEAN)),
    st.integers(0, 9),
    st.text("-:[]{}&*!|>'\"%@`#,?\\ \t\n\0é1", max_size=6),
)
def test_any_typing_mistake_is_read_or_refused_in_a_sentence(at, removed, inserted):
    with contextlib.suppress(Invalid):
        assert parse(CLEAN[:at] + inserted + CLEAN[at + removed :]).task


@given(st.integers(1, 366 * 86400))
def test_a_duration_reads_back_as_it_is_shown(seconds):
    duration = timedelta(seconds=seconds)
    assert parse_duration(show_duration(duration)) == duration
