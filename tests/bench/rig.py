"""What each measurement stands on: real PostgreSQL and Redis, a home, repositories, a model."""

import contextlib
import json
import os
import statistics
import tempfile
import time
from pathlib import Path

import sqlalchemy as sa

from loopeng.queue.broker import Broker
from loopeng.service import definitions, loop_sync
from loopeng.service.changes import forge_outbox, transitions
from loopeng.service.context import Service, current_user
from loopeng.service.settings import Settings
from loopeng.service.triggers import schedule
from loopeng.store.tables import runs
from loopeng.workspace.deadline import Deadline
from tests.support.commands import Process
from tests.support.models import PRICE
from tests.support.repos import Repository
from tests.support.waiting import eventually


def seconds(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def medians(*actions, times):
    """Taken in turn, so that a busy moment on the machine falls on all of them alike."""
    rounds = [[seconds(action) for action in actions] for _ in range(times)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def apply_fleet(service, folder, **fleet):
    (folder / "fleet.yml").write_text(json.dumps(fleet))
    read = definitions.read_fleet(folder / "fleet.yml")
    found = loop_sync.apply(service, read, current_user(), Deadline())
    assert not found.problems, found.problems


class Rig(contextlib.ExitStack):
    def __init__(self, postgres, redis):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="loopeng-bench-")))
        self.env = os.environ | {
            "LOOPENG_HOME": str(self.folder / "home"),
            "LOOPENG_DATABASE_URL": postgres.new_database(),
            "LOOPENG_BROKER_URL": redis.url,
        }
        self.service = Service.open(Settings.read(self.env), may_create=True)
        self.callback(self.service.db.close)
        self._broker = Broker(redis.url)
        self._servers = postgres, redis

    def another(self):
        """With a database and a home of its own."""
        return self.enter_context(Rig(*self._servers))

    def remote(self, files, loops):
        """A bare repository of `files` files, one of which is `answer`, and the loops."""
        work = Repository(self.folder / "work")
        source = {f"src/part{n // 50}/file{n}.py": f"VALUE = {n}\n" * 100 for n in range(files - 1)}
        named = {f".loopeng/loops/{name}.md": text for name, text in loops.items()}
        work.commit({"answer": "wrong\n", **source, **named})
        work.git("clone", "--quiet", "--bare", "--no-local", ".", self.folder / "shop.git")
        return self.folder / "shop.git"

    def apply(self, api_base="http://127.0.0.1:1"):
        model = {"model": "openai/scripted", "api_base": api_base, "price": PRICE}
        fleet = {"repos": {"shop": {"url": "shop.git"}}, "models": {"scripted": model}}
        apply_fleet(self.service, self.folder, **fleet)

    def start(self, *words):
        process = Process(*words, "--json", env=self.env)
        self.callback(process.close)
        self.callback(process.stop)
        process.facts = process.started()
        return process

    def trigger(self, *names):
        queued, waiting = schedule.trigger(
            self.service, [f"shop/{name}" for name in names], current_user()
        )
        self._broker.notify(waiting)
        return queued

    def drop(self, run_id):
        """Not by `reject`, after which the loop could not propose the same diff again."""
        with self.service.db.transaction() as db:
            transitions.supersede(self.service, db, run_id, "it has been timed")
        forge_outbox.send_waiting(self.service, run_id)

    def rows(self, query):
        with self.service.db.transaction() as db:
            result = db.execute(sa.text(query) if isinstance(query, str) else query)
            return result.all() if result.returns_rows else []

    def finished(self, ids, outcome, every=0.1):
        query = sa.select(runs).where(runs.c.id.in_(ids), runs.c.state == "finished")
        eventually(lambda: len(self.rows(query)) == len(ids), 300, every=every)
        rows = self.rows(query)
        assert {run.outcome for run in rows} == {outcome}, [run.reason for run in rows]
        return rows
