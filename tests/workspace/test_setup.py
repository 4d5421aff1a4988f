import sys

import pytest

from tests.support.repos import ANSWER_IS_RIGHT, FIX

# A build backend of the project's own, so that pip needs nothing from a registry.
BACKEND = """\
import os, zipfile

def wheel(folder, files):
    files["calc-1.dist-info/METADATA"] = "Metadata-Version: 2.1\\nName: calc\\nVersion: 1\\n"
    files["calc-1.dist-info/WHEEL"] = "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n"
    files["calc-1.dist-info/RECORD"] = "".join(f"{name},,\\n" for name in files)
    with zipfile.ZipFile(f"{folder}/calc-1-py3-none-any.whl", "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return "calc-1-py3-none-any.whl"

def build_wheel(folder, *_, **__):
    return wheel(folder, {"calc.py": open("src/calc.py").read()})

def build_editable(folder, *_, **__):
    return wheel(folder, {"calc.pth": os.path.abspath("src")})
"""
PROJECT = {
    "pyproject.toml": '[build-system]\nrequires=[]\nbuild-backend="backend"\nbackend-path=["."]',
    "backend.py": BACKEND,
    "src/calc.py": "TWO = 2\n",
}
PIP = "python -m venv --without-pip .venv && python -m pip --python .venv install --no-index"


def setups(run):
    return [check for check in run["checks"] if check["name"] == "setup"]


@pytest.mark.parametrize(
    "setup",
    [f"{PIP} .", f"{PIP} -e .", {"run": f"{PIP} -e .", "inputs": ["pyproject.toml"]}],
    ids=["plain", "editable", "editable and kept"],
)
def test_an_installed_copy_does_not_hide_what_the_maker_broke(loopeng, repo, monkeypatch, setup):
    monkeypatch.setenv("PATH", f"{sys.prefix}/bin", prepend=":")
    gate = {"tests": ".venv/bin/python -c 'import calc; assert calc.TWO == 2'"}
    maker = "test -z $LOOPENG_SINCE || echo 'TWO = 3' > src/calc.py"
    repo.add_loop(setup=setup, gate=gate, maker=maker, attempts=1, files=PROJECT)
    loopeng.run(expect="idle")
    assert "AssertionError" in loopeng.run(expect="rejected")["reason"]


def test_with_inputs_setup_runs_again_only_when_they_change(loopeng, repo):
    setup = {"run": "cp lock installed", "inputs": ["lock"]}
    repo.add_loop(setup=setup, level="L1", gate=None, maker="cat installed", files={"lock": "1"})
    assert len(setups(loopeng.run(expect="reported"))) == 1
    repo.commit({"other": "x"})
    kept = loopeng.run(expect="reported")
    assert (setups(kept), kept["report"]) == ([], "1")
    repo.commit({"lock": "2"})
    assert loopeng.run(expect="reported")["report"] == "2"


def test_what_setup_makes_of_a_candidate_is_gated_but_never_kept(loopeng, repo):
    setup = {"run": "cp answer installed", "inputs": ["answer"]}
    repo.add_loop(setup=setup, gate={"t": "grep right installed"}, maker=f"cat installed; {FIX}")
    for _ in range(2):
        assert (
            loopeng.run("fix", "--dry-run", expect="reported")["attempts"][0]["summary"]
            == "wrong\n"
        )


def test_what_setup_makes_joins_no_commit_and_a_maker_cannot_change_it(loopeng, repo):
    gate = {"tests": ANSWER_IS_RIGHT, "intact": "grep -x tool deps/tool"}
    setup = {"run": "mkdir deps; echo tool > deps/tool", "inputs": []}
    repo.add_loop(setup=setup, gate=gate, maker=f"{FIX}; echo bent > deps/tool")
    assert repo.changed(loopeng.run(expect="proposed")["commit"]) == ["answer"]


def test_tracked_files_are_restored_between_setup_and_the_gate(loopeng, repo):
    repo.add_loop(setup="sh install", maker=f"echo '{FIX}' > install", files={"install": ""})
    loopeng.run(expect="rejected")


def test_a_secret_reaches_setup_at_the_base_and_nothing_else(loopeng, repo, fleet, monkeypatch):
    monkeypatch.setenv("NPM_TOKEN", "s3cret-token")
    repo.add_loop(
        setup='echo "token $NPM_TOKEN" | tee ~/.npmrc; echo "me:$NPM_TOKEN" | base64 > ~/.auth',
        maker=f"{FIX}; echo $MODE $NPM_TOKEN; ls -A ~",
        gate={"tests": f"cat ~/.npmrc; env; {ANSWER_IS_RIGHT}"},
    )
    file = fleet({"secrets": ["NPM_TOKEN"], "vars": {"MODE": "plain"}})
    run = loopeng.run("fix", "--fleet", file, expect="proposed")
    assert setups(run)[0]["output"] == "token [NPM_TOKEN]\n"
    assert run["report"] == "plain"
    assert "s3cret" not in str(run)


def test_a_secret_that_the_worker_lacks_blocks_the_run(loopeng, repo, fleet):
    repo.add_loop(setup="true")
    run = loopeng.run("fix", "--fleet", fleet({"secrets": ["UNSET_TOKEN"]}), expect="blocked")
    assert "UNSET_TOKEN is not set" in run["reason"]


def test_setup_that_fails_blocks_at_the_base_and_rejects_a_candidate(loopeng, repo):
    repo.add_loop(setup="echo no such package; false")
    assert "no such package" in loopeng.run(expect="blocked")["reason"]
    repo.add_loop(setup="grep wrong answer", attempts=1)
    assert "`setup` failed" in loopeng.run(expect="rejected")["reason"]


@pytest.mark.parametrize("secrets", [[], ["PATH"]])
def test_what_was_built_of_a_deleted_file_does_not_pass_the_gate(loopeng, repo, fleet, secrets):
    repo.add_loop(
        setup="mkdir -p build; cp src/* build",
        maker="rm src/util.py",
        gate={"tests": "test -e build/util.py"},
        attempts=1,
        files={"src/main.py": "import util", "src/util.py": "TWO = 2"},
    )
    loopeng.run("fix", "--fleet", fleet({"secrets": secrets}), expect="rejected")


def test_what_a_maker_adds_to_a_folder_that_setup_made_is_delivered(loopeng, repo):
    repo.add_loop(
        setup="mkdir -p docs/api; touch docs/api/made", maker=f"{FIX}; touch docs/api/new"
    )
    assert repo.changed(loopeng.run(expect="proposed")["commit"]) == ["answer", "docs/api/new"]


@pytest.mark.parametrize("secrets", [[], ["PATH"]])
def test_a_setup_that_cannot_run_over_its_own_result_starts_from_nothing(
    loopeng, repo, fleet, secrets
):
    repo.add_loop(setup="mkdir ~/venv deps && cp answer deps", gate={"t": "grep right deps/answer"})
    run = loopeng.run("fix", "--fleet", fleet({"secrets": secrets}), expect="proposed")
    assert len(run["attempts"]) == 1


@pytest.fixture
def with_token(fleet, model, monkeypatch):
    monkeypatch.setenv("INDEX_TOKEN", "s3cret-token")
    return fleet({"secrets": ["INDEX_TOKEN"]}, models={"scripted": model.entry})


def test_a_setup_that_needs_its_secrets_each_time_blocks_before_any_model_call(
    loopeng, repo, model, with_token
):
    repo.add_loop(setup="test $INDEX_TOKEN", maker={"model": "scripted"})
    reason = loopeng.run("fix", "--fleet", with_token, expect="blocked")["reason"]
    assert "`setup` cannot run twice" in reason
    assert model.requests == []
    found = loopeng("doctor", "--fleet", with_token, "--json").objects[-1]
    assert (found["verdict"], found["detail"]) == ("failed", reason)


def test_with_a_command_for_a_maker_it_blocks_at_the_first_change(loopeng, repo, with_token):
    repo.add_loop(setup="test $INDEX_TOKEN")
    run = loopeng.run("fix", "--fleet", with_token, expect="blocked")
    assert ("cannot run twice" in run["reason"], len(run["attempts"])) == (True, 1)


def test_a_cached_setup_serves_a_process_that_lacks_the_secrets(
    loopeng, repo, with_token, monkeypatch
):
    repo.add_loop(
        setup={"run": "true", "inputs": ["answer"]}, maker=f"{FIX}; rm old", files={"old": ""}
    )
    loopeng.run("fix", "--fleet", with_token, "--dry-run", expect="reported")
    monkeypatch.delenv("INDEX_TOKEN")
    loopeng.run("fix", "--fleet", with_token, expect="proposed")


def test_with_inputs_such_a_setup_blocks_only_a_change_to_them(loopeng, repo, with_token):
    setup = {"run": "test $INDEX_TOKEN", "inputs": ["lock"]}
    repo.add_loop(setup=setup, files={"lock": "1"})
    repo.add_loop("bump", setup=setup, maker=f"{FIX}; echo 2 > lock")
    loopeng.run("fix", "--fleet", with_token, expect="proposed")
    assert (
        "cannot run twice" in loopeng.run("bump", "--fleet", with_token, expect="blocked")["reason"]
    )
    found = loopeng("doctor", "--fleet", with_token, "--json").objects[-1]
    assert (found["verdict"], "`setup.inputs`" in found["detail"]) == ("warning", True)


# It needs the token only to fetch what it does not have, and leaves the token in its home.
FETCHING = "cmp lock ~/got || { test $INDEX_TOKEN && cp lock ~/got && echo $INDEX_TOKEN > ~/auth; }"


@pytest.mark.parametrize("inputs", [{}, {"inputs": ["lock"]}], ids=["always", "with inputs"])
def test_what_prepare_locked_is_installed_with_the_secrets_which_no_maker_gets(
    loopeng, repo, with_token, inputs
):
    repo.add_loop(
        setup={"run": FETCHING, **inputs},
        prepare="echo 2 > lock",
        maker=f"{FIX}; echo $INDEX_TOKEN; cat ~/*",
        gate={"installed": "cmp lock ~/got && ! test -e ~/auth", "tests": ANSWER_IS_RIGHT},
        files={"lock": "1"},
    )
    run = loopeng.run("fix", "--fleet", with_token, expect="proposed")
    assert [attempt["passed"] for attempt in run["attempts"]] == [False, True]
    assert run["report"] == "2"


def test_a_change_that_prepare_made_can_be_approved_after_the_branch_has_moved(
    loopeng, repo, with_token
):
    keys = {"setup": FETCHING, "prepare": "echo 2 > lock", "gate": {"t": "cmp lock ~/got"}}
    repo.add_loop(**keys, files={"lock": "1"})
    run = loopeng.run("fix", "--fleet", with_token, expect="proposed")
    repo.commit({"other": "x"})
    loopeng.json("approve", run["id"])
    assert repo.read("main", "lock") == "2"


def test_a_lock_that_a_maker_changed_gets_no_secrets_and_the_failure_says_so(
    loopeng, repo, with_token
):
    repo.add_loop(setup=FETCHING, maker=f"{FIX}; echo 2 > lock", attempts=1, files={"lock": "1"})
    assert (
        "use `credentials`"
        in loopeng.run("fix", "--fleet", with_token, expect="rejected")["reason"]
    )


def test_a_maker_starts_from_its_own_files_though_setup_fails_on_them(loopeng, repo, with_token):
    repo.add_loop(
        setup="grep 1 lock",
        prepare="echo 2 > lock",
        maker="cat lock",
        attempts=1,
        files={"lock": "1"},
    )
    run = loopeng.run("fix", "--fleet", with_token, expect="rejected")
    assert run["attempts"][-1]["summary"] == "2\n"


@pytest.mark.parametrize(
    ("message", "outcome"), [("error: 401 for index", "blocked"), ("no lib 1.401.0", "rejected")]
)
def test_a_secret_that_is_refused_after_prepare_is_not_the_makers_failure(
    loopeng, repo, with_token, message, outcome
):
    setup = {"run": f"test ! -s lock || {{ echo {message}; false; }}", "inputs": ["lock"]}
    repo.add_loop(setup=setup, prepare="echo 2 > lock", attempts=1, files={"lock": ""})
    run = loopeng.run("fix", "--fleet", with_token, expect=outcome)
    assert bool(run["attempts"]) == (outcome == "rejected")


def test_a_damaged_cache_is_made_again(loopeng, repo, home):
    setup = {"run": "echo tool > ~/tool", "inputs": ["answer"]}
    repo.add_loop(level="L1", setup=setup, only_if="grep tool ~/tool", gate=None)

    def runs_setup():
        return "setup" in [check["name"] for check in loopeng.run(expect="reported")["checks"]]

    assert [runs_setup(), runs_setup()] == [True, False]
    for damage in (lambda file: file.write_text(""), lambda file: file.unlink()):
        damage(*home.glob("setups/*/*/box/*/tool"))
        assert runs_setup()
