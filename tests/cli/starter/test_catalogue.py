"""Each loop of the catalogue, run until it has done its job.

A package manager takes seconds, so only some go through one. The rest are filled in with `SHELL`.
"""

import io
import json
import sys
import zipfile
from dataclasses import replace

import pytest

from loopeng.cli.starter.catalogue import ENTRIES
from loopeng.cli.starter.folder import Folder, Toolchain
from loopeng.cli.starter.project import Project
from tests.support.models import DONE, bash, verdict
from tests.support.programs import need
from tests.support.projects import CALC, NODE, TESTS
from tests.support.repos import ANSWER_IS_RIGHT, FIX
from tests.support.working import outcomes

SHELL = Toolchain("sh", "true", tests=ANSWER_IS_RIGHT, types="! grep -Hn any *.ts")
TWO_LANGUAGES = (SHELL, Toolchain("bash", "true", types="! grep -Hn Any *.py"))
GREEN = {"answer": "right\n"}
RIGHT = CALC.replace("a - b", "a + b")
PROJECT = """\
[project]
name = "calc"
version = "1"
requires-python = ">=3.11"
dependencies = ["rates"]

[tool.uv]
no-index = true
find-links = ["wheels"]
"""


def wheel(name, version, code=""):
    info, content = f"{name}-{version}.dist-info", io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        about = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        archive.writestr(f"{info}/METADATA", about)
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/RECORD", "")
        archive.writestr(f"{name}.py", code)
    return {f"wheels/{name}-{version}-py3-none-any.whl": content.getvalue()}


# The wheel is empty, so the real ruff is found further along the PATH.
WITH_RUFF = {"ruff.toml": "", **wheel("ruff", 1)}
LOCK = """\
version = 1
requires-python = ">=3.11"

[[package]]
name = "calc"
version = "1"
source = { virtual = "." }
dependencies = [{ name = "rates" }]

[[package]]
name = "rates"
version = "1"
source = { registry = "wheels" }
wheels = [{ path = "rates-1-py3-none-any.whl" }]
"""


@pytest.fixture
def project(repo, monkeypatch):
    """Under uv, with a folder of wheels for an index."""
    monkeypatch.setenv("PATH", f"{sys.prefix}/bin", prepend=":")
    files = {"calc.py": RIGHT, "tests/__init__.py": "", "tests/test_calc.py": TESTS}
    repo.write(files | {"pyproject.toml": PROJECT, "uv.lock": LOCK} | wheel("rates", 1, "VAT = 2"))
    return repo


@pytest.fixture
def add(loopeng, repo):
    def add(name, files=None, toolchain=SHELL):
        """With no `toolchain`, `init` finds it. A tuple is a project in several languages."""
        repo.commit(files)
        if toolchain:
            toolchains = toolchain if isinstance(toolchain, tuple) else (toolchain,)
            found = Project(Folder.of_checkout(repo.path), "", toolchains)
            file = ENTRIES[name].render(found, "scripted")
            repo.write({file.path: file.text})
        else:
            loopeng.json("init", name, *(["--model=scripted"] * (ENTRIES[name].model != "none")))
        repo.commit(message="Add a loop")

    return add


@pytest.fixture
def run(loopeng, add, model):
    def run(name, answers, files=None, toolchain=SHELL, expect="proposed"):
        add(name, files, toolchain)
        model.answers = answers
        return loopeng.run(name, "--fleet", model.fleet, expect=expect)

    return run


@pytest.fixture
def host(loopeng, repo, add, fleet, driver, github, model, monkeypatch):
    def host(name, answers, files=None):
        add(name, files)
        there, model.answers = github.host(repo), answers
        for variable, value in there.env.items():
            monkeypatch.setenv(variable, value)
        shop = {"url": there.url, "forge": there.entry}
        loopeng.json("apply", fleet(shop, models={"scripted": model.entry}))
        return there

    return host


def test_health_reports_a_failing_check_beside_a_passing_one_with_no_model(loopeng, project, add):
    add(
        "health", {"calc.py": f"{CALC}\n\nopen('left', 'x').close()\n", **WITH_RUFF}, toolchain=None
    )
    report = loopeng.run("health", expect="reported")["report"]
    for told in ("- tests: **failed**, with status 1", "1 != 3", "- lint: passed", "Add a loop"):
        assert told in report
    assert "diff --git" not in report


def test_changelog_sorts_the_commits_since_its_last_edit_with_no_model(loopeng, repo, add):
    repo.commit({"CHANGELOG.md": "# 1.0"}, "Add what is released")
    for subject in ("feat(cart): coupons", "ci: cache", "Fixed the total", "fix!: cents"):
        repo.commit({"answer": subject}, subject)
    add("changelog")
    lines = loopeng.run("changelog", expect="reported")["report"].splitlines()
    assert [line.partition(" (")[0] for line in lines if line] == [
        *("## Unreleased", "### Breaking", "- cents", "### Added", "- coupons"),
        *("### Fixed", "- Fixed the total"),
    ]


def test_daily_triage_must_use_its_headings(run):
    answers = [{"content": "Fine."}, DONE, {"content": "## Needs a person\nNobody."}]
    done = run("daily-triage", answers, expect="reported")
    assert [attempt["passed"] for attempt in done["attempts"]] == [False, True]
    assert "is missing" in done["attempts"][0]["reason"]


def test_daily_triage_may_find_nothing(run):
    assert run("daily-triage", [{"content": "Nothing."}], expect="reported")["report"] == "Nothing."


@pytest.mark.parametrize("first", ["One bug.", "```findings\nThe answer is wrong.\n```"])
def test_fix_findings_fixes_what_code_triage_reports_under_a_title_that_says_what_changed(
    first, loopeng, repo, add, model, driver
):
    for name in ("code-triage", "fix-findings"):
        add(name)
    loopeng.json("apply", model.fleet)
    report = 'One bug.\n```findings\n{"id": "wrong-answer", "seen": "wrong"}\n```'
    summary = {"content": "Correct the answer\n\nIt was wrong."}
    model.answers = [{"content": first}, DONE, {"content": report}, bash(FIX), summary]
    _, fix = driver.trigger("shop/code-triage")
    assert (fix["item"], fix["outcome"]) == ("wrong-answer", "proposed")
    assert repo.git("log", "-1", "--format=%s", fix["commit"]) == "Correct the answer"
    assert "takes the place of {summary}" in model.prompt()
    [alone] = driver.trigger("shop/fix-findings")
    assert (alone["outcome"], alone["cost_usd"]) == ("idle", 0)


@pytest.mark.parametrize(
    ("subjects", "title"),
    [
        (["feat(cart): coupons", "fix!: cents", "docs: say how"], "chore(deps): {summary}"),
        (["cart: coupons", "net/http: retry", "fix: cents", "Say how", "docs: why"], "{summary}"),
    ],
)
def test_titles_follow_conventional_commits_where_the_history_does(repo, subjects, title):
    for subject in subjects:
        repo.commit(message=subject)
    project = Project(Folder.of_checkout(repo.path), "", (replace(SHELL, upgrade="true"),))
    assert ENTRIES["dependency-bump"].render(project, "m").parse().commit.title == title


def test_issue_triage_answers_on_the_issue(host, driver):
    there = host("issue-triage", [{"content": "**Verdict:** bug\nThe answer is wrong."}])
    number = there.open_issue("It is wrong", by="visitor")
    there.label(number, "triage")
    assert outcomes(driver.step()) == ["reported"]
    assert "The answer is wrong." in there.comments(number)[0]


def test_issue_to_pr_opens_a_pull_request_that_closes_the_issue(host, driver):
    there = host("issue-to-pr", [bash(FIX), DONE, verdict(True)])
    number = there.open_issue("It is wrong", labels=["agent"])
    assert outcomes(driver.trigger("shop/issue-to-pr")) == ["dispatched", "proposed"]
    assert f"Closes #{number}" in there.pulls()[0]["body"]


def test_red_ci_is_fixed_from_its_log(repo, host, driver, model):
    there = host("red-ci", [bash(FIX), DONE])
    there.run_workflow(repo.tip(), "main", "CI", {"unit": "failure"}, log="no right answer")
    assert (outcomes(driver.step()), len(there.pulls())) == (["proposed"], 1)
    assert "no right answer" in model.prompt(0)


def test_fix_tests_fixes_them_and_then_costs_nothing(loopeng, run, model):
    loopeng.json("approve", run("fix-tests", [bash(FIX), DONE])["id"])
    assert loopeng.run("fix-tests", "--fleet", model.fleet, expect="idle")["cost_usd"] == 0


@pytest.fixture
def no_sandbox(monkeypatch):
    """Lets one run of a check leave a file for the next."""
    monkeypatch.setenv("LOOPENG_SANDBOX", "none")


def test_fix_flaky_finds_a_flaky_test_and_may_fix_it_in_the_test(
    no_sandbox, loopeng, add, model, driver, tmp_path
):
    coin = f"rmdir {tmp_path}/coin || ! mkdir {tmp_path}/coin"
    tests = f"{TESTS}        self.assertEqual(__import__('os').system({coin!r}), 0)\n"
    files = {"calc.py": RIGHT, "tests/__init__.py": "", "tests/test_calc.py": tests}
    add("fix-flaky", files, replace(SHELL, tests=f"{sys.executable} -m unittest", types=None))
    loopeng.json("apply", model.fleet)
    model.answers = [bash("sed -i /coin/d tests/test_calc.py"), DONE, verdict(True)]
    assert outcomes(driver.trigger("shop/fix-flaky")) == ["dispatched", "proposed"]
    assert "test_double" in model.prompt(0)


def test_old_findings_stop_no_fix_but_a_new_one_does(run):
    answers = [bash(f"{FIX}; echo 'let b: any' >> a.ts"), DONE, DONE, bash(FIX), DONE]
    done = run("fix-tests", answers, {"a.ts": "let a: any\n"})
    assert [attempt["passed"] for attempt in done["attempts"]] == [False, True]


def test_red_ci_must_fix_a_type_check_that_fails(repo, host, driver):
    there = host("red-ci", [bash("touch other"), DONE] * 6, GREEN | {"a.ts": "let a: any\n"})
    there.run_workflow(repo.tip(), "main", "CI", {"types": "failure"}, log="a.ts:1: any")
    assert (outcomes(driver.step()), there.pulls()) == (["rejected"], [])


def test_a_dependency_bump_that_breaks_nothing_needs_no_model(loopeng, add):
    add("dependency-bump", GREEN, replace(SHELL, upgrade="echo 2 > lock"))
    done = loopeng.run("dependency-bump", expect="proposed")
    assert [attempt["maker"] for attempt in done["attempts"]] == ["prepare"]


def test_a_dependency_bump_that_breaks_the_code_is_fixed(project, run):
    files = {"calc.py": f"from rates import VAT\n{RIGHT}", **wheel("rates", 2, "TAX = 2")}
    done = run("dependency-bump", [bash("sed -i s/VAT/TAX/ calc.py"), DONE], files, toolchain=None)
    assert project.changed(done["commit"]) == ["calc.py", "uv.lock"]
    assert "- rates from 1 to 2" in project.git("log", "-1", "--format=%b", done["commit"])


def test_the_lint_ratchet_takes_the_linters_own_fixes_first(repo, run, monkeypatch):
    monkeypatch.setenv("PATH", f"{sys.prefix}/bin", prepend=":")
    ruff = replace(SHELL, lint="ruff check .", lint_fix="ruff check --fix-only --show-fixes .")
    done = run("lint-ratchet", [], GREEN | {"a.py": "import os\n\nprint(unknown)\n"}, ruff)
    assert (repo.read(done["commit"], "a.py"), done["cost_usd"]) == ("print(unknown)", 0)


def test_a_linter_that_fails_with_no_finding_is_not_counted_as_clean(run):
    broken = replace(SHELL, lint="sh -c 'echo bad settings; exit 2'")
    assert "bad settings" in run("lint-ratchet", [], GREEN, broken, "blocked")["reason"]


def test_the_type_ratchet_accepts_only_fewer_errors_than_before(run):
    answers = [bash("echo >> a.ts"), DONE, DONE, bash("sed -i 1s/any/number/ a.ts"), DONE]
    done = run("type-ratchet", answers, GREEN | {"a.ts": "let a: any\nlet b: any\n"})
    assert "must be lower than the base's 2" in done["attempts"][0]["reason"]


def test_a_ratchet_counts_the_findings_of_every_language(run):
    files = GREEN | {"a.ts": "let a: any\n", "b.py": "a: Any\nb: Any\n"}
    done = run("type-ratchet", [bash("sed -i s/any/number/ a.ts"), DONE], files, TWO_LANGUAGES)
    assert [one["output"].strip() for one in done["checks"] if one["name"] == "findings"] == ["3"]


def test_old_findings_in_one_language_hide_no_new_one_in_another(run):
    files = {"answer": "wrong\n", "a.ts": "let a: any\n", "b.py": "a: int\n"}
    answers = [bash(f"{FIX}; echo 'b: Any' >> b.py"), DONE, DONE, bash(FIX), DONE]
    done = run("fix-tests", answers, files, TWO_LANGUAGES)
    assert "`types-bash` failed" in done["attempts"][0]["reason"]


def test_raise_coverage_refuses_a_test_that_asserts_nothing_and_takes_one_that_can_fail(
    repo, run, model, monkeypatch
):
    monkeypatch.setenv("PATH", str(need("node").parent), prepend=":")
    files = NODE | {
        "calc.js": "exports.add = (a, b) => a + b;\nexports.one = () => {\n  return 1;\n};\n",
        "package.json": json.dumps({"scripts": {"test": "node --test"}}),
    }

    def write(body):
        test = f"""require("node:test")("one", () => {{ {body} }});"""
        return bash(f"echo '{test}' > test/one.test.js")

    call = 'require("../calc.js").one()'
    answers = [write(call), DONE, DONE, write(f'require("node:assert").equal({call}, 1)'), DONE]
    repo.commit(files)
    [found] = Project.around(repo.path).toolchains
    toolchain = replace(found, setup="true", inputs=(), tests="node --test")
    done = run("raise-coverage", answers, toolchain=toolchain)
    assert [attempt["passed"] for attempt in done["attempts"]] == [False, True]
    assert "calc.js:3: `1` to `2`" in model.prompt()
    assert repo.changed(done["commit"]) == ["test/one.test.js"]


def test_docs_drift_may_change_the_docs_and_not_the_code(repo, run):
    answers = [bash("touch code"), DONE, DONE, bash("echo right > README.md"), DONE]
    done = run("docs-drift", answers, GREEN | {"README.md": "wrong\n"})
    assert (len(done["attempts"]), repo.changed(done["commit"])) == (2, ["README.md"])


def test_clean_up_follows_a_push(loopeng, repo, add, model, driver):
    add("clean-up", GREEN)
    loopeng.json("apply", model.fleet)
    driver.poll()
    repo.commit({"unused.py": ""})
    model.answers = [bash("rm unused.py"), DONE]
    [done] = driver.step()
    assert (done["outcome"], repo.changed(done["commit"])) == ("proposed", ["unused.py"])


def test_a_migration_goes_on_from_its_plan_when_a_step_is_merged(loopeng, repo, add, model, driver):
    add("migration", GREEN)
    loopeng.json("apply", model.fleet)
    step = "touch new; echo '- [x] Bring in the new' > $LOOPENG_MEMORY/PLAN.md"
    model.answers = [bash(step), DONE]
    [first] = driver.trigger("shop/migration")
    loopeng.json("approve", first["id"])
    [last] = driver.run_queued()
    assert (last["trigger"], last["outcome"]) == ("after", "idle")
    assert "- [x] Bring in the new" in model.prompt()
