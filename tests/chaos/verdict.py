"""Whether the promises held, checked from the git remotes, the forge and the database alone."""

import contextlib
from collections import Counter, defaultdict
from pathlib import Path

import sqlalchemy as sa
from fastapi.testclient import TestClient

from loopeng.domain.change import ChangeState
from loopeng.domain.run import Actor
from loopeng.store import tables
from loopeng.web.app import create_app
from tests.support.metrics import Scrape
from tests.support.repos import Repository

PERSON = Actor("a person")


def maker(nonce="nonce"):
    """Its first attempt is wrong. No two of its commits are alike, so a second delivery shows."""
    return (
        f"sleep 0.2; od -An -N8 -tx8 /dev/urandom > {nonce}\n"
        "if test $LOOPENG_ATTEMPT = 1; then echo wrong; else echo right; fi > answer"
    )


def log_pushes(repo: Repository):
    hook = "#!/bin/sh\ncat >> pushes\n"
    repo.write({_own(repo, "hooks/post-receive"): hook, _own(repo, "pushes"): ""})


def pushed_commits(repo: Repository):
    pushes = (line.split() for line in _own(repo, "pushes").read_text().splitlines())
    return {new for _, new, _ in pushes if new.strip("0")}


def broken_promises(service, repos, homes, hosted=None):
    """`hosted` has the repositories that are on a forge, by their names in the fleet."""
    with service.db.transaction(read_only=True) as db:
        rows = {
            name: db.execute(sa.select(table)).all()
            for name, table in tables.metadata.tables.items()
        }
    return [
        *_of_runs(rows),
        *_of_deliveries(rows, repos),
        *_of_main(rows, repos),
        *_of_fates(rows),
        *(found for name, repo in (hosted or {}).items() for found in _of_pulls(rows, name, repo)),
        *_of_metrics(rows, Scrape(TestClient(create_app(service, "unused")).get("/metrics").text)),
        *(f"the worktree {left} is left" for home in homes for left in home.glob("work/*")),
        *(f"the process {pid} is left" for pid in _processes_in(homes)),
    ]


def _own(repo, name):
    return Path(repo.git("rev-parse", "--absolute-git-dir"), name)


def _by_run(repo, *which):
    """Commits, by the run that they name. The merge that a person's approval makes is left out."""
    form = "--format=%H %(trailers:key=Loopeng-Run,valueonly,separator=%x20)"
    found = defaultdict(set)
    for commit, *named in map(str.split, repo.git("log", "--no-merges", form, *which).splitlines()):
        found[" ".join(named)].add(commit)
    return found


def _of_runs(rows):
    for run in rows["runs"]:
        if run.state != "finished" or not run.reason:
            yield f"run {run.id} did not finish"
        elif run.cause == "conflict" and "conflicts in nonce-" in run.reason:
            pass  # the loop's last change was approved just as this run began
        elif run.outcome not in ("proposed", "landed", "skipped") and run.lost_leases < 3:
            yield f"run {run.id} ended as {run.outcome}: {run.reason}"
    firings = Counter((run.loop_id, run.scheduled_for) for run in rows["runs"] if run.scheduled_for)
    yield from (f"the firing {firing} has {n} runs" for firing, n in firings.items() if n > 1)


def _of_deliveries(rows, repos):
    delivered = {}
    for repo in repos:
        pushed = pushed_commits(repo)
        delivered |= _by_run(repo, "--no-walk", *pushed) if pushed else {}
        for commit in pushed:
            if repo.read(commit, "answer") != "right":
                yield f"{commit} was pushed, and fails the gate"
    gated = {attempt.run_id for attempt in rows["attempts"] if attempt.passed}
    for run in rows["runs"]:
        commits = delivered.pop(run.id, set())
        if len(commits) > 1:
            yield f"run {run.id} has {len(commits)} deliveries"
        elif commits != ({run.commit} if run.outcome in ("proposed", "landed") else set()):
            yield f"run {run.id} is {run.outcome} with {run.commit}, and the remote got {commits}"
        elif commits and run.id not in gated:
            yield f"run {run.id} delivered with no verdict"
    yield from (f"the unknown run {run_id} delivered" for run_id in delivered)


def _of_main(rows, repos):
    on_main = {run_id: own for repo in repos for run_id, own in _by_run(repo, "main").items()}
    merged = {change.run_id for change in rows["changes"] if change.state == "merged"}
    for run in rows["runs"]:
        commits = on_main.get(run.id, set())
        if commits != ({run.commit} if run.outcome == "landed" or run.id in merged else set()):
            yield f"run {run.id} is {run.outcome} with {run.commit}, and main has {commits}"
        elif commits and run.id not in merged:
            yield f"run {run.id} landed, and its change is not merged"


def _of_fates(rows):
    landed = {run.id for run in rows["runs"] if run.outcome == "landed"}
    for change in rows["changes"]:
        who = "loopeng" if change.run_id in landed else PERSON.name
        if change.state != "open" and change.decided_by != who:
            yield f"run {change.run_id} was {change.state} by {change.decided_by}: {change.why}"


def _of_pulls(rows, name, repo):
    here = {loop.id for loop in rows["loops"] if loop.repo == name}
    changes = {change.run_id: change for change in rows["changes"]}
    pulls, owners = {pull["number"]: pull for pull in repo.pulls()}, {}
    proposed = [run for run in rows["runs"] if run.loop_id in here and run.outcome == "proposed"]
    for run in proposed:
        if (number := changes[run.id].pull) in owners:
            yield f"run {run.id} shares pull request {number} with run {owners[number].run_id}"
        owners[number] = changes[run.id]
        own = {number, *(n for n, pull in pulls.items() if run.id in pull["body"])} & pulls.keys()
        if len(own) != 1 or number not in own:
            yield f"run {run.id} has the pull requests {sorted(own)}, and knows of {number}"
    for number, pull in pulls.items():
        if not (change := owners.get(number)):
            yield f"pull request {number} belongs to no run"
        elif pull["head"]["sha"] != change.head or change.run_id not in pull["body"]:
            yield f"pull request {number} does not show the work of run {change.run_id}"
        elif (pull["state"] == "open") != (change.state == "open"):
            yield f"pull request {number} is {pull['state']}, and its change is {change.state}"


def _of_metrics(rows, value):
    for fate in set(ChangeState) - {ChangeState.OPEN}:
        number = sum(change.state == fate for change in rows["changes"])
        if value("loopeng_changes_total", fate=fate) != number:
            yield f"the metrics do not count {number} changes as {fate}"
    for outcome, number in Counter(run.outcome for run in rows["runs"]).items():
        if value("loopeng_runs_total", outcome=outcome) != number:
            yield f"the metrics do not count {number} runs as {outcome}"
    for metric, number in {
        "gate_failures": sum(c.stage == "attempt" and not c.passed for c in rows["checks"]),
        "interventions": len(rows["interventions"]),
        "lines_merged_unread": sum(change.unread_lines or 0 for change in rows["changes"]),
        "lost_leases": sum(run.lost_leases for run in rows["runs"]),
    }.items():
        if value(f"loopeng_{metric}_total") != number:
            yield f"the metrics do not count {number} {metric}"


def _processes_in(homes):
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with contextlib.suppress(OSError):
            if any(link.readlink().is_relative_to(home) for home in homes):
                yield link.parent.name
