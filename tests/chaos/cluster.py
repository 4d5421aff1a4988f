"""Four workers that share no disk, two beats, PostgreSQL, Redis, and a person who reviews.

Of the repositories, `plain` gets branches and `hosted` gets pull requests. The loops of `trusted`
are at L3, and race each other to its main branch.
"""

import contextlib
import json
import os
import signal
import threading

import sqlalchemy as sa

from loopeng.domain.errors import LoopengError
from loopeng.domain.run import Level
from loopeng.service import definitions, loop_sync
from loopeng.service.context import Service, current_user
from loopeng.service.operator import levels, review
from loopeng.service.progress import ProgressListener
from loopeng.service.settings import Settings
from loopeng.store import changes, tables
from loopeng.store.database import clock
from loopeng.workspace.deadline import Deadline
from tests.chaos import network, verdict
from tests.support import faulty
from tests.support.commands import Process, is_frozen
from tests.support.github import GitHub
from tests.support.github_repository import Bare
from tests.support.repos import Repository, loop_text
from tests.support.servers import Postgres, Redis

LEASE_SECONDS = 3
_LOOPS = ("one", "two", "three")


class Node:
    """A process that is started again when it dies, as a cluster's supervisor would."""

    def __init__(self, name, words, folder, env, machine=None):
        self.name = name
        self.home, self.faults = folder / name, folder / f"{name}-faults"
        self.faults.mkdir()
        self.machine = machine
        self.process = None
        self.log = ""
        self._words = words
        self._env = env | {"LOOPENG_HOME": str(self.home)}

    def revive(self):
        if self.process is None or self.process.child.poll() is not None:
            self.close()
            program = [*(self.machine.prefix if self.machine else ()), *faulty.program(self.faults)]
            self.process = Process(*self._words, "--json", env=self._env, program=program)

    @property
    def is_serving(self):
        return self.process.child.poll() is None and self.process.has_started and not self.is_frozen

    @property
    def is_frozen(self):
        return is_frozen(self.process.child.pid)

    def signal(self, number):
        self.process.child.send_signal(number)

    def close(self):
        if self.process:
            self.log += self.process.log
            self.process.close()
            self.process = None


class Cluster(contextlib.ExitStack):
    def __init__(self, folder, can_cut):
        super().__init__()
        self._folder = folder
        self._can_cut = can_cut
        self._over = threading.Event()

    def start(self, fenced):
        host = network.SERVERS if self._can_cut else "127.0.0.1"
        self.postgres, self.redis = (
            self.enter_context(Postgres(host)),
            self.enter_context(Redis(host)),
        )
        self.forge = self.enter_context(GitHub(host))
        self.hosted = self.forge.host(self._repository("hosted"))
        os.environ.update(self.hosted.env, no_proxy=host)  # for the person too
        env = os.environ | {
            "LOOPENG_DATABASE_URL": self.postgres.new_database(),
            "LOOPENG_BROKER_URL": self.redis.url,
            "LOOPENG_LEASE_SECONDS": str(LEASE_SECONDS),
            "LOOPENG_HOME": str(self._folder / "person"),
        }
        self.service = Service.open(Settings.read(env), may_create=True)
        self._apply_fleet()
        self.beats = [Node(f"beat{n}", ["beat"], self._folder, env) for n in range(2)]
        self.workers = [
            Node(
                f"worker{n}",
                ["worker", "--slots", 3, "--grace", 1],
                self._folder,
                env,
                self._machine(n),
            )
            for n in range(4)
        ]
        for node in (*self.beats, *self.workers):
            self.callback(node.close)
            if not fenced:
                (node.faults / "unfenced").touch()
            node.revive()
        person = threading.Thread(target=self._review, daemon=True)
        person.start()
        self.callback(person.join)
        self.callback(self._over.set)

    def count(self, condition):
        """Of the rows of the condition's table. None while the database is down."""
        with contextlib.suppress(LoopengError), self.service.db.transaction(read_only=True) as db:
            return db.execute(sa.select(sa.func.count()).where(condition)).scalar()
        return None

    def hurry_posts(self):
        """What a dead worker was about to tell the forge would wait half a minute or more."""
        with contextlib.suppress(LoopengError), self.service.db.transaction() as db:
            db.execute(sa.update(tables.posts).values(next_try=clock(db)))

    def stop_firing(self):
        for beat in self.beats:
            beat.close()

    def stop_working(self):
        self._over.set()
        for worker in self.workers:
            worker.signal(signal.SIGTERM)
        return [worker.process.wait().status for worker in self.workers]

    def _apply_fleet(self):
        plain, trusted = self._repository("plain"), Bare(self._folder / "trusted.git")
        source = self._repository("trusted", level="L3", allow={"paths": ["answer", "nonce-*"]})
        source.git("clone", "--quiet", "--bare", "--template=", ".", trusted.path)
        self.repos = [plain, self.hosted.bare, trusted]
        for repo in self.repos:
            verdict.log_pushes(repo)
        entries = {
            "plain": {"url": str(plain.path)},
            "hosted": {"url": self.hosted.url, "forge": self.hosted.entry},
            "trusted": {"url": str(trusted.path), "max_level": "L3"},
        }
        fleet = self._folder / "fleet.yml"
        fleet.write_text(json.dumps({"repos": entries}))
        loop_sync.apply(self.service, definitions.read_fleet(fleet), current_user(), Deadline())
        for name in (f"trusted/{loop}" for loop in _LOOPS):
            levels.promote(self.service, name, Level.L3, verdict.PERSON, "a drill", force=True)

    def _repository(self, name, **keys):
        repo, files = Repository(self._folder / name), {"answer": "wrong\n"}
        for loop in _LOOPS:
            maker = verdict.maker(f"nonce-{loop}")
            files[f".loopeng/loops/{loop}.md"] = loop_text(maker=maker, schedule="every 2s", **keys)
        repo.commit(files)
        return repo

    def _machine(self, number):
        return (
            self.enter_context(contextlib.closing(network.Machine(number)))
            if self._can_cut
            else None
        )

    def _review(self):
        """Decides on each change, so that its loop makes another."""
        while not self._over.wait(0.3):
            with contextlib.suppress(LoopengError):
                with self.service.db.transaction(read_only=True) as db:
                    waiting = [changes.get(db, row.id) for row in changes.all_open(db)]
                for change in waiting:
                    self._decide(change)

    def _decide(self, change):
        with contextlib.suppress(LoopengError):
            if change.loop.repo == "trusted":  # two rejections would demote it
                review.approve(
                    self.service, change.id, verdict.PERSON, ProgressListener(), Deadline()
                )
            else:
                review.reject(self.service, change.id, verdict.PERSON, "not today")
