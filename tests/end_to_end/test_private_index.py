"""Real package managers, in real sandboxes, against an index that requires a password."""

import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from loopeng.workspace.egress.upstream import BUNDLE_VARIABLES
from tests.support import programs
from tests.support.models import DONE, bash
from tests.support.private_index import AUTHORIZATION, PASSWORD, USER, PrivateIndex
from tests.support.repos import ANSWER_IS_RIGHT, FIX
from tests.support.sites import Site, company_proxy, sites_authority

SECRETS = (PASSWORD, AUTHORIZATION.removeprefix("Basic "))
# The brackets keep the secret itself out of the command.
PATTERN = "|".join("".join(f"[{letter}]" for letter in secret) for secret in SECRETS)
# If the checkout is under /tmp, a sandbox's /tmp also shows the tests' own, large, environment.
SEES_SECRET = f"""{{ env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline;
    find -H . ~ "$TMPDIR" "$(dirname "${{SSL_CERT_FILE:-.}}")" \
        -path {shlex.quote(sys.prefix)} -prune -o -type f -exec grep -haE '{PATTERN}' {{}} +
}} 2>/dev/null | grep -aqE '{PATTERN}'"""
PYPROJECT = """\
[project]
name = "shop"
version = "1"
requires-python = ">=3.11"
dependencies = ["rates"]

[[tool.uv.index]]
name = "private"
url = "URL/simple"
default = true
"""
PYTHON = {"shop.py": "from rates import VAT\n", "check.py": "import shop\n"}
PIP_LOCK = r"""d=$(mktemp -d) && python -m pip download -q -d $d -r requirements.in &&
    ls $d | sed 's/-/==/; s/-.*//' > requirements.txt"""


@dataclass
class Project:
    """One that uses `VAT` of the package `rates`. Version 2 moves it to the package `taxes`."""

    files: dict
    upgrade: str
    setup: str
    check: str
    fix: str
    changed: list
    locked: str  # in the lock file, which is the last of `changed`, after the fix


PROJECTS = {
    "uv": Project(
        files={"pyproject.toml": PYPROJECT, **PYTHON},
        upgrade="uv lock --upgrade",
        setup="uv sync --locked",
        check=".venv/bin/python check.py",
        fix="uv add taxes && sed -i s/rates/taxes/ shop.py",
        changed=["pyproject.toml", "shop.py", "uv.lock"],
        locked="URL/files/taxes-1.0.0-py3-none-any.whl",
    ),
    "pip": Project(
        files={"requirements.in": "rates\n", **PYTHON},
        upgrade=PIP_LOCK,
        setup="rm -rf .venv && python -m pip install --target .venv -r requirements.txt",
        check="PYTHONPATH=.venv python check.py",
        fix=f"echo taxes >> requirements.in && {PIP_LOCK} && sed -i s/rates/taxes/ shop.py",
        changed=["requirements.in", "shop.py", "requirements.txt"],
        locked="taxes==1.0.0",
    ),
    "npm": Project(
        files={
            "package.json": '{"name": "shop", "dependencies": {"rates": "*"}}\n',
            ".npmrc": "registry=URL/npm/\naudit=false\nupdate-notifier=false\n",
            "app.js": "module.exports = require('rates').VAT\n",
            "check.js": "require('./app').toFixed()\n",
        },
        upgrade="npm update --package-lock-only",
        setup="npm ci",
        check="node check.js",
        fix="npm install taxes && sed -i s/rates/taxes/ app.js",
        changed=["app.js", "package.json", "package-lock.json"],
        locked="URL/npm/taxes/-/taxes-1.0.0.tgz",
    ),
}


@pytest.fixture(autouse=True)
def _worker(tmp_path, monkeypatch):
    (tmp_path / "sites.pem").write_text(sites_authority().certificate)
    # Only this authority, because each command would spend longer loading the system's.
    for name in BUNDLE_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", "")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "sites.pem"))
    monkeypatch.setenv("INDEX_AUTH", AUTHORIZATION)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")


@pytest.fixture
def index():
    with PrivateIndex() as server:
        yield server


@pytest.fixture
def other():
    with Site() as server:
        yield server


def entry(index):
    return {"hosts": [index.host], "credentials": {index.host: "INDEX_AUTH"}}


def pip_settings(index):
    return {"PIP_INDEX_URL": f"{index.url}/simple", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}


def commit_locked(repo, project, index):
    """Commits the project as its author would, with a lock file for `rates` 1."""
    index.publish("rates", "1.0.0", VAT=20)
    repo.write({name: text.replace("URL", index.url) for name, text in project.files.items()})
    author = {
        "PATH": os.environ["PATH"],
        "HOME": str(repo.path.parent / "author"),
        **dict.fromkeys(("SSL_CERT_FILE", "PIP_CERT", "npm_config_cafile"), "../sites.pem"),
        **pip_settings(index),
    }
    index.is_open = True
    subprocess.run(project.upgrade, shell=True, check=True, env=author)
    index.is_open = False
    index.seen.clear()
    repo.commit({".gitignore": ".venv\nnode_modules\n__pycache__\n"})


def fetch(url):
    program = f"import urllib.request as r; r.urlopen({url!r}, timeout=30)"
    return f"python -I -c {shlex.quote(program)}"


@pytest.mark.parametrize(
    ("tool", "sandbox"),
    [("uv", "bubblewrap"), ("uv", "landlock"), ("pip", "bubblewrap"), ("npm", "bubblewrap")],
)
def test_a_bump_that_the_maker_must_lock_again_is_proposed_and_no_command_sees_the_password(
    loopeng, start, repo, fleet, home, index, monkeypatch, tool, sandbox
):
    for program in {"bubblewrap": ["bwrap"]}.get(sandbox, []) + ["npm"] * (tool == "npm"):
        programs.need(program)
    monkeypatch.setenv("LOOPENG_SANDBOX", sandbox)
    commit_locked(repo, project := PROJECTS[tool], index)
    index.publish("rates", "2.0.0")
    index.publish("taxes", "1.0.0", VAT=20)
    repo.add_loop(
        setup={"run": f"{project.setup} && ! {SEES_SECRET}", "inputs": project.changed[-1:]},
        prepare=f"{project.upgrade} && ! {SEES_SECRET}",
        maker=f"! {SEES_SECRET} && {project.fix}",
        gate={"works": f"{project.check} && ! {SEES_SECRET}"},
        allow={"hosts": [index.host]},
        attempts=1,
    )
    # In a process of its own, which has the password in its /proc/PID/environ.
    file = fleet(entry(index) | {"vars": pip_settings(index)})
    done = start("run", "fix", "--fleet", file, "--json").wait()

    run = loopeng.show(done.objects[-1])
    assert run["outcome"] == "proposed", run["reason"]
    assert [attempt["passed"] for attempt in run["attempts"]] == [False, True]
    assert repo.changed(run["commit"]) == sorted(project.changed)
    lock = repo.read(run["commit"], project.changed[-1])
    assert project.locked.replace("URL", index.url) in lock
    assert "2.0.0" in lock
    assert "127.0.0.1" not in lock
    assert all(seen.authorization == [AUTHORIZATION] for seen in index.seen)
    kept = b"".join(file.read_bytes() for file in home.rglob("*") if file.is_file())
    record = f"{done}{run}{lock}".encode() + kept
    assert [secret for secret in (*SECRETS, "[INDEX_AUTH]") if secret.encode() in record] == []


def test_the_search_for_the_password_finds_one_that_setup_is_given(loopeng, repo, fleet):
    repo.add_loop(setup={"run": SEES_SECRET, "inputs": []})
    loopeng.run("fix", "--fleet", fleet({"secrets": ["INDEX_AUTH"]}), expect="proposed")


@pytest.mark.parametrize("way", ["credentials", "secrets"])
def test_an_upgrade_that_breaks_nothing_is_proposed_with_no_maker(
    loopeng, repo, fleet, monkeypatch, way
):
    project = PROJECTS["uv"]
    with PrivateIndex(tls=way == "credentials") as index:
        commit_locked(repo, project, index)
        index.publish("rates", "1.1.0", VAT=21)
        gate = {"works": project.check}
        repo.add_loop(setup=project.setup, prepare=project.upgrade, gate=gate, maker="false")
        monkeypatch.setenv("UV_INDEX_PRIVATE_PASSWORD", PASSWORD)
        with_secrets = {
            "secrets": ["UV_INDEX_PRIVATE_PASSWORD"],
            "vars": {"UV_INDEX_PRIVATE_USERNAME": USER},
        }
        file = fleet(entry(index) if way == "credentials" else with_secrets)
        run = loopeng.run("fix", "--fleet", file, expect="proposed")
    assert [attempt["maker"] for attempt in run["attempts"]] == ["prepare"]
    assert f"{index.url}/files/rates-1.1.0" in repo.read(run["commit"], "uv.lock")


def test_a_refused_host_is_named_in_the_failure_and_in_the_runs_logs(loopeng, repo, index, other):
    gate = {"tests": f"{ANSWER_IS_RIGHT} && {fetch(other.url)} 2>/dev/null"}
    repo.add_loop(gate=gate, allow={"hosts": [index.host]}, attempts=1)
    run = loopeng.show(loopeng.run(expect="rejected"))
    assert other.host in run["reason"]
    assert f"{other.host}: it is not under `allow.hosts`" in str(run["logs"])
    assert other.seen == []


@pytest.mark.parametrize("value", ["Bearer a-wrong-token", None])
def test_a_wrong_or_missing_password_blocks_the_run_before_any_model_call(
    loopeng, repo, fleet, model, index, monkeypatch, value
):
    monkeypatch.setenv("INDEX_AUTH", value) if value else monkeypatch.delenv("INDEX_AUTH")
    model.answers = [bash(FIX), DONE]
    repo.add_loop(maker={"model": "scripted"}, allow={"hosts": [index.host]})
    file = fleet(entry(index), models={"scripted": model.entry})
    run = loopeng.run("fix", "--fleet", file, expect="blocked")
    assert "INDEX_AUTH" in run["reason"]
    assert index.host in run["reason"]
    assert (model.requests, run["attempts"]) == ([], [])


def test_the_fleets_hosts_limit_setup(loopeng, repo, fleet, index, other):
    repo.add_loop(setup=f"{fetch(other.url)} 2>/dev/null", allow={"hosts": [other.host]})
    run = loopeng.run("fix", "--fleet", fleet({"hosts": [index.host]}), expect="blocked")
    assert other.host in run["reason"]
    assert other.seen == []
    loopeng.run("fix", "--fleet", fleet({"hosts": [other.host]}), expect="proposed")
    assert other.seen


def test_a_listed_host_is_reached_only_through_the_proxy(loopeng, repo, other, each_real_sandbox):
    directly = f"env -u http_proxy -u HTTP_PROXY {fetch(f'{other.url}/directly')}"
    maker = f"{fetch(f'{other.url}/by-proxy')} && ! {directly} && {FIX}"
    repo.add_loop(maker=maker, allow={"hosts": [other.host]}, attempts=1)
    loopeng.run(expect="proposed")
    assert [seen.path for seen in other.seen] == ["/by-proxy"]


@pytest.mark.parametrize("login", ["", "me:a-long-proxy-password@"])
def test_setup_gets_the_workers_proxy_and_a_maker_gets_no_password(
    loopeng, repo, other, monkeypatch, login
):
    with company_proxy() as company, Site(tls=True) as secure:
        monkeypatch.delenv("no_proxy")
        monkeypatch.setenv("HTTPS_PROXY", f"http://{login}{company.host}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        gets = [secure.url, secure.url.replace("localhost", "127.0.0.1")]
        run = " && ".join(f"SSL_CERT_FILE=sites.pem {fetch(url)}" for url in gets)
        repo.add_loop(
            setup={"run": run, "inputs": ["sites.pem"]},
            maker=f"! env | grep -q 'proxy-pass[w]ord' && {FIX}",
            allow={"network": True},
            files={"sites.pem": sites_authority().certificate},
        )
        loopeng.run(expect="proposed")
    assert {seen.path for seen in company.seen} == {secure.host}
    assert len(secure.seen) == 2 * len(company.seen)
