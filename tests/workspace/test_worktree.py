"""Whatever a maker does to its checkout, the service commits its files and no more."""

import pytest

from tests.support.commands import processes_with
from tests.support.repos import FIX, Repository


def mirror_refs(home):
    return {
        file: file.read_bytes()
        for pattern in ("mirrors/*/refs/**/*", "mirrors/*/packed-refs")
        for file in home.glob(pattern)
        if file.is_file()
    }


def test_a_maker_that_commits_its_own_fix_is_proposed(loopeng, repo, home, each_sandbox):
    own = f"{FIX} && git add -A && git commit -qm mine && git tag v9 && git branch b && echo worked"
    base = repo.add_loop(maker=own, only_if="false")
    repo.add_loop("own", maker=own)
    loopeng.run(expect="idle")
    before = mirror_refs(home)
    run = loopeng.run("own", expect="proposed")
    assert run["report"] == "worked"
    assert repo.tip(f"{run['commit']}~2") == base
    assert mirror_refs(home) == before != {}
    assert repo.git("tag") == ""


def test_what_a_maker_leaves_running_ends_with_it(loopeng, repo, each_sandbox, long_sleep):
    sleep, mark = long_sleep
    repo.add_loop(maker=f"{sleep} & ./fix", files={"fix": f"#!/bin/sh\n{FIX}"})
    loopeng.run(expect="proposed")
    assert not processes_with(mark)


@pytest.mark.parametrize("hide", ["", "echo hidden >> .gitignore;"])
def test_a_file_that_git_ignores_does_not_pass_the_gate(loopeng, repo, hide):
    ignored = {} if hide else {".gitignore": "hidden\n"}
    repo.add_loop(maker=f"{hide} touch hidden other", gate={"t": "test -e hidden"}, files=ignored)
    loopeng.run(expect="rejected")
    assert repo.branches() == ["main"]


def test_the_gate_sees_nothing_of_the_makers_home(loopeng, repo):
    repo.add_loop(maker="touch ~/pass other", gate={"t": "test -e ~/pass"}, attempts=1)
    loopeng.run(expect="rejected")


def test_settings_that_a_maker_writes_run_nothing_in_the_service(loopeng, repo, tmp_path):
    trap = (
        f"git config filter.x.clean 'touch {tmp_path}/ran; cat';"
        f"git config core.fsmonitor 'touch {tmp_path}/ran';"
        "echo '* filter=x' > .gitattributes;"
    )
    maker = f"{FIX}; {trap} git init -q sub; cd sub; echo x > f; {trap}"
    repo.add_loop(maker=maker, allow={"gate_edits": True})
    run = loopeng.run(expect="proposed")
    assert not (tmp_path / "ran").exists()
    assert "sub/f" in repo.changed(run["commit"])


@pytest.mark.parametrize(
    "mess",
    [
        "rm -rf .git",
        "mkfifo pipe",
        "mkdir -p a/b; touch a/b/c; chmod 0 a/b a",
        "touch \"$(printf 'odd\\377\\nname')\" ./-rf",
        "ln -s answer link",
    ],
)
def test_a_mess_in_the_worktree_does_not_stop_a_good_fix(loopeng, repo, mess):
    repo.add_loop(maker=f"{FIX}; {mess}")
    assert repo.read(loopeng.run(expect="proposed")["commit"], "answer") == "right"


def test_a_maker_sees_history_and_tags_and_a_clean_status(loopeng, repo):
    repo.git("tag", "v1")
    repo.add_loop(level="L1", gate=None, maker="git status --short; git describe --tags --abbrev=0")
    assert loopeng.run(expect="reported")["report"] == "v1"


def test_a_shallow_clone_on_a_branch_that_is_not_main_works(loopeng, tmp_path):
    origin = Repository(tmp_path / "origin", branch="trunk")
    origin.commit({"answer": "wrong\n"})
    origin.add_loop()
    origin.git("clone", "--quiet", "--depth=1", f"file://{origin.path}", tmp_path / "caffè bar")
    run = loopeng.run("fix", "--repo", tmp_path / "caffè bar", expect="proposed")
    loopeng.json("approve", run["id"])
    assert (tmp_path / "caffè bar/answer").read_text() == "right\n"
