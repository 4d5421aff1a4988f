"""Commands that look at the loops, and decide for them."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from loopeng.cli.commands.flags import (
    All,
    Json,
    OneLoop,
    Run,
    Why,
)

app = Typer()


@app.command()
def loops(json: Json = False) -> None:
    """List the loops."""
    from loopeng.cli import look

    look.loops(json)


@app.command()
def runs(
    limit: Annotated[int, Option(min=1, max=10**9, metavar="N", help="How many.")] = 20,
    json: Json = False,
) -> None:
    """List the latest runs, newest first."""
    from loopeng.cli import look

    look.runs(limit, json)


@app.command()
def show(
    run: Run,
    transcript: Annotated[
        bool, Option("--transcript", help="Add all that was said, and all that checks printed.")
    ] = False,
    json: Json = False,
) -> None:
    """Show a run: its attempts, checks, diff and cost."""
    from loopeng.cli import look

    look.show(run, transcript, json)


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
    from loopeng.cli import look

    look.waiting(json)


@app.command()
def digest(
    since: Annotated[str, Option(metavar="DURATION", help="How far back.")] = "24h",
    json: Json = False,
) -> None:
    """Say what merged, what nobody has read, what failed and why, and what it cost."""
    from loopeng.cli.digest import digest

    digest(since, json)


@app.command()
def approve(run: Run, json: Json = False) -> None:
    """Merge a run's change, gating it again if the base has moved; or make a call that waits."""
    from loopeng.cli import decide

    decide.approve(run, json)


@app.command()
def reject(
    run: Run,
    why: Why,
    json: Json = False,
) -> None:
    """Close a run's change, or refuse a call that waits."""
    from loopeng.cli import decide

    decide.reject(run, why, json)


@app.command()
def trigger(
    loops: Annotated[list[str], Argument(metavar="REPO/NAME...")], json: Json = False
) -> None:
    """Queue a run of each loop, for a worker to take."""
    from loopeng.cli import operate

    operate.trigger(loops, json)


@app.command()
def cancel(run: Run, json: Json = False) -> None:
    """Stop a run that is queued or running."""
    from loopeng.cli import intervene

    intervene.cancel(run, json)


@app.command()
def pause(loop: OneLoop = None, everything: All = False, json: Json = False) -> None:
    """Start no more runs of a loop, or of any."""
    from loopeng.cli import intervene

    intervene.pause(loop, everything, json)


@app.command()
def resume(loop: OneLoop = None, everything: All = False, json: Json = False) -> None:
    """Undo a pause."""
    from loopeng.cli import intervene

    intervene.resume(loop, everything, json)


@app.command()
def promote(
    loop: Annotated[str, Argument(metavar="REPO/NAME")],
    level: Annotated[str, Argument(metavar="LEVEL")],
    force: Annotated[bool, Option("--force", help="Although it has not earned it.")] = False,
    why: Why = "",
    json: Json = False,
) -> None:
    """Show a loop's record, and let it merge alone if that has earned it."""
    from loopeng.cli import autonomy

    autonomy.promote(loop, level, force, why, json)


@app.command()
def demote(
    loop: Annotated[str, Argument(metavar="REPO/NAME")],
    level: Annotated[str, Argument(metavar="LEVEL")] = "L2",
    why: Why = "",
    json: Json = False,
) -> None:
    """Lower a loop's earned level, and start its score again."""
    from loopeng.cli import autonomy

    autonomy.demote(loop, level, why, json)
