"""The Compose file, really run. Only the model is scripted, and Grafana is left out."""

import contextlib
import functools
import http.server
import json
import sys
import threading
import urllib.parse

import httpx
import pytest

from loopeng.cli.demo.scripted import scripted_model, tool
from tests.deploy.installation import FILES, Installation, build_images
from tests.deploy.network import TEST_HOST, loopback_for_containers
from tests.deploy.podman import call, own_podman
from tests.support.git_server import LOGIN, serving_git
from tests.support.models import DONE, PRICE, bash
from tests.support.programs import TOOLS
from tests.support.releases import as_repository
from tests.support.servers import free_port
from tests.support.waiting import eventually

PGSPECIAL = ("pgspecial==2.2.1", "da6c7fcc7bef7bb0132dc2046f74ec6513b1fe6f0c80e5528d630d14b7c4849d")
FILE = "pgspecial/dbcommands.py"
# The tests that show this bug are skipped where there is no PostgreSQL.
RIGHT = """SQL("!~ '^pg_' AND n.nspname <> 'information_schema'")"""
BROKEN = """SQL("!~ '^pg_' AND n.nspname <> 'information-schema'")"""
REPOS = ("one", "two")


def script(request):
    """Asks the service a question, fixes the bug, and is done."""
    turn = sum(message["role"] == "assistant" for message in request["messages"])
    answers = [
        bash("psql -Atc \"SELECT 'the answer is ' || 6 * 7\""),
        tool("edit", path=FILE, old=BROKEN, new=RIGHT),
        DONE,
    ]
    return answers[turn]


def broken_project(loopeng, path, monkeypatch):
    """With `fix-tests` as `init` writes it, but for its schedule and its pool."""
    repo = as_repository(PGSPECIAL, path)
    monkeypatch.chdir(path)
    loopeng.json("init", "fix-tests", "--model", "scripted")
    loop = path / ".loopeng/loops/fix-tests.md"
    loop.write_text(loop.read_text().replace('"0 3 * * *"', "every 20s\npool: databases"))
    repo.commit({FILE: (path / FILE).read_text().replace(RIGHT, BROKEN)})
    return repo


def wheels_for(repo):
    folder = TOOLS / "packages" / PGSPECIAL[0]
    if not folder.exists():
        # A later ruff has rules that the project does not meet.
        wanted = [PGSPECIAL[0].replace("==", "[dev]=="), "ruff==0.11.7", "setuptools"]
        wanted += ["setuptools-scm", f"--requirement={repo.path}/requirements-dev.txt"]
        call(sys.executable, "-m", "pip", "wheel", f"--wheel-dir={folder}.part", *wanted)
        folder.with_name(f"{folder.name}.part").rename(folder)
    return folder


@contextlib.contextmanager
def serving_files(folder):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def write_fleet(compose, git, packages, model):
    variables = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": packages, "PIP_TRUSTED_HOST": TEST_HOST}
    variables["LANG"] = "en_US.UTF-8"  # two of its tests expect it
    fleet = {
        "repos": {name: {"url": f"http://{git}/{name}", "vars": variables} for name in REPOS},
        "models": {"scripted": {"model": "openai/scripted", "api_base": model, "price": PRICE}},
    }
    (compose.folder / "fleet").mkdir()
    files = {
        "fleet/fleet.yml": json.dumps(fleet),
        "secrets/git/credentials": f"http://{LOGIN}@{git}",
    }
    for name, text in files.items():
        (compose.folder / name).write_text(text.replace("127.0.0.1", TEST_HOST))


@pytest.mark.slow
@pytest.mark.timeout(3000)
def test_beat_fires_two_workers_fix_a_project_that_needs_postgres_and_prometheus_counts_it(
    compose, loopeng, tmp_path, monkeypatch
):
    repos = [broken_project(loopeng, tmp_path / name, monkeypatch) for name in REPOS]
    wheels = wheels_for(repos[0])
    override = compose.folder / FILES[1]  # with one slot each, both workers are needed
    override.write_text(override.read_text().replace('--slots, "4"', '--slots, "1"'))
    requests = []

    with contextlib.ExitStack() as stack:
        podman = stack.enter_context(own_podman())
        build_images(podman, compose)
        stack.enter_context(loopback_for_containers())
        write_fleet(
            compose,
            stack.enter_context(serving_git(tmp_path)),
            stack.enter_context(serving_files(wheels)),
            stack.enter_context(scripted_model(lambda one: requests.append(one) or script(one))),
        )
        port = str(free_port())
        up = stack.enter_context(
            Installation(podman, compose, FLEET_FOLDER="./fleet", WEB_PORT=port)
        )
        services = ["beat", "web", "worker", "worker-databases", "prometheus"]
        up("up", "--detach", "--no-build", "--wait", "--scale=worker-databases=2", *services)
        assert httpx.get(f"http://127.0.0.1:{port}/healthz", trust_env=False).is_success

        workers = up.containers("worker-databases")

        def logs():
            return "\n".join(map(up.log, workers))

        def results():
            """Each worker's runs that did something."""
            lines = [map(json.loads, up.log(worker).splitlines()) for worker in workers]
            found = [
                [one for one in log if one.get("outcome", "skipped") != "skipped"] for log in lines
            ]
            return all(found) and found

        first = [found[0] for found in eventually(results, 1200, logs, every=5)]
        runs = [up.loopeng("show", one["run"])[0] for one in first]
        assert [run["outcome"] for run in runs] == ["proposed"] * 2, json.dumps(runs, indent=1)
        assert {run["repo"] for run in runs} == set(REPOS)
        assert {(run["trigger"], run["sandbox"]) for run in runs} == {("schedule", "landlock")}
        assert sum("the answer is 42" in str(one["messages"][-1]) for one in requests) == 2
        for repo in repos:
            assert repo.changed("loopeng/fix-tests") == [FILE]
            assert RIGHT in repo.read("loopeng/fix-tests", FILE)
        for worker in workers:
            assert not json.loads(up.log(worker).splitlines()[0])["sandbox_lacks"]

        def scraped(query):
            url = f"http://127.0.0.1:9090/api/v1/query?query={urllib.parse.quote(query)}"
            answer = podman("exec", *up.containers("prometheus"), "wget", "-qO-", url)
            return [one["value"][1] for one in json.loads(answer)["data"]["result"]]

        proposed = 'sum(loopeng_runs_total{outcome="proposed"})'
        eventually(lambda: scraped(proposed) == ["2"], about=lambda: scraped("up"), every=3)
        assert scraped('loopeng_workers{pool="databases"}') == ["2"]

        up("down", "--volumes")
        assert podman("ps", "--all", "--quiet") == ""
