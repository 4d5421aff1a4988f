"""`fix-tests` as `init` writes it, with real servers in real sandboxes. The model is scripted."""

import re
import sys
from dataclasses import dataclass, replace

import pytest

from loopeng.cli.demo.scripted import tool
from loopeng.cli.starter.catalogue import ENTRIES
from loopeng.cli.starter.folder import Folder
from loopeng.cli.starter.project import Project
from tests.support.models import DONE, bash
from tests.support.programs import need
from tests.support.releases import PALS, TERMINADO, WALRUS, as_repository
from tests.support.repos import FIX

COMPOSE = """\
services:
  db:
    image: postgres:16
    environment: {POSTGRES_USER: Shop-Owner, POSTGRES_PASSWORD: kV9x2LmQ7p, POSTGRES_DB: orders}
    ports: ["5433:5432"]
  cache:
    image: redis:7
    command: [redis-server, --requirepass, kV9x2LmQ7p]
  web:
    environment:
      DATABASE_URL: postgresql://web:kV9x2LmQ7p@db/orders.test
      REDIS_URL: redis://:kV9x2LmQ7p@cache/1
"""
# Each fails on a server that an earlier sandbox has written to.
CHECK = """\
import os, psycopg, redis

with psycopg.connect(os.environ.get("DATABASE_URL", "")) as db:
    db.execute("CREATE TABLE seen ()")
    print("at", *db.execute("SELECT current_user, current_database(), 'é'").fetchone())
assert redis.from_url(os.environ.get("REDIS_URL", "redis://localhost")).incr("seen") == 1
assert open("answer").read() == "right\\n"
"""


@pytest.fixture(autouse=True)
def _installed(monkeypatch):
    """Where Debian has them, the recipe must find PostgreSQL's programs by itself."""
    for folder in (need(program).parent for program in ("initdb", "redis-server")):
        if not folder.is_relative_to("/usr"):
            monkeypatch.setenv("PATH", str(folder), prepend=":")


@pytest.mark.parametrize(
    ("files", "reached"),
    [
        pytest.param({}, "at postgres postgres é", id="the manual's recipes"),
        pytest.param(
            {"compose.yml": COMPOSE},
            "at web orders.test é",
            id="from a Compose file",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_the_maker_and_the_gate_each_reach_new_servers_with_no_edit(
    loopeng, repo, model, each_real_sandbox, monkeypatch, files, reached
):
    monkeypatch.setenv("PATH", f"{sys.prefix}/bin", prepend=":")
    repo.commit({"requirements.txt": "psycopg\nredis\n", "check.py": CHECK, **files})
    [found] = Project.around(repo.path).toolchains
    # This Python has both clients already, which spares an install.
    project = Project(
        Folder.of_checkout(repo.path), "", (replace(found, setup="true", tests="python check.py"),)
    )
    file = ENTRIES["fix-tests"].render(project, "scripted")
    repo.commit({file.path: file.text})
    model.answers = [bash(f"{FIX}; python check.py && echo all $((1 + 1)) answered"), DONE]

    run = loopeng.run("fix-tests", "--fleet", model.fleet, expect="proposed")

    assert "all 2 answered" in model.prompt()
    assert reached in run["attempts"][0]["checks"][0]["output"]
    assert repo.changed(run["commit"]) == ["answer"]


@dataclass(frozen=True)
class Bug:
    release: tuple[str, str]
    services: list[str]
    file: str
    right: str
    broken: str
    failed: str  # what the suite prints with the bug
    passed: str  # and without it


BUGS = {
    "PostgreSQL": Bug(
        PALS,
        ["postgres"],
        "pals/core.py",
        "select pg_try_advisory_lock{self.shared_suffix}",
        "select pg_try_advisory_lock_shared",
        r"\d failed, \d+ passed",
        "11 passed",
    ),
    "Redis": Bug(
        WALRUS,
        ["redis"],
        "walrus/counter.py",
        "self.database.incr(self.key, incr_by)",
        "self.database.incr(self.key)",
        r"FAILED \(failures=1\)",
        r"Ran 131 tests in \S+\s+OK\b",
    ),
    "sockets and terminals": Bug(
        TERMINADO,
        [],
        "terminado/management.py",
        "len(self.terminals) >= self.max_terminals",
        "len(self.terminals) > self.max_terminals",
        r"1 failed.*50 passed",
        "51 passed",
    ),
}


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("needs", BUGS)
def test_a_bug_in_a_public_project_is_fixed_with_no_edit_to_the_loop(
    loopeng, model, each_real_sandbox, tmp_path, monkeypatch, needs
):
    bug = BUGS[needs]
    repo = as_repository(bug.release, tmp_path / "shop")
    monkeypatch.chdir(repo.path)
    original = (repo.path / bug.file).read_text()
    repo.commit({bug.file: original.replace(bug.right, bug.broken)})
    [made] = loopeng.json("init", "fix-tests", "--model", "scripted")
    assert made["services"] == bug.services
    repo.commit()
    tests = bash(f"{made['commands']['tests']} 2>&1 | tail -n 4")
    model.answers = [tests, tool("edit", path=bug.file, old=bug.broken, new=bug.right), tests, DONE]

    run = loopeng.run("fix-tests", "--fleet", model.fleet, expect="proposed")

    before, after = (model.requests[turn]["messages"][-1]["content"] for turn in (1, 3))
    [attempt] = run["attempts"]
    [gated] = (check["output"] for check in attempt["checks"] if check["name"] == "tests")
    assert re.search(bug.failed, before), before
    assert all(re.search(bug.passed, said) for said in (after, gated)), (after, gated)
    assert repo.changed(run["commit"]) == [bug.file]
    assert repo.read(run["commit"], bug.file) == original.strip()
