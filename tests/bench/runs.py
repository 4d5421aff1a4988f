"""What a run costs."""

import os
import shutil
import statistics
import subprocess
import threading
import time
from pathlib import Path

import psutil
import sqlalchemy as sa

from loopeng.agents import tools
from loopeng.agents.litellm_loader import litellm
from loopeng.cli.demo.scripted import scripted_model
from loopeng.domain.fleet import Repo
from loopeng.domain.loop_file import LoopFile
from loopeng.gate.baseline import Baseline
from loopeng.gate.checks import Checks
from loopeng.gate.gate import Gate
from loopeng.service.runs.worker import Worker
from loopeng.store.tables import runs
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.fetcher import Fetcher
from loopeng.workspace.mirror import Mirror
from loopeng.workspace.staging import staging_for
from loopeng.workspace.worktree import Worktree
from tests.bench.rig import seconds
from tests.support.models import DONE, bash
from tests.support.repos import ANSWER_IS_RIGHT, FIX, PERSON, loop_text
from tests.support.waiting import eventually

COMMANDS = ("ls", "cat answer", FIX, "cat answer")
AGENT = {"model": "scripted"}
ONCE = {"tests": {"run": ANSWER_IS_RIGHT, "confirm": 1}}  # as in the floor, which runs it once


def standard_model(request):
    turn = sum(message["role"] == "assistant" for message in request["messages"])
    return bash(COMMANDS[turn]) if turn < len(COMMANDS) else DONE


def floor(remote, folder, api_base, branch):
    """The standard run with nothing of loopeng's: git, a shell, and five warm LiteLLM calls."""

    def run(*argv, cwd=folder):
        done = subprocess.run(
            argv, cwd=cwd, env=os.environ | PERSON, capture_output=True, check=True
        )
        return done.stdout.decode()

    run("git", "clone", "--quiet", "--shared", remote, folder, cwd=None)
    messages = [{"role": "user", "content": "Make the answer right."}]
    for command in (*COMMANDS, None):
        reply = litellm().completion(
            "openai/scripted", messages, tools=tools.SCHEMAS, api_base=api_base, api_key="none"
        )
        messages.append(reply.choices[0].message.model_dump())
        if command:
            call = messages[-1]["tool_calls"][0]["id"]
            messages.append(
                {"role": "tool", "tool_call_id": call, "content": run("sh", "-c", command)}
            )
    run("sh", "-c", ANSWER_IS_RIGHT)
    run("git", "add", "--all")
    run("git", "-c", "gc.auto=0", "commit", "--quiet", "-m", branch)
    run("git", "push", "--quiet", "origin", f"HEAD:refs/heads/{branch}")
    shutil.rmtree(folder)


def _against_the_floor(rig, files, times):
    remote = rig.remote(files, {"fix": loop_text(maker=AGENT, gate=ONCE)})
    api_base = rig.enter_context(scripted_model(standard_model))
    rig.apply(api_base)
    sandbox = rig.start("worker").facts["sandbox"]
    floors, ours = [], []
    for number in range(times + 2):
        floors.append(
            seconds(lambda n=number: floor(remote, rig.folder / "floor", api_base, f"floor{n}"))
        )
        [run] = rig.finished(rig.trigger("fix"), "proposed", every=0.25)
        ours.append((run.finished_at - run.started_at).total_seconds())
        rig.drop(run.id)
    low, high = statistics.median(floors[2:]), statistics.median(ours[2:])
    return high / low, f"{high:.3f} s against {low:.3f} s, in {sandbox}"


def standard_run(rig):
    """the standard run with `confirm: 1`, times its floor"""
    return _against_the_floor(rig, 39, times=40)


def large_repository(rig):
    """the standard run on 7,000 files, times its floor"""
    return _against_the_floor(rig, 7000, times=5)


def throughput(rig):
    """command-maker runs a second"""
    names = [f"loop{n}" for n in range(100)]
    rig.remote(39, dict.fromkeys(names, loop_text(gate=ONCE)))
    rig.apply()
    rig.start("worker")
    rates = []
    for _ in range(2):
        done = rig.finished(rig.trigger(*names), "proposed", every=0.5)
        took = max(run.finished_at for run in done) - min(run.queued_at for run in done)
        rates.append(len(done) / took.total_seconds())
        for run in done:
            rig.drop(run.id)
    return rates[1], f"{rates[0]:.2f} when each must also run the gate at the base"


def guards(rig):
    """ms that the gate's rules add to the standard run"""
    rig.remote(39, {"fix": loop_text()})
    loop = LoopFile("fix.md", loop_text(gate=ONCE)).parse()
    mirror = Mirror(rig.service.home, str(rig.folder / "shop.git"), Deadline())
    base, added = mirror.fetch(mirror.list_refs(None)), []
    fetcher = Fetcher(mirror.home, Repo(url=mirror.url))
    for _ in range(30):
        with staging_for(mirror, "fix") as staging:
            began = time.perf_counter()
            worktree = Worktree(staging, base, rig.service.sandboxes.for_image(None), fetcher, {})
            checks = Checks(loop, worktree)
            making = time.perf_counter() - began
            gate = Gate(checks, Baseline.of(loop, checks.run(base.commit)))
            commit = staging.with_files(base.commit, {"answer": "right\n"})
            whole = seconds(lambda gate=gate, commit=commit: gate.evaluate(commit))
            worktree.reset(base.commit)
            added.append(making + whole - seconds(lambda c=checks, commit=commit: c.run(commit)))
    return statistics.median(added) * 1000, "the whole gate, less its checks alone"


def waiting_runs(rig):
    """MB for 200 runs that wait on a model, each with its sandbox open"""
    arrived, answer = [], threading.Event()

    def model(request):
        if request["messages"][-1]["role"] != "tool":
            return bash("true")
        arrived.append(1)
        return answer.wait() and DONE

    rig.remote(39, {"wait": loop_text(maker=AGENT, level="L1", gate=None, concurrency=200)})
    rig.apply(rig.enter_context(scripted_model(model)))
    started = rig.start("worker", "--slots", 200)
    queued = rig.trigger(*["wait"] * 200)
    eventually(lambda: len(arrived) == 200, 120, about=lambda: f"{len(arrived)} arrived")
    worker = psutil.Process(started.child.pid)
    own, below = worker.memory_info().rss / 1e6, worker.children(recursive=True)
    # A page that processes share, such as one of the C library, is divided among them.
    theirs = sum(one.memory_full_info().pss for one in below) / 1e6
    answer.set()
    rig.finished(queued, "reported")
    about = f"{own:.0f} in the worker, and {theirs:.0f} in {len(below)} processes"
    return own + theirs, f"{about} of {started.facts['sandbox']}"


def pick_up(rig):
    """seconds from due to running"""
    rig.remote(39, {"tick": loop_text(level="L1", schedule="every 1s")})
    rig.apply()
    rig.start("worker")
    rig.start("beat")
    query = sa.select(runs).where(runs.c.outcome == "reported").order_by(runs.c.queued_at)
    done = eventually(lambda: len(rows := rig.rows(query)) > 15 and rows[1:], every=1)
    delays = [(run.started_at - run.scheduled_for).total_seconds() for run in done]
    return statistics.median(delays), f"the longest of {len(delays)} was {max(delays):.3f} s"


def queries(rig):
    """statements for a standard run"""
    rig.remote(39, {"fix": loop_text(maker=AGENT, gate=ONCE)})
    rig.apply(rig.enter_context(scripted_model(standard_model)))
    worker, heard = Worker(rig.service, 1, "default"), []
    listeners = {
        name: lambda *_, name=name: heard.append(name)
        for name in ("begin", "before_cursor_execute")
    }
    backends = "SELECT pid FROM pg_stat_activity WHERE datname = current_database()"
    for warm in (False, True):
        ticks = -_cpu_ticks(rig.rows(backends))
        for _ in range(30 if warm else 2):
            [run] = rig.trigger("fix")
            heard.clear()
            for name, listener in listeners.items():
                sa.event.listen(rig.service.db._engine, name, listener)
            worker.run_waiting()
            for name, listener in listeners.items():
                sa.event.remove(rig.service.db._engine, name, listener)
            rig.drop(run)
        ticks += _cpu_ticks(rig.rows(backends))
    each = ticks / os.sysconf("SC_CLK_TCK") / 30 * 1000
    about = f"in {heard.count('begin')} transactions, and {each:.0f} ms of PostgreSQL's CPU"
    return heard.count("before_cursor_execute"), about


def _cpu_ticks(backends):
    fields = (
        Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for (pid,) in backends
    )
    return sum(int(field[11]) + int(field[12]) for field in fields)
