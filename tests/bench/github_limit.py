"""Counts the requests of a simulated hour on the stand-in for GitHub.

The polls, git and the requests are real. Only the clock is moved, which needs SQLite.
"""

import contextlib
import os
import random
import re
from collections import Counter
from datetime import UTC, datetime, timedelta
from functools import partial
from unittest import mock

import sqlalchemy as sa

from loopeng.forges import http
from loopeng.forges.etags import EtagCache
from loopeng.forges.github import app
from loopeng.forges.registry import forge_for
from loopeng.service.background import repo_poller
from loopeng.service.changes import forge_outbox, reconcile
from loopeng.service.context import Service, current_user
from loopeng.service.runs.worker import Worker
from loopeng.service.settings import Settings
from loopeng.service.triggers import events, schedule
from loopeng.store import changes, outages, tables
from loopeng.workspace.deadline import Deadline
from tests.bench.many_repos import add_commit, apply_repos, copy_change, own_file_loop
from tests.support.github import GitHub
from tests.support.github_repository import Bare
from tests.support.repos import loop_text

_HOUR, _RESTART_AT, _WORKERS = 3600, 600, 3
_OLDEST = timedelta(days=14)
# How often each thing happens in an hour, for each repository.
_RATES = {"commit": 1, "issue": 0.25, "comment": 0.25, "pull": 0.1, "merge": 0.1}


class Clock(datetime):
    """It stands still until it is set."""

    at = None

    @classmethod
    def now(cls, zone=UTC):
        return cls.at

    @classmethod
    def text(cls):
        return f"{cls.now():%Y-%m-%dT%H:%M:%SZ}"


class SimulatedWorker:
    """A poller with the ETags and the App's tokens that a process of its own would have."""

    def __init__(self, service):
        self._service, self._etags, self._tokens = service, EtagCache(), {}
        self._poller = repo_poller.RepoPoller(service, Deadline(), of_watched=True)

    def in_its_process(self):
        stack = contextlib.ExitStack()
        stack.enter_context(mock.patch.object(http, "_etags", self._etags))
        stack.enter_context(mock.patch.object(app, "_tokens", self._tokens))
        return stack

    def work(self, after_seconds, most):
        for key, (token, until) in self._tokens.items():
            self._tokens[key] = token, until - after_seconds
        with self.in_its_process(), mock.patch.object(repo_poller, "_BATCH", most):
            self._poller.start_due()
            for thread in self._poller._busy.values():
                thread.join()
            events.process_events(self._service, Deadline())
            forge_outbox.send_waiting(self._service)


class World:
    """Repositories that listen for a label, each with two or three open pull requests."""

    def __init__(self, rig, github, size):
        self.pick, self.later = random.Random(size), []
        env = {name: value for name, value in rig.env.items() if not name.endswith("_URL")}
        self.service = service = Service.open(Settings.read(env), may_create=True)
        rig.callback(service.db.close)
        wanted = [{"on": "issues.labeled", "label": "agent"}]
        listener = loop_text(events=wanted, level="L1", gate=None, maker="true")
        model = Bare(rig.remote(5, {n: own_file_loop(n) for n in "abc"} | {"on-label": listener}))
        apply_repos(service, rig.folder, {"model": {"url": str(model.path)}})
        schedule.trigger(service, [f"model/{name}" for name in "abc"], current_user())
        Worker(service, 1, "default").run_waiting()
        reconcile.for_worker(service, "model", str(model.path), None, Deadline())
        with service.db.transaction() as db:
            self.models = changes.open_in_repo(db, "model", str(model.path))
        self.repos = {}
        for number in range(size):
            model.git("remote", "remove", "origin")
            self.repos[f"shop{number}"] = there = github.host(model)
            there.protect(checks=["ci"])
        forge = {"kind": "github", "api": github.api, "app": {"id": 42, "key": "BENCH_APP_KEY"}}
        entries = {name: {"url": one.url, "forge": forge} for name, one in self.repos.items()}
        apply_repos(service, rig.folder, entries)
        self.with_room = list(self.repos)[::2]
        for name in self.repos:
            for change in self.models[: 2 if name in self.with_room else 3]:
                self._add_old_pull(name, change)
        self.with_room, self.unmerged = iter(self.with_room), iter(list(self.repos)[::-1])

    def _add_old_pull(self, name, change):
        there, age = self.repos[name], _OLDEST * self.pick.random()
        read_at = Clock.now() - min(age / 5, timedelta(hours=6)) * self.pick.random()
        with mock.patch.object(Clock, "at", Clock.at - age):
            number = there.open_pull(change.branch, "main", "A change")
            self._run_ci(there, change, "success")
            self._record(name, change, pull=number, forge_read_at=read_at)

    def _record(self, name, change, **values):
        with self.service.db.transaction() as db:
            copy_change(db, change.id, name, pushed_at=Clock.now(), **values)

    def _run_ci(self, there, change, conclusion):
        jobs = {"ci": conclusion}
        there.run_workflow(change.head, change.branch, "CI", jobs, conclusion=conclusion)

    def commit(self):
        add_commit(self.pick.choice(list(self.repos.values())).bare, "notes")

    def issue(self):
        there = self.pick.choice(list(self.repos.values()))
        there.open_issue("A task", labels=["agent"])

    def comment(self):
        self.pick.choice(list(self.repos.values())).comment(1, "I will look at this.")

    def pull(self):
        """Its CI changes every two minutes, and passes after ten."""
        name, change = next(self.with_room), self.models[2]
        there = self.repos[name]
        with self.service.db.transaction() as db:
            repo = self.service.fleet(db).repos[name]
        forge = forge_for(repo.url, repo.forge, Deadline())
        self._record(name, change, pull=forge.open_pull(change.branch, "main", "New", "").number)
        for minutes in range(0, 11, 2):
            step = partial(self._run_ci, there, change, "success" if minutes == 10 else None)
            self.later.append((Clock.at + timedelta(minutes=minutes), step))

    def merge(self):
        self.repos[next(self.unmerged)].merge(2, "squash")


def count_an_hour(rig, size, step):
    """Returns the requests that count, the number that renewed tokens, and the number of all."""
    with contextlib.ExitStack() as stack:
        github = stack.enter_context(GitHub())
        for patch in (
            mock.patch.dict(os.environ, BENCH_APP_KEY=github.add_app(42, "loops")),
            mock.patch.object(Clock, "at", datetime.now(UTC)),
            mock.patch("loopeng.store.database.datetime", Clock),
            mock.patch("tests.support.github_repository.now", Clock.text),
            mock.patch.object(repo_poller, "EVERY", timedelta(seconds=step)),
            mock.patch.object(repo_poller, "_HEAD_START", timedelta(seconds=step / 2)),
        ):
            stack.enter_context(patch)
        world = World(rig, github, size)
        with world.service.db.transaction() as db:
            db.execute(tables.changes.update().filter_by(pull=None).values(state="closed"))
            assert len(changes.all_open(db)) == size * 5 // 2
        for what, rate in _RATES.items():
            times = (world.pick.uniform(0, _HOUR - step) for _ in range(round(rate * size)))
            world.later += [
                (Clock.at + timedelta(seconds=at), getattr(world, what)) for at in times
            ]
        workers = [SimulatedWorker(world.service) for _ in range(_WORKERS)]
        start = Clock.at
        for second in range(0, _HOUR + 1, step):
            Clock.at = start + timedelta(seconds=second)
            if second == _RESTART_AT:
                workers = [SimulatedWorker(world.service) for _ in range(_WORKERS)]
            world.pick.shuffle(workers)
            for event in [one for one in world.later if one[0] < Clock.at]:
                world.later.remove(event)
                with workers[0].in_its_process():
                    event[1]()
            for worker in workers:
                worker.work(step, most=-(-size // _WORKERS))
            if not second:  # the hour begins after one poll
                github.counted.clear()
                github.requests.clear()
        _check_nothing_was_missed(world, size)
        return github.counted, len(github.sent("/installation")), len(github.requests)


def _check_nothing_was_missed(world, size):
    with world.service.db.transaction() as db:
        assert not outages.every(db)
        states = Counter(db.scalars(sa.select(tables.changes.c.state)))
        triggers = Counter(db.scalars(sa.select(tables.runs.c.trigger)))
    assert states["merged"] == round(_RATES["merge"] * size)
    assert triggers["event"] == round(_RATES["issue"] * size)


def github_requests(rig):
    """requests that GitHub would count in an hour, for 200 repositories and 500 pull requests"""
    whole, renewals, _ = count_an_hour(rig, 200, step=150)
    tenth, _, sent = count_an_hour(rig.another(), 20, step=25)
    kinds = Counter(re.sub(r".*/shop\d+|/[0-9a-f]+\b|/api/v3", "", one.path) for one in whole)
    return max(len(whole), len(tenth) * 10), (
        f"{len(whole)} with a poll every 150 s ({dict(kinds.most_common(6))}), and the App sends "
        f"{renewals} more to renew its tokens; a tenth of the "
        f"fleet with a poll every 25 s counts {len(tenth)}, and sends {sent} with the 304s"
    )
