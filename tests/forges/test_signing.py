"""Signed commits, against a real Gitea that takes no others."""

import contextlib
import shutil
import sqlite3
import subprocess

import pytest

from tests.support.forge_server import BOT
from tests.support.gitea import Gitea
from tests.support.programs import need
from tests.support.repos import NEW_FIX

# Gitea merges into a branch that needs signatures only if it can sign the merge itself.
SIGNING = """
[repository.signing]
SIGNING_FORMAT = ssh
SIGNING_KEY = {key}.pub
SIGNING_NAME = Gitea
SIGNING_EMAIL = gitea@example.com
MERGES = always
"""


def new_key(file):
    subprocess.run([need("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", file], check=True)
    return file


@pytest.fixture
def gitea():
    server = Gitea()
    key, settings = new_key(server.folder / "signing"), server.folder / "app.ini"
    shutil.chown(key, settings.owner())
    settings.write_text(settings.read_text() + SIGNING.format(key=key))
    with server:
        yield server


@pytest.mark.timeout(200)
def test_a_forge_that_requires_signatures_takes_the_change_and_merges_it(
    gitea, repo, driver, loopeng, fleet, tmp_path, monkeypatch
):
    repo.add_loop(maker=f"{NEW_FIX}; echo correct the answer", commit={"title": "fix: {summary}"})
    there, key = gitea.host(repo), new_key(tmp_path / "key")
    for name, value in (there.env | {"SHOP_KEY": key.read_text()}).items():
        monkeypatch.setenv(name, value)
    public = key.with_suffix(".pub").read_text()
    gitea.call("operator", "POST", f"/admin/users/{BOT}/keys", title="signing", key=public)
    with contextlib.closing(sqlite3.connect(gitea.folder / "data/gitea.db")) as db, db:
        db.execute("UPDATE public_key SET verified = 1")  # its API cannot do this, only its pages
    for rule in ("main", "loopeng/*"):
        required = {"enable_push": True, "require_signed_commits": True}
        there.call("POST", "/branch_protections", rule_name=rule, **required)
    entry = {"url": there.url, "forge": there.entry, "author": f"Shop Bot <{BOT}@example.com>"}

    loopeng.json("apply", fleet(entry))
    [unsigned] = driver.trigger()
    assert (unsigned["outcome"], "set `signing_key`" in unsigned["reason"]) == ("blocked", True)

    loopeng.json("apply", fleet(entry | {"signing_key": "SHOP_KEY"}))
    [run] = driver.trigger()
    commit = there.call("GET", f"/git/commits/{run['commit']}")["commit"]
    assert commit["verification"]["verified"], commit
    assert [pull["title"] for pull in there.pulls()] == ["fix: correct the answer"]

    # Gitea points the pull request at the new name. It neither deletes nor forces such a branch.
    there.call("PATCH", "/branches/main", name="trunk")
    [merged] = loopeng.json("approve", run["id"])
    assert (merged["change"], merged["base_branch"]) == ("merged", "trunk")
