"""The program: registers the commands, and turns an error into a message and an exit status."""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer
from typer import Option

from loopeng.cli.commands import deploy, develop, operate
from loopeng.cli.reference.examples import epilog
from loopeng.domain.errors import LoopengError

app = typer.Typer(
    help="Run coding agents unattended, behind a deterministic gate. Try `demo`, then `init`.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for _group in (develop, operate, deploy):
    for _command in _group.app.registered_commands:
        _command.epilog = epilog(_command.name or getattr(_command.callback, "__name__", ""))
        app.registered_commands.append(_command)


def _say_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        typer.echo(f"loopeng {version('loopeng-service')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_say_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    from loopeng.cli import terminal
    from loopeng.domain.run import Halt

    atexit.register(gc.freeze)  # saves a third of a second of looking for garbage at the exit
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        app(prog_name="loopeng")
    except (LoopengError, Halt, OSError) as problem:
        terminal.complain(str(problem))
        sys.exit(terminal.exit_status([problem]))
