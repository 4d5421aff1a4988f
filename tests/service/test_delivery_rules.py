"""Each repository's rules: titles, branches, authors, signatures, no force-pushes, renames."""

import subprocess

import pytest

from tests.support.programs import need
from tests.support.repos import FIX, NEW_FIX, Repository
from tests.support.working import kinds, outcomes

BOT = "Shop Bot <bot@example.com>"
HOOK = """#!/bin/sh
read old new ref
test "$new" = 0000000000000000000000000000000000000000 && exit
git log --format='%ce %s' "$new" --not --all | grep -v '@example.com docs: ' && exit 1
exit 0
"""


@pytest.fixture
def origin(repo, tmp_path):
    """A bare repository, which `repo` pushes to."""
    repo.git("clone", "--quiet", "--bare", "--template=", ".", tmp_path / "origin.git")
    repo.git("remote", "add", "origin", tmp_path / "origin.git")
    return Repository(tmp_path / "origin.git")


@pytest.fixture
def apply(repo, origin, loopeng, fleet):
    def apply(entry=None, **keys):
        repo.add_loop(**keys)
        repo.git("push", "--quiet", "origin", "HEAD")
        loopeng.json("apply", fleet({"url": "origin.git", **(entry or {})}))

    return apply


@pytest.fixture
def key(tmp_path, monkeypatch):
    """Sets SHOP_KEY. Returns the options with which git trusts that key."""
    file = tmp_path / "key"
    subprocess.run([need("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", file], check=True)
    monkeypatch.setenv("SHOP_KEY", file.read_text().replace("\n", "\\n"))  # as in an env file
    (tmp_path / "signers").write_text(f"bot@example.com {file.with_suffix('.pub').read_text()}")
    file.unlink()
    return "-c", f"gpg.ssh.allowedSignersFile={tmp_path / 'signers'}"


def test_a_hook_that_wants_a_title_and_a_committer_gets_them(apply, origin, repo, driver, loopeng):
    maker = f"{NEW_FIX}; printf 'docs: correct the answer\\n\\nIt was wrong.'"
    apply(maker=maker)
    origin.write({"hooks/pre-receive": HOOK})
    [refused] = driver.trigger()
    assert (refused["outcome"], "the loop's `commit`" in refused["reason"]) == ("blocked", True)
    origin.write({"hooks/pre-receive": None})
    apply({"author": BOT}, maker=maker, commit={"title": "docs: {summary}", "branch": "bot/{loop}"})
    repo.commit({"other": "x"}, "docs: more")
    origin.write({"hooks/pre-receive": HOOK})
    [run] = driver.trigger()
    assert (run["outcome"], run["branch"]) == ("proposed", "bot/fix")
    shown = origin.git("log", "-1", "--format=%an <%ae>|%cn <%ce>|%B", "bot/fix")
    assert shown.startswith(f"{BOT}|{BOT}|docs: correct the answer\n\nIt was wrong.\n\nLoopeng-Run")
    repo.git("push", "--quiet", "origin", "HEAD")  # so that the approval makes a merge commit
    assert loopeng.json("approve", run["id"])[0]["change"] == "merged"


def test_commits_are_signed_with_a_key_that_no_command_sees(
    each_real_sandbox, apply, origin, repo, driver, loopeng, key, home
):
    look = f"env; grep -rs 'PRIVATE[ ]KEY' {home} /proc/[0-9]*/environ; git cat-file -p HEAD"
    gate = {"tests": f"{look}; grep -x right answer"}
    entry = {"author": BOT, "signing_key": "SHOP_KEY"}
    apply(entry, maker=f"({look}) >&2; {FIX}", gate=gate, setup=look)
    [run] = driver.trigger()
    assert not any(word in str(loopeng.show(run)) for word in ("PRIVATE KEY", "SHOP_KEY", "gpgsig"))
    repo.commit({"other": "x"})
    repo.git("push", "--quiet", "origin", "HEAD")
    loopeng.json("approve", run["id"], "--commit", run["commit"])
    assert origin.git(*key, "log", "-1", "--format=%G? %GS", run["commit"]) == "G bot@example.com"
    assert (
        origin.git(*key, "log", "-1", "--format=%G? %s", "main") == "G Merge branch 'loopeng/fix'"
    )


@pytest.mark.parametrize(("value", "problem"), [("", "is not set"), ("/a/path", "does not hold")])
def test_a_key_that_cannot_sign_blocks_the_run_before_its_maker(
    apply, driver, loopeng, monkeypatch, value, problem
):
    monkeypatch.setenv("SHOP_KEY", value)
    apply({"signing_key": "SHOP_KEY"})
    [run] = driver.trigger()
    assert (run["outcome"], loopeng.show(run)["attempts"]) == ("blocked", [])
    assert problem in run["reason"]
    assert problem in loopeng("doctor", "--repo", "shop").out


def test_a_persons_amend_of_the_authors_commit_is_the_persons(apply, repo, driver, loopeng):
    apply({"author": BOT})
    [run] = driver.trigger()
    repo.git("fetch", "--quiet", "origin", "loopeng/fix")
    repo.git("switch", "--quiet", "--detach", "FETCH_HEAD")
    repo.write({"answer": "right\nand more\n"})
    repo.git("commit", "--quiet", "--all", "--amend", "--no-edit")
    repo.git("push", "--quiet", "--force", "origin", "HEAD:loopeng/fix")
    [merged] = loopeng.json("approve", run["id"])
    assert (kinds(merged)[0], merged["interventions"][0]["who"]) == ("amend", "A Person")


@pytest.mark.parametrize("may_delete", [True, False])
def test_a_squashed_changes_branch_needs_no_force_push(
    apply, origin, repo, driver, loopeng, may_delete
):
    origin.git("config", "receive.denyNonFastForwards", "true")
    origin.git("config", "receive.denyDeletes", str(not may_delete))
    apply(maker=NEW_FIX)
    [first] = driver.trigger()
    repo.git("pull", "--quiet", "--squash", "origin", "loopeng/fix")
    repo.commit()
    repo.git("push", "--quiet", "origin", "HEAD")
    [second] = driver.trigger()
    wanted = "loopeng/fix" if may_delete else f"loopeng/fix--{second['id'][:8]}"
    assert (second["outcome"], second["branch"]) == ("proposed", wanted)
    assert origin.tip(f"{wanted}^") == repo.tip()
    assert [run["cause"] for run in driver.trigger()] == ["change_open"]
    assert loopeng.json("approve", second["id"])[0]["change"] == loopeng.show(first)["change"]


@pytest.mark.parametrize(
    ("existing", "branch", "problem"),
    [
        ("loopeng", None, "beside the branch loopeng;"),
        ("loopeng/fix/old", None, "beside the branch loopeng/fix/old;"),
        ("other", "main", "would be the base branch"),
        ("release", "release", "is not this loop's"),
        ("other", "{loop}" * 90, "too long for git"),
    ],
)
def test_a_branch_that_cannot_be_used_blocks_the_run_before_its_maker(
    apply, origin, driver, loopeng, existing, branch, problem
):
    origin.git("branch", existing)
    apply(commit={"branch": branch} if branch else None)
    before = origin.git("for-each-ref")
    [run] = driver.trigger()
    assert (run["outcome"], loopeng.show(run)["attempts"]) == ("blocked", [])
    assert problem in run["reason"]
    assert origin.git("for-each-ref") == before


def test_an_open_change_keeps_its_branch_when_the_loop_names_another(apply, repo, driver, loopeng):
    apply(maker=NEW_FIX)
    [first] = driver.trigger()
    apply(maker=NEW_FIX, commit={"branch": "bot/{loop}"})
    assert [run["cause"] for run in driver.trigger()] == ["change_open"]
    loopeng.json("reject", first["id"], "--why", "again")
    [second] = driver.trigger()
    repo.git("pull", "--quiet", "--ff-only", "origin", "bot/fix")  # and the branch is left
    repo.git("push", "--quiet", "origin", "HEAD")
    assert [(run["outcome"], run["branch"]) for run in (second, *driver.trigger())] == [
        ("proposed", "bot/fix")
    ] * 2


@pytest.mark.parametrize("noticed_by", ["a poll", "a run", "the approval"])
def test_an_open_change_follows_a_renamed_default_branch(
    apply, origin, driver, loopeng, noticed_by
):
    apply()
    [run] = driver.trigger()
    origin.git("branch", "--move", "main", "trunk")
    if noticed_by != "the approval":
        driver.poll_and_record() if noticed_by == "a poll" else driver.trigger()
        assert loopeng.show(run)["base_branch"] == "trunk"
    assert loopeng.json("approve", run["id"])[0]["change"] == "merged"
    assert (origin.branches(), origin.read("trunk", "answer")) == (["trunk"], "right")
    driver.poll()  # which watches it for a revert


def test_a_change_whose_target_was_replaced_is_superseded(apply, origin, repo, driver, loopeng):
    apply()
    [run] = driver.trigger()
    repo.git("checkout", "--quiet", "--orphan", "trunk")
    repo.commit()
    repo.git("push", "--quiet", "origin", "trunk")
    origin.git("symbolic-ref", "HEAD", "refs/heads/trunk")
    origin.git("branch", "-D", "main")
    assert outcomes(driver.trigger()) == ["proposed"]
    assert loopeng.show(run)["change"] == "superseded"


def test_a_bump_lists_every_version_that_it_moves(apply, origin, repo, driver):
    def lock(version):
        return "".join(
            f'[[package]]\nname = "a-long-package-name-{n}"\nversion = "{version}"\n'
            for n in range(68)
        )

    repo.commit({"uv.lock": lock("1.0.0"), "answer": "right\n"})
    apply(prepare="sed -i s/1.0.0/1.1.0/ uv.lock", commit={"title": "chore(deps): {summary}"})
    [run] = driver.trigger()
    message = origin.git("log", "-1", "--format=%B", run["commit"])
    assert message.startswith("chore(deps): update 68 packages\n\nRan sed")
    assert message.count("from 1.0.0 to 1.1.0") == run["report"].count("from 1.0.0 to 1.1.0") == 68
