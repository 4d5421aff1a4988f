"""Follows the guides to an HTTP proxy and to backups, with the installed command."""

import contextlib
import os
import re
import subprocess
from urllib.parse import urlsplit

import pytest

from tests.deploy.servers import Tinyproxy, behind_tls, make_certificate
from tests.support.forge_server import Listener
from tests.support.git_server import serving_git
from tests.support.models import DONE, bash
from tests.support.programs import ROOT, need
from tests.support.repos import FIX, Repository
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def test_git_the_model_the_forge_and_notices_go_through_a_proxy_with_a_private_authority(
    loopeng, repo, fleet, model, github, start, tmp_path, monkeypatch
):
    (site := Repository(tmp_path / "site")).commit({"answer": "wrong\n"})
    site.add_loop(maker={"model": "scripted"}, schedule="every 1h")
    site.commit({".loopeng/loops/invalid.md": "---\nlevel: L9\n---\n"})  # which sends a notice
    repo.add_loop()
    model.answers = [bash(FIX), DONE]
    hosted, certificate = github.host(repo), make_certificate(tmp_path)
    with contextlib.ExitStack() as stack:
        proxy, chat = stack.enter_context(Tinyproxy()), stack.enter_context(Listener())
        plain = {"git": stack.enter_context(serving_git(tmp_path, login=None))}
        plain |= {"model": urlsplit(model.url).netloc, "chat": urlsplit(chat.url).netloc}
        plain |= {"forge": urlsplit(hosted.entry["api"]).netloc}
        tls = {name: stack.enter_context(behind_tls(plain[name], certificate)) for name in plain}

        def secure(url, name):
            return url.replace(f"http://{plain[name]}", f"https://{tls[name]}")

        forge = hosted.entry | {"api": secure(hosted.entry["api"], "forge")}
        file = fleet(
            repos={
                "shop": {"url": hosted.url, "forge": forge},
                "site": {"url": f"https://{tls['git']}/site/.git"},
            },
            models={"scripted": model.entry | {"api_base": secure(model.url, "model")}},
            notify=[f"jsons://{tls['chat']}/"],
        )
        guide = (ROOT / "docs/how-to/use-an-http-proxy.md").read_text()
        bundles = re.findall(r"export ([A-Z_]+)=", guide)
        env = {k: v for k, v in os.environ.items() if not re.search("(?i)proxy|_CA|CERT", k)}
        env |= hosted.env | dict.fromkeys(bundles, str(certificate))
        env |= {"https_proxy": proxy.url, "http_proxy": proxy.url}
        service = start("up", "--json", "--port=0", "--fleet", file, env=env)
        service.started()
        for name in ("shop/fix", "site/fix"):
            run = loopeng.finished(loopeng.json("trigger", name)[0])
            assert run["outcome"] == "proposed", run["reason"]
        eventually(lambda: chat.requests, about=lambda: service.log)
        assert "the-proxy-password" not in service.stop().err
        assert [name for name in tls if f"CONNECT {tls[name]}" not in proxy.log] == []


def follow(program, folder, number=0):
    """Runs one of the guide's commands, as it is written there."""
    guide = (ROOT / "docs/how-to/back-up-and-restore.md").read_text()
    line = re.findall(rf"(?m)^ *({program} .*)", guide)[number]
    env = os.environ | {"PATH": f"{need(program).parent}:{os.environ['PATH']}"}
    subprocess.run(["sh", "-c", line], cwd=folder, env=env, check=True)


def test_a_backup_of_a_working_fleet_is_restored_and_the_work_goes_on(
    each_database, request, loopeng, repo, fleet, start, tmp_path, monkeypatch
):
    monkeypatch.setenv("LOOPENG_SANDBOX", "none")  # so that a maker can wait for the test
    monkeypatch.setenv("LOOPENG_LEASE_SECONDS", "5")
    repo.add_loop(
        "held",
        maker=f"until test -e {tmp_path}/go; do sleep 0.1; done; echo > held",
        gate={"ok": "true"},
    )
    for name in ("before", "after"):
        repo.add_loop(name, maker=f"{FIX}; echo > {name}")

    def up():
        (service := start("up", "--json", "--port=0", "--fleet", fleet())).started()
        return service

    def trigger(name):
        return loopeng.json("trigger", name)[0]

    service = up()
    before, held = loopeng.finished(trigger("before")), trigger("held")
    eventually(lambda: loopeng.show(held)["state"] == "running")
    follow("pg_dump" if each_database == "postgres" else "sqlite3", tmp_path)
    (tmp_path / "go").touch()
    assert {loopeng.finished(run)["outcome"] for run in (held, trigger("after"))} == {"proposed"}
    service.stop()
    repo.git("merge", "--quiet", "loopeng/before")

    monkeypatch.setenv("LOOPENG_HOME", str(home := tmp_path / "new home"))
    home.mkdir()
    if each_database == "postgres":
        empty = request.getfixturevalue("postgres_server").new_database()
        monkeypatch.setenv("LOOPENG_DATABASE_URL", empty)
        follow("pg_restore", tmp_path)
    else:
        follow("sqlite3", tmp_path, 1)
    for command in (["migrate"], ["pause", "--all"]):
        assert start(*command).wait().status == 0
    assert {run["id"] for run in loopeng.json("runs")} == {before["id"], held["id"]}
    service = up()
    assert start("resume", "--all").wait().status == 0
    eventually(lambda: loopeng.show(before)["change"] == "merged")
    for run in (held, trigger("after")):
        assert "delete the branch" in loopeng.finished(run)["reason"]
    repo.git("branch", "-D", "loopeng/held")
    assert loopeng.finished(trigger("held"))["outcome"] == "proposed"
    service.stop()
