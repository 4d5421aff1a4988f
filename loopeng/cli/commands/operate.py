"""Commands that show the loops, and act on them."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from loopeng.cli.commands.flags import All, Commit, Json, OneLoop, Run, Why

app = Typer()

Limit = Annotated[int, Option(min=1, max=10**9, metavar="N", help="How many.")]
WorkerName = Annotated[str, Argument(metavar="NAME", help="As `workers` lists it.")]


@app.command()
def loops(json: Json = False) -> None:
    """List the loops."""
    from loopeng.cli import listings

    listings.loops(json)


@app.command()
def runs(limit: Limit = 20, json: Json = False) -> None:
    """List the latest runs, newest first."""
    from loopeng.cli import listings

    listings.runs(limit, json)


@app.command()
def show(
    run: Run,
    transcript: Annotated[
        bool, Option("--transcript", help="Add the whole transcript and all output of checks.")
    ] = False,
    diff: Annotated[
        bool, Option("--diff", help="Print only the whole diff of its change, as it stands now.")
    ] = False,
    json: Json = False,
) -> None:
    """Show a run: its attempts, checks, diff and cost."""
    from loopeng.cli import listings

    listings.diff(run, json) if diff else listings.show(run, transcript, json)


@app.command()
def memory(
    loop: Annotated[str, Argument(metavar="REPO/NAME")],
    edit: Annotated[bool, Option("--edit", help="Open both files in $EDITOR.")] = False,
    export: Annotated[Path | None, Option(metavar="FOLDER", help="Write both files there.")] = None,
    json: Json = False,
) -> None:
    """Show what a loop remembers: STATE.md and PLAN.md."""
    from loopeng.cli import memory

    memory.memory(loop, edit, export, json)


@app.command()
def inbox(json: Json = False) -> None:
    """List what waits for a person."""
    from loopeng.cli import listings

    listings.waiting(json)


@app.command()
def digest(
    since: Annotated[str, Option(metavar="DURATION", help="How far back.")] = "24h",
    json: Json = False,
) -> None:
    """Sum up what was merged, what nobody reviewed, what failed and why, and what it cost."""
    from loopeng.cli import listings

    listings.digest(since, json)


@app.command()
def costs(
    by: Annotated[
        Literal["team", "repo", "loop", "model"],
        Option(metavar="team|repo|loop|model", help="A team is the `owner` of repositories."),
    ] = "loop",
    since: Annotated[str, Option(metavar="DURATION", help="How far back.")] = "30d",
    csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
    json: Json = False,
) -> None:
    """Sum up what model calls cost, in all and for each merged change."""
    from loopeng.cli import costs

    costs.show(by, since, csv, json)


@app.command()
def audit(limit: Limit = 50, json: Json = False) -> None:
    """List who did what, newest first."""
    from loopeng.cli import audit

    audit.show(limit, json)


@app.command()
def approve(run: Run, commit: Commit = None, json: Json = False) -> None:
    """Merge a run's change, gating it again if the base has moved; or allow a tool call."""
    from loopeng.cli import actions

    actions.approve(run, commit, json)


@app.command()
def reject(run: Run, why: Why, commit: Commit = None, json: Json = False) -> None:
    """Close a run's change, or refuse a tool call."""
    from loopeng.cli import actions

    actions.reject(run, why, commit, json)


@app.command()
def trigger(
    loops: Annotated[list[str], Argument(metavar="REPO/NAME...")], json: Json = False
) -> None:
    """Queue a run of each loop, for a worker to take. A name may be a glob."""
    from loopeng.cli import admin

    admin.trigger(loops, json)


@app.command()
def cancel(run: Run, json: Json = False) -> None:
    """Stop a run that is queued or running."""
    from loopeng.cli import actions

    actions.cancel(run, json)


@app.command()
def pause(loop: OneLoop = None, everything: All = False, json: Json = False) -> None:
    """Start no more runs of a loop, of those that match a glob, or of any."""
    from loopeng.cli import actions

    actions.pause(loop, everything, json)


@app.command()
def resume(loop: OneLoop = None, everything: All = False, json: Json = False) -> None:
    """Undo the pause of a loop, of those that match a glob, or of all."""
    from loopeng.cli import actions

    actions.resume(loop, everything, json)


@app.command()
def rollout(
    name: Annotated[str | None, Argument(metavar="NAME")] = None,
    resume: Annotated[
        bool, Option("--resume", help="Forgive the failures so far, and go on.")
    ] = False,
    retry: Annotated[
        list[str] | None,
        Option(metavar="REPO", help="Run it again there. A glob takes those that have failed."),
    ] = None,
    json: Json = False,
) -> None:
    """Show a rollout's waves, repositories and cost, or list the rollouts."""
    from loopeng.cli import rollouts

    rollouts.rollout(name, resume, retry or [], json)


@app.command()
def workers(json: Json = False) -> None:
    """List the workers that are running."""
    from loopeng.cli import workers

    workers.show(json)


@app.command()
def cordon(name: WorkerName, json: Json = False) -> None:
    """Let a worker finish its runs, and claim no more."""
    from loopeng.cli import workers

    workers.cordon(name, json)


@app.command()
def uncordon(name: WorkerName, json: Json = False) -> None:
    """Let a cordoned worker claim runs again."""
    from loopeng.cli import workers

    workers.uncordon(name, json)


@app.command()
def promote(
    loop: Annotated[str, Argument(metavar="REPO/NAME")],
    level: Annotated[str, Argument(metavar="LEVEL")],
    force: Annotated[bool, Option("--force", help="Even if it has not earned it.")] = False,
    why: Why = "",
    json: Json = False,
) -> None:
    """Show a loop's record, and raise its level if it has earned that."""
    from loopeng.cli import actions

    actions.promote(loop, level, force, why, json)


@app.command()
def demote(
    loop: Annotated[str, Argument(metavar="REPO/NAME")],
    level: Annotated[str, Argument(metavar="LEVEL")] = "L2",
    why: Why = "",
    json: Json = False,
) -> None:
    """Lower a loop's earned level, and start its score again."""
    from loopeng.cli import actions

    actions.demote(loop, level, why, json)
