"""Which files are source, and the commits that are built from a candidate's parts."""

from pathlib import Path

import pytest

from loopeng.workspace import git

BASE = {"calc.py": "x = 1\n", "tests/test_calc.py": "assert x\n"}


@pytest.mark.parametrize(
    ("part", "paths"),
    [
        (None, "app.py README.md uv.lock Cargo.lock go.sum src/contest.ts docs/testing.md"),
        (None, "expected_value.py src/latest.rs src/mockingbird.js testimonials.js data.json"),
        ("tests", "conftest.py tests/new/conftest.py tests/helpers/__init__.py tests/calc.py"),
        ("tests", "a.test.ts src/__mocks__/a.js a_test.go p/testdata/in src/tests.rs .env.test"),
        ("tests", "tests/__snapshots__/conftest.py tests/new/pytest.ini tests/cases.json"),
        (
            "snapshots",
            "__snapshots__/a.test.js.snap tests/__snapshots__/a.ambr src/snapshots/a.snap",
        ),
        ("snapshots", "a.test.js.snapshot testdata/a.golden tests/ui/a.stderr tests/expected.txt"),
        (
            "settings",
            "pytest.ini tests/pytest.ini AGENTS.md .cargo/config.toml a/node_modules/b.js",
        ),
        ("ci", ".github/workflows/a.yml .gitlab-ci.yml .pre-commit-config.yaml"),
        ("unsure", "pkg/testing.py internal/testutil/a.go src/test-utils.tsx src/mocks/server.js"),
        ("unsure", "src/test_helpers.rs pkg/fakes.py src/fixtures/a.json mock_store.go"),
    ],
)
def test_a_file_has_the_kind_that_its_path_shows(candidate, part, paths):
    made = candidate(BASE, dict.fromkeys(paths.split(), "new"))
    assert made.parts == ({part: sorted(paths.split())} if part else {})
    assert made.split.has_source == (not part)


def test_a_commit_has_only_the_parts_that_are_asked_for(candidate):
    after = {"calc.py": "x = 2\n", "tests/test_calc.py": None, "a.snap": "s", "tox.ini": "t"}
    made = candidate(BASE, after)
    assert made.files() == BASE | {"calc.py": "x = 2\n"}
    assert made.files("tests", "snapshots") == {"calc.py": "x = 2\n", "a.snap": "s"}
    assert made.files("settings", source=False) == BASE | {"tox.ini": "t"}
    assert made.split.commit_with(made.parts) == made.commit
    assert made.split.commit_with((), source=False) == made.base
    assert made.split.commit_with(["tests"]) == made.split.commit_with({"tests", "ci"})


def test_a_test_file_that_became_a_folder_is_put_back(candidate):
    made = candidate(BASE, {"tests/test_calc.py": None, "tests/test_calc.py/a": "", "b.py": ""})
    assert made.files() == BASE | {"b.py": ""}


def test_plain_code_costs_no_git_call(candidate, monkeypatch):
    made = candidate(BASE, {"calc.py": "x = 2\n", "a.js": "", "b.go": "", "README.md": "More."})
    assert made.edits
    calls, run = [], git.Git._run
    monkeypatch.setattr(git.Git, "_run", lambda *given: calls.append(given) or run(*given))
    assert (made.split.commit_with(()), made.refusals, calls) == (made.commit, {}, [])


def test_guard_overrides_the_usual_kinds(candidate):
    after = dict.fromkeys(("src/test/a.py", "testing.py", "cases/a", "rules/a", "tox.ini"), "")
    tests, protect = ["!src/test/", "!testing.py", "cases/"], ["rules/", "!tox.ini"]
    made = candidate(BASE, after, tests=tests, protect=protect)
    assert made.parts == {"tests": ["cases/a"], "settings": ["rules/a"]}
    assert list(filter(made.split.is_source, after)) == ["src/test/a.py", "testing.py", "tox.ini"]


def test_a_name_with_any_bytes_is_classified(candidate):
    made = candidate(BASE, {"tests/\udcff.py": "", "a\nb/tests/c.py": "", "\udcff.json": ""})
    assert made.parts == {"tests": ["a\nb/tests/c.py", "tests/\udcff.py"]}
    assert made.refusals == {}
    assert "allow.paths" in made.broken_rules(paths=["src/"])


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.test.js", "test('a', () => { expect(f(ARGUMENT)).toMatchInlineSnapshot(`VALUE`) })"),
        (
            "test_a.py",
            "from inline_snapshot import snapshot\nassert f(ARGUMENT) == snapshot([VALUE])",
        ),
        ("tests/a.rs", '#[test] fn a() { assert_snapshot!(f(ARGUMENT), @r#"VALUE"#); }'),
        ("lib.rs", '#[test] fn a() { check(ARGUMENT, expect![["VALUE"]]); }'),
    ],
)
def test_a_test_that_differs_only_in_an_inline_snapshot_is_a_snapshot(candidate, path, text):
    assert candidate({path: text}, {path: text.replace("VALUE", "B")}).parts == {
        "snapshots": [path]
    }
    assert candidate({path: text}, {path: text.replace("U", "")}).parts == {"tests": [path]}


def test_each_kind_of_protected_file_has_its_own_refusal(candidate):
    made = candidate(BASE, {"tox.ini": "", ".ci/run": "", "json.py": "", ".gitignore": "calc.py"})
    assert made.refusals["ci"].endswith(": .ci/run configures tests, linters, CI or agents")
    for said in ("tox.ini", "in place of the real json", "would hide calc.py"):
        assert said in made.refusals["settings"]


def test_a_gitignore_that_cannot_be_matched_is_refused(candidate):
    for text in ("[z-a]\n!\n", "*a" * 30_000):
        assert "would hide files" in candidate(BASE, {".gitignore": text}).refusals["settings"]


def test_links_that_take_too_many_steps_count_as_leading_out(candidate):
    made = candidate(BASE, {"far": Path("a/../" * 600 + "calc.py"), "near": Path("a/../calc.py")})
    assert made.broken_rules() == {"contents": "far is a link out of the repository"}


def test_every_rule_stops_at_the_deadline(candidate):
    made = candidate(BASE, {"calc.py": "x = 2\n"})
    assert made.edits
    made.worktree.deadline.stop(TimeoutError())
    for rule in (lambda: made.split, lambda: made.refusals, made.broken_rules):
        with pytest.raises(TimeoutError):
            rule()
