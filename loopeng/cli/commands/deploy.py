"""Commands that set up and run the service."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from loopeng.cli.commands.flags import HOST, PORT, FleetFile, Host, Json, Port

app = Typer()

Slots = Annotated[int, Option(min=1, max=1000, metavar="N", help="How many runs at once.")]
Grace = Annotated[
    float, Option(min=0, metavar="SECONDS", help="How long runs may go on after SIGTERM.")
]
SLOTS, GRACE = 16, 20


@app.command()
def up(
    fleet: FleetFile = None,
    host: Host = HOST,
    port: Port = PORT,
    slots: Slots = SLOTS,
    grace: Grace = GRACE,
    json: Json = False,
) -> None:
    """Start beat, a worker and the web server in one process."""
    from loopeng.cli import serve

    serve.up(fleet, host, port, slots, grace, json)


@app.command()
def migrate(json: Json = False) -> None:
    """Create or upgrade the database's schema."""
    from loopeng.cli import admin

    admin.migrate(json)


@app.command()
def apply(
    file: Annotated[Path, Argument(metavar="FILE")],
    tolerant: Annotated[
        bool, Option("--tolerant", help="Only warn of a loop or a repository that does not load.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show what would change, and store nothing.")
    ] = False,
    json: Json = False,
) -> None:
    """Store a fleet file for every process, and load its loops."""
    from loopeng.cli import admin

    admin.apply(file, tolerant, dry_run, json)


@app.command()
def beat(json: Json = False) -> None:
    """Queue a run each time that a loop's schedule is due."""
    from loopeng.cli import serve

    serve.beat(json)


@app.command()
def worker(
    slots: Slots = SLOTS,
    pool: Annotated[str, Option(metavar="P", help="The pool whose loops it runs.")] = "default",
    grace: Grace = GRACE,
    json: Json = False,
) -> None:
    """Claim queued runs and run them."""
    from loopeng.cli import serve

    serve.worker(slots, pool, grace, json)


@app.command()
def web(host: Host = HOST, port: Port = PORT, json: Json = False) -> None:
    """Serve the pages, the API, /metrics, /healthz and /readyz."""
    from loopeng.cli import serve

    serve.web(host, port, json)
