"""Unusual repositories: each one works, or is refused with a clear message."""

import getpass
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.git_server import LOGIN, serving_git
from tests.support.programs import need
from tests.support.repos import FIX, Repository, loop_text

STORED_AS = {
    "*.bat text eol=crlf": b"echo one\r\necho two\r\n",
    "*.bat text": b"echo one\r\necho two\n",
    "*.bat ident": b"$Id: from another system $\n",
    "*.bat working-tree-encoding=UTF-16": "echo one\n".encode("utf-16"),
    "*.bat working-tree-encoding=UTF-32": b"caf\xe9\n",
}


@pytest.mark.parametrize("rule", STORED_AS)
def test_a_file_whose_bytes_are_as_they_were_checked_out_joins_no_change(loopeng, repo, rule):
    maker = f"sed -i s/shop/note/ *; {FIX}"
    repo.add_loop(maker=maker, files={"start.bat": STORED_AS[rule], "name": "shop\n"})
    repo.write({".gitattributes": rule})
    repo.git("add", ".gitattributes")
    repo.git("commit", "-qm", "Add a rule")
    loopeng.run(expect="proposed")
    assert repo.changed("loopeng/fix") == ["answer", "name"]


def test_a_makers_new_rule_converts_only_the_files_that_it_edits(loopeng, repo):
    maker = f"echo '* text' > .gitattributes; sed -i s/shop/note/ *; chmod +x run; {FIX}"
    files = {"same": "a\r\n", "run": "b\r\n", "name": "shop\r\n"}
    repo.add_loop(maker=maker, files=files, allow={"gate_edits": True})
    loopeng.run(expect="proposed")
    assert repo.changed("loopeng/fix") == [".gitattributes", "answer", "name", "run"]
    assert repo.git("cat-file", "-s", "loopeng/fix:name") == "5"
    assert repo.git("ls-tree", "loopeng/fix", "run").split()[:3:2] == ["100755", repo.tip("@:run")]


def test_a_shallow_clone_with_another_default_branch_and_an_odd_name(loopeng, repo, tmp_path):
    repo.add_loop("caffè lungo", maker=f"git log --oneline; {FIX}; touch 'né ici'")
    repo.git("branch", "--move", "trunk")
    repo.git("clone", "--quiet", "--depth=1", f"file://{repo.path}", tmp_path / "Mon Café")
    clone = Repository(tmp_path / "Mon Café")
    run = loopeng.run("caffè lungo", "--repo", clone.path, expect="proposed")
    assert (run["repo"], run["base_branch"], len(run["report"].splitlines())) == (
        "Mon Café",
        "trunk",
        1,
    )
    clone.commit({"other": ""})
    loopeng.json("approve", run["id"])
    assert (clone.path / "né ici").exists()


def test_a_partial_clone_is_refused_by_name(loopeng, repo, tmp_path):
    repo.add_loop(files={"answer": "still wrong"})
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("clone", "--quiet", "--filter=blob:none", f"file://{repo.path}", tmp_path / "partial")
    assert "partial clone" in loopeng("run", "fix", "--repo", tmp_path / "partial").refusal(2)


def test_a_monorepos_subfolder_is_reached_from_the_top(loopeng, repo, fleet, monkeypatch):
    keys = {"maker": f"cd web && {FIX}", "gate": {"tests": "cd web && grep right answer"}}
    repo.add_loop(
        **keys, allow={"paths": "web/**"}, files={"web/.loopeng/loops/own.md": loop_text()}
    )
    monkeypatch.chdir(repo.path / "web")
    loopeng.run(expect="proposed")
    for command in (["run", "own"], ["validate"]):
        assert "at the top of a repository" in loopeng(*command).refusal(2)
    assert "only a folder of the repository" in loopeng("apply", fleet({"url": "shop/web"})).err


def test_a_rule_that_commits_be_signed_is_named(loopeng, repo):
    repo.add_loop()
    repo.write({".git/hooks/pre-receive": "#!/bin/sh\necho Commits need signatures >&2; exit 1"})
    assert "set `signing_key` and `author`" in loopeng.run(expect="blocked")["reason"]


@pytest.fixture
def bare(repo, tmp_path):
    repo.add_loop()
    repo.git("clone", "--quiet", "--bare", ".", tmp_path / "store.git")
    return tmp_path / "store.git"


def test_a_private_remote_over_http_takes_the_users_own_credentials(
    loopeng, bare, tmp_path, monkeypatch
):
    with serving_git(tmp_path) as host:
        url = f"http://{host}/store.git"
        assert "check its address and credentials" in loopeng("run", "fix", "--repo", url).refusal(
            1
        )
        (tmp_path / "saved").write_text(f"http://{LOGIN}@{host}\n")
        (tmp_path / "config").write_text(f"[credential]\nhelper = store --file {tmp_path}/saved\n")
        monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
        loopeng.json("approve", loopeng.run("fix", "--repo", url, expect="proposed")["id"])


def test_a_private_remote_over_ssh_takes_the_users_own_key(loopeng, bare, tmp_path, monkeypatch):
    for name in ("host", "user", "stranger"):
        subprocess.run(
            ["ssh-keygen", "-qN", "", "-t", "ed25519", "-f", tmp_path / name], check=True
        )
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    settings = f"-oAuthorizedKeysFile={tmp_path}/user.pub -oStrictModes=no -oUsePAM=yes"
    server = f"{need('sshd')} -i -f /dev/null -h {tmp_path}/host {settings}"
    (tmp_path / "config").write_text(
        f"ProxyCommand {server}\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n"
        "IdentitiesOnly yes\nKexAlgorithms curve25519-sha256\nPreferredAuthentications publickey\n"
    )
    ssh = f"ssh -F {tmp_path}/config"
    url = f"{getpass.getuser()}@forge.test:{bare}"
    monkeypatch.setenv("GIT_SSH_COMMAND", f"{ssh} -i {tmp_path}/stranger")
    assert "Permission denied" in loopeng("run", "fix", "--repo", url).refusal(1)
    monkeypatch.setenv("GIT_SSH_COMMAND", f"{ssh} -i {tmp_path}/user")
    assert loopeng.run("fix", "--repo", url, expect="proposed")["repo"] == "store"
