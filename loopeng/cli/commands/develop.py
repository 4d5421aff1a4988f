"""Commands that set up a loop, run it, and measure it."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from loopeng.cli.commands.flags import HOST, PORT, FleetFile, Host, Json, LoopName, Port, RepoName

app = Typer()


def _catalogue() -> list[str]:
    from loopeng.cli.starter.catalogue import ENTRIES

    return list(ENTRIES)


@app.command()
def demo(
    fleet: Annotated[bool, Option("--fleet", help="Start a small fleet, with its pages.")] = False,
    host: Host = HOST,
    port: Port = PORT,
    json: Json = False,
) -> None:
    """Watch two runs on a scratch repository, with no key and no server."""
    if fleet:
        from loopeng.cli.demo import fleet as alive

        alive.demo(host, port, json)
    else:
        from loopeng.cli.demo import tour

        tour.demo(json)


@app.command()
def init(
    name: Annotated[
        str | None,
        Argument(
            metavar="NAME",
            help="A loop of the catalogue. Default: health.",
            autocompletion=_catalogue,
        ),
    ] = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help="Default: one of a provider whose key is set.")
    ] = None,
    wants_list: Annotated[bool, Option("--list", help="List the catalogue.")] = False,
    json: Json = False,
) -> None:
    """Write a loop for this repository, with its own test, lint and type commands."""
    from loopeng.cli.starter import command

    command.init(name, model, wants_list, json)


@app.command()
def validate(
    files: Annotated[
        list[Path] | None,
        Argument(metavar="FILE...", help="Loop or fleet files. Default: this repository's loops."),
    ] = None,
    at: Annotated[str | None, Option(metavar="TIME", help="List firings from then on.")] = None,
    json: Json = False,
) -> None:
    """Check loop and fleet files, and list each loop's next firings."""
    from loopeng.cli import validate

    validate.validate(files or [], at, json)


@app.command()
def doctor(
    repo: RepoName = None,
    fleet: FleetFile = None,
    models: Annotated[
        bool, Option("--models", help="Also make one small, paid call to each model.")
    ] = False,
    json: Json = False,
) -> None:
    """Check git, the sandbox, the database, credentials and each gate, and suggest fixes."""
    from loopeng.cli.doctor import doctor

    doctor(repo, fleet, models, json)


@app.command()
def schema(
    file: Annotated[Literal["loop", "fleet"], Argument(metavar="loop|fleet")], json: Json = False
) -> None:
    """Print a JSON Schema of the loop file's front matter, or of the fleet file, for an editor."""
    from loopeng.cli.reference.schema import print_schema

    print_schema(file, json)


@app.command()
def run(
    loop: LoopName,
    repo: RepoName = None,
    fleet: FleetFile = None,
    level: Annotated[str | None, Option(metavar="L", help="L1, L2 or L3, for this run.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Call models, but deliver nothing.")] = False,
    json: Json = False,
) -> None:
    """Run a loop now, in this process."""
    from loopeng.cli import run

    run.run(loop, repo, fleet, level, dry_run, json)


@app.command()
def drill(
    loop: LoopName,
    repo: RepoName = None,
    fleet: FleetFile = None,
    faults: Annotated[int, Option(min=1, max=10_000, metavar="N", help="How many bugs.")] = 20,
    seed: Annotated[int, Option(metavar="N", help="Chooses other bugs.")] = 1,
    checker: Annotated[bool, Option("--checker", help="Ask the checker about the misses.")] = False,
    json: Json = False,
) -> None:
    """Measure a loop's gate: insert bugs and cheats, and see what gets through."""
    from loopeng.cli.drill import measure
    from loopeng.evals.drill import Options

    measure(loop, repo, fleet, Options(faults, seed, checker), json)


@app.command("eval")
def evaluate(
    loop: LoopName,
    humaneval: Annotated[
        Path | None, Option(metavar="FILE", help="Cases from a HumanEval file.")
    ] = None,
    swe_bench: Annotated[
        Path | None, Option(metavar="FILE", help="Cases from SWE-bench instances.")
    ] = None,
    history: Annotated[
        int | None, Option(min=1, max=10**6, metavar="N", help="Cases from the latest commits.")
    ] = None,
    against: Annotated[str | None, Option(metavar="OTHER", help="A loop to compare.")] = None,
    limit: Annotated[int | None, Option(min=1, metavar="N", help="Only the first cases.")] = None,
    jobs: Annotated[int, Option(min=1, max=200, metavar="N", help="How many cases at once.")] = 4,
    results: Annotated[
        Path | None, Option(metavar="FILE", help="To resume from. Default: one in the home.")
    ] = None,
    fresh: Annotated[bool, Option("--fresh", help="Run the finished cases again.")] = False,
    repo: RepoName = None,
    fleet: FleetFile = None,
    json: Json = False,
) -> None:
    """Measure a loop on cases with hidden tests. It spends money, and delivers nothing."""
    from loopeng.cli import evaluate
    from loopeng.evals.plan import Request

    loops = [loop, against] if against else [loop]
    request = Request(loops, repo, fleet, humaneval, swe_bench, history, limit, results)
    evaluate.evaluate(request, jobs, fresh, json)
