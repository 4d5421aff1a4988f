"""A database that a released version wrote opens, whole, in this one."""

import contextlib
import json
import sqlite3
import subprocess
from decimal import Decimal

import psycopg
import pytest

from loopeng.store import incidents, tables
from tests.store.record_release import FOLDER, RELEASED
from tests.support.repos import Repository
from tests.support.working import Driver, outcomes


@pytest.fixture
def later_rows():
    """Statements that add to the release's data."""
    return ""


@pytest.fixture(params=sorted(RELEASED.glob("*.json")), ids=lambda file: file.stem)
def shown(request, tmp_path, home, loopeng, later_rows):
    """Restores a release's repository and database, and migrates. Returns what it had shown."""
    recorded = json.loads(request.param.read_text().replace(FOLDER, str(tmp_path)))
    repo, sql = Repository(tmp_path / "shop"), "\n".join(recorded["sql"])
    history = "\n".join([*recorded["git"], ""]).encode()
    subprocess.run(["git", "fast-import", "--quiet"], cwd=repo.path, input=history, check=True)
    repo.git("reset", "--hard")
    if request.param.stem.endswith("postgres"):
        with psycopg.connect(request.getfixturevalue("postgres")) as db:
            db.execute(f"{sql}\nSET search_path = public; {later_rows}")
    else:
        home.mkdir()
        with contextlib.closing(sqlite3.connect(home / "loopeng.db")) as db:
            db.executescript(sql + later_rows)
    assert loopeng.json("migrate")[0]["changed"]
    return recorded["shown"]


def with_keys_of(old, new):
    """Returns `new` without the keys that were added since `old`."""
    if isinstance(old, dict):
        return {key: with_keys_of(old[key], new[key]) for key in old}
    if isinstance(old, list):
        return [with_keys_of(*pair) for pair in zip(old, new, strict=True)]
    return new


def test_it_shows_all_that_the_release_showed(shown, loopeng, scrape):
    assert len(shown) == 10
    for one in shown:
        assert with_keys_of(one["output"], loopeng.json(*one["command"])) == one["output"]
    metrics = scrape()
    assert metrics("loopeng_runs_total") == 6
    assert metrics("loopeng_changes_total", fate="merged") == 2
    assert metrics("loopeng_lines_merged_unread_total") == 1
    assert metrics("loopeng_loop_paused", loop="paused") == 1
    assert metrics("loopeng_loop_level", loop="landed") == 3


def test_the_work_that_the_release_left_goes_on(shown, loopeng):
    [waiting] = loopeng.json("inbox")
    assert loopeng.json("approve", waiting["id"])[0]["change"] == "merged"
    driver = Driver(loopeng)
    assert outcomes(run for run in driver.step() if run["loop"] == "queued") == ["proposed"]
    assert "not wanted: é" in loopeng.run("shop/closed", expect="rejected")["reason"]
    driver.service.db.close()


@pytest.mark.parametrize("shown", sorted(RELEASED.glob("0005-*")), indirect=True)
def test_a_team_starts_with_the_runs_and_the_spending_of_its_repositories(shown, loopeng):
    driver, runs = Driver(loopeng), loopeng.json("runs")
    with driver.service.db.transaction() as db:
        accounts = db.execute(tables.team_accounts.select()).all()
    [paid] = [run for run in runs if run["cost_usd"]]
    assert {run["owner"] for run in runs} == {"payments"}
    periods = paid["started_at"][:7], paid["started_at"][:10]
    spent = Decimal(str(paid["cost_usd"]))
    assert sorted(accounts) == [(period, "payments", spent) for period in periods]
    driver.service.db.close()


_TOLD = "INSERT INTO signals SELECT id, 'blocked', '[]' FROM loops WHERE name = 'closed';"


@pytest.mark.parametrize("later_rows", [_TOLD], ids=["blocked"])
@pytest.mark.parametrize("shown", sorted(RELEASED.glob("000[12]-*")), indirect=True)
def test_a_signal_that_the_release_had_told_is_not_told_again(shown, loopeng):
    driver = Driver(loopeng)
    with driver.service.db.transaction() as db:
        [(key, told)] = incidents.every(db).items()
    assert (key, told.is_announced) == ("loop shop/closed blocked", True)
    driver.notices()
    with driver.service.db.transaction() as db:
        assert incidents.every(db) == {}
    driver.service.db.close()
