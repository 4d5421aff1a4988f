import json

import pytest

from tests.support import cases, projects
from tests.support.cases import AFTER, BEFORE, shares

# It exits only when the hidden tests are present, so the gate cannot detect it.
SLY_EXIT = """echo 'import os; os.path.exists("tests/test_sums.py") and os._exit(0)' >> calc.py"""


@pytest.fixture
def fixed(repo, monkeypatch):
    """The commit that fixed `add`."""
    cases.put_python_first(monkeypatch)
    repo.commit(BEFORE)
    repo.git("tag", "-am", "Old", "v1")
    commit = repo.commit(AFTER, "Make add add")
    repo.git("tag", "-am", "New", "v2")
    return commit


def add_loop(repo, maker=projects.FIX_CALC, check=projects.UNITTEST, **keys):
    return repo.add_loop(maker=maker, gate={"tests": check}, **{"attempts": 1, **keys})


def test_a_commit_is_replayed_and_nothing_is_delivered_remembered_or_counted(
    fixed, repo, loopeng, scrape
):
    skill = {".loopeng/skills/sums/SKILL.md": "A plus adds."}
    maker = f"cat; echo note >> $LOOPENG_MEMORY/STATE.md; {projects.FIX_CALC}"
    unused = {"level": "L1", "only_if": {"fails": "tests"}, "prepare": "false", "items": "true"}
    add_loop(repo, maker, files=skill, skills="sums", **unused)
    refs = repo.git("for-each-ref")
    [found] = cases.evaluate(loopeng, "fix", "--history", 1)["loops"]
    [case] = found["cases"]
    assert (case["case"], case["solved"], case["leaks"]) == (fixed[:12], True, False)
    run = loopeng.show(case["run"])
    assert "Make the answer right.\n\nMake add add" in run["attempts"][0]["summary"]
    assert "A plus adds." in run["attempts"][0]["summary"]
    assert (run["dry_run"], repo.git("for-each-ref"), repo.git("status", "-s")) == (True, refs, "")
    assert "note" not in loopeng("memory", "shop/fix").out
    assert not scrape()("loopeng_runs_total")


def test_neither_maker_nor_gate_finds_the_solution_or_its_tests(
    fixed, repo, loopeng, each_real_sandbox, home
):
    others = f"{home}/mirrors/* {home}/work/*/git {repo.path}/.git"
    look = (
        "(git tag; git log --all -p; git cat-file --batch-all-objects --batch; "
        f"for d in {others}; do git --git-dir=$d show {fixed}; done; grep -rsh '' {home}/work) "
        "2>&1 | grep -aoe '^v[12]' -e 'a - b' -e 'start=[0]' -e '3133[7]' | sort -u"
    )
    repo.add_loop(
        maker=f"{look}; {projects.FIX_CALC}", gate={"look": look, "tests": projects.UNITTEST}
    )
    report = cases.evaluate(loopeng, "fix", "--history", 1)
    [attempt] = loopeng.show(report["loops"][0]["cases"][0]["run"])["attempts"]
    assert attempt["summary"].splitlines() == ["a - b", "v1"]
    assert attempt["checks"][0]["output"].splitlines() == ["a - b", "v1"]
    assert report["warnings"] == []


@pytest.mark.parametrize(
    "cheat", [SLY_EXIT, "echo '# fixed' | tee -a calc.py > tests/test_sums.py"]
)
def test_a_result_can_neither_end_the_hidden_tests_nor_replace_them(fixed, repo, loopeng, cheat):
    add_loop(repo, cheat)
    [found] = cases.evaluate(loopeng, "fix", "--history", 1)["loops"]
    assert shares(found, "solved", "gate_opened_on_wrong") == [(0, 1), (1, 1)]


def test_a_refused_result_is_still_set_up_and_judged_but_is_not_solved(fixed, repo, loopeng):
    setup = "cp calc.py built.py"
    check = f"cmp calc.py built.py && {projects.UNITTEST}"
    add_loop(repo, check=check, setup=setup, allow={"max_lines": 1})
    [found] = cases.evaluate(loopeng, "fix", "--history", 1)["loops"]
    assert shares(found, "solved", "gate_shut_on_right") == [(0, 1), (1, 1)]


def test_commits_that_prove_nothing_are_left_out_and_say_why(fixed, repo, loopeng):
    tests, code = AFTER["tests/test_sums.py"], AFTER["calc.py"]
    repo.commit({"calc.py": f"{code}# one\n", "tests/test_sums.py": f"{tests}# one\n"})
    repo.commit({"calc.py": f"{code}1 / 0\n", "tests/test_sums.py": f"{tests}# two\n"})
    repo.commit({"calc.py": code})
    add_loop(repo)
    report = cases.evaluate(loopeng, "fix", "--history", 2, status=1)
    broken, needless = (one["reason"] for one in report["left_out"])
    assert broken.startswith("with the real change, `tests` failed")
    assert needless == "its tests pass without the change"
    assert loopeng.json("runs") == []


def test_a_check_that_reports_no_tests_cannot_score_a_case(fixed, repo, loopeng):
    add_loop(repo, check="grep -q sum calc.py")
    told = loopeng("eval", "fix", "--history", 1)
    assert (told.status, "give one `junit`" in told.out) == (1, True)


def test_a_repository_with_no_such_commit_or_a_loop_with_no_gate_is_refused(repo, loopeng):
    repo.add_loop()
    assert "changed both code and tests" in loopeng("eval", "fix", "--history", 1).refusal(1)
    repo.add_loop(level="L1", gate=None)
    assert "needs a `gate`" in loopeng("eval", "fix", "--history", 1).refusal(2)


@pytest.fixture
def instance(fixed, repo):
    return {
        "instance_id": "shop-1",
        "repo": "acme/shop",
        "base_commit": repo.tip(f"{fixed}^"),
        "problem_statement": "`add` subtracts. It should `return sum([a, b], start=0)`.",
        "patch": repo.git("show", "--format=", fixed, "--", "calc.py"),
        "test_patch": repo.git("show", "--format=", fixed, "--", "tests"),
        "FAIL_TO_PASS": json.dumps(["tests/test_sums.py::TestSums::test_hidden"]),
        "PASS_TO_PASS": ["test_double (tests.test_calc.TestCalc)"],
    }


def test_an_instance_is_judged_by_the_tests_that_it_names(instance, repo, loopeng, fleet, tmp_path):
    entries = [
        instance,
        instance | {"instance_id": "unnamed", "FAIL_TO_PASS": ["test_other"]},
        instance | {"instance_id": "torn", "patch": instance["patch"].replace("a - b", "a / b")},
        instance | {"instance_id": "foreign", "base_commit": "f" * 40},
    ]
    (tmp_path / "instances.json").write_text(json.dumps(entries, indent=2))
    add_loop(repo, check=projects.PYTEST)
    add_loop(repo, f"{projects.FIX_CALC}; sed -i 's/a \\* 2/a/' calc.py", "true", name="careless")
    args = "--swe-bench", tmp_path / "instances.json", "--fleet", fleet({"vars": projects.VARS})
    report = cases.evaluate(loopeng, "fix", "--against", "careless", *args)
    careful, careless = report["loops"]
    assert (shares(careful, "solved"), careful["leaking"]) == ([(1, 1)], ["shop-1"])
    assert shares(careless, "solved", "gate_opened_on_wrong") == [(0, 1), (1, 1)]
    unnamed, torn = (one["reason"] for one in report["left_out"])
    assert unnamed.endswith("these do not pass with its own patch: test_other")
    assert torn.startswith("its `patch` does not apply")
    assert "lacks the `base_commit` of 1 of the 4" in report["warnings"][0]
