"""What a fleet of many repositories and open changes costs while little happens."""

import contextlib
import os
import random
import shutil
import statistics
import subprocess
import time
from datetime import UTC, datetime

import psutil
import sqlalchemy as sa

from loopeng.service.changes import reconcile
from loopeng.service.source import mirror_of
from loopeng.store import tables
from loopeng.workspace.deadline import Deadline
from tests.bench.rig import apply_fleet
from tests.support.github_repository import Bare
from tests.support.repos import loop_text
from tests.support.waiting import eventually

_IDLE_SECONDS = 75  # three polls of each repository
_PUSHES = 50


def own_file_loop(name):
    """A loop whose change touches a file that no other loop's does."""
    gate = {"made": f"test -e made/{name}"}
    return loop_text(maker=f"mkdir -p made; echo {name} > made/{name}", gate=gate)


def apply_repos(service, folder, repos):
    apply_fleet(service, folder, repos=repos)


def copy_change(db, change_id, repo, **values):
    """Copies a real run and its change to the loop of the same name in another repository."""
    run = db.execute(tables.runs.select().filter_by(id=change_id)).mappings().one()
    name = db.scalar(sa.select(tables.loops.c.name).filter_by(id=run["loop_id"]))
    loop_id = db.scalar(sa.select(tables.loops.c.id).filter_by(repo=repo, name=name))
    new = random.randbytes(8).hex()
    edits = {
        tables.runs: {"id": new, "loop_id": loop_id, "change_id": new},
        tables.changes: {"run_id": new, "last_run": new, "loop_id": loop_id, **values},
        tables.diffs: {"run_id": new},
    }
    for table, edit in edits.items():
        for row in db.execute(table.select().where(table.c[next(iter(edit))] == change_id)).all():
            db.execute(table.insert().values(dict(zip(table.c.keys(), row, strict=True)) | edit))
    return new


def seed(rig, number):
    """Repositories that each listen for pushes, and have two open changes. Returns their paths."""
    listener = loop_text(events="push", level="L1", gate=None, maker="true")
    first = rig.remote(39, {"a": own_file_loop("a"), "b": own_file_loop("b"), "on-push": listener})
    rig.apply()
    worker = rig.start("worker")
    made = [run.id for run in rig.finished(rig.trigger("a", "b"), "proposed")]
    worker.stop()
    reconcile.for_worker(rig.service, "shop", str(first), None, Deadline())
    paths = {f"shop{n}": rig.folder / f"shop{n}.git" for n in range(1, number)}
    for path in paths.values():
        shutil.copytree(first, path, ignore=shutil.ignore_patterns("hooks"))
    every = {"shop": first} | paths
    apply_repos(rig.service, rig.folder, {name: {"url": str(every[name])} for name in every})
    with rig.service.db.transaction() as db:
        for name in paths:
            for change_id in made:
                copy_change(db, change_id, name)
    assert rig.rows("SELECT count(*) FROM changes WHERE state = 'open'") == [(2 * number,)]
    rig.rows("ANALYZE")
    return every


def _cpu(process):
    """Seconds of the process itself, and of its descendants, whether or not they have ended."""
    own, below = process.cpu_times(), 0
    for child in process.children(recursive=True):
        with contextlib.suppress(psutil.Error):
            below += sum(child.cpu_times()[:4])
    return own.user + own.system, own.children_user + own.children_system + below


def _postgres(rig):
    [(backend,)] = rig.rows("SELECT pg_backend_pid()")
    return psutil.Process(backend).parent()


def many_repositories(rig):
    """seconds at worst from a push to its run, with 1,000 repositories and 2,000 open changes"""
    paths = seed(rig, 1000)
    worker, postgres = psutil.Process(rig.start("worker").child.pid), _postgres(rig)
    began = datetime.now(UTC)
    polled = sa.text("SELECT count(*) FROM marks WHERE name LIKE 'round %' AND at > :t")
    eventually(lambda: rig.rows(polled.bindparams(t=began)) == [(len(paths),)], 600, every=1)
    time.sleep(10)

    before = *_cpu(worker), sum(_cpu(postgres))
    time.sleep(_IDLE_SECONDS)
    after = *_cpu(worker), sum(_cpu(postgres))
    own, git, server = ((b - a) / _IDLE_SECONDS for a, b in zip(before, after, strict=True))

    pushed = {}
    for name in random.sample(sorted(paths), _PUSHES):
        add_commit(Bare(paths[name]), "notes")
        pushed[name] = datetime.now(UTC)
        time.sleep(0.5)
    started = "SELECT repo, started_at FROM runs JOIN loops ON loops.id = loop_id "
    started += "WHERE trigger = 'event' AND started_at IS NOT NULL"
    eventually(lambda: len(rig.rows(started)) == _PUSHES, 600, every=1)
    delays = [(at - pushed[name]).total_seconds() for name, at in rig.rows(started)]
    return max(delays), (
        f"the median is {statistics.median(delays):.0f} s; idle, it uses {own + git + server:.0%} "
        f"of a core: the worker {own:.0%}, git {git:.0%}, PostgreSQL {server:.0%}; "
        f"the machine's load is {psutil.getloadavg()[0]:.1f}"
    )


def add_commit(bare, *paths):
    """Commits new content for these files on `main` of a bare repository."""
    stream = f"commit refs/heads/main\ncommitter Dana <d@example.com> {int(time.time())} +0000\n"
    stream += "data 4\nWork\nfrom refs/heads/main^0\n"
    stream += "".join(
        f"M 644 inline {one}\ndata 16\n{random.randbytes(8).hex()}\n" for one in paths
    )
    command = ["git", "-C", bare.path, "fast-import", "--quiet"]
    subprocess.run(command, input=stream, text=True, check=True)


def commit_on_main(rig):
    """ms of CPU that a commit on main costs for each of 100 open changes"""
    names = [f"loop{n}" for n in range(100)]
    bare = Bare(rig.remote(7000, {name: own_file_loop(name) for name in names}))
    rig.apply()
    worker = rig.start("worker")
    for start in range(0, len(names), 5):  # so that they have 20 different bases
        rig.finished(rig.trigger(*names[start : start + 5]), "proposed")
        add_commit(bare, f"src/part{start}/new.py")
    worker.stop()
    postgres = _postgres(rig)
    with rig.service.db.transaction() as db:
        repo = rig.service.fleet(db).repos["shop"]

    def poll_after(*paths):
        if paths:
            add_commit(bare, *paths)
        before = sum(os.times()[:4]) + sum(_cpu(postgres))
        listing = mirror_of(rig.service, repo, Deadline()).list_refs(None)
        reconcile.for_worker(rig.service, "shop", repo.url, listing, Deadline())
        return (sum(os.times()[:4]) + sum(_cpu(postgres)) - before) * 1000 / len(names)

    poll_after()
    idle = statistics.mean(poll_after() for _ in range(20))
    elsewhere = statistics.mean(poll_after(f"src/part{n}/file{n * 50}.py") for n in range(10))
    touching = poll_after(*(f"made/{name}" for name in names))
    assert rig.rows("SELECT count(*) FROM changes WHERE conflicts") == [(len(names),)]
    return elsewhere, f"{touching:.0f} ms if it touches the change's files; {idle:.2f} ms with none"
