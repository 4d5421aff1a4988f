"""The flags and arguments that several commands have."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def _loops_here() -> list[str]:
    from loopeng.domain.loop_file import FOLDER

    return [file.stem for file in Path(FOLDER).glob("*.md")]


Json = Annotated[bool, Option("--json", help="Print one JSON object a line, and nothing else.")]
Run = Annotated[str, Argument(metavar="RUN", help="A run's id, or the start of it.")]
FleetFile = Annotated[Path | None, Option(metavar="FILE", help="A fleet file.")]
Host = Annotated[str, Option(metavar="ADDRESS", help="The address to listen on.")]
Port = Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes any free port.")]
_LOOP = Argument(metavar="LOOP", help="A loop's name, or its file.", autocompletion=_loops_here)
LoopName = Annotated[str, _LOOP]
RepoName = Annotated[str | None, Option(metavar="PATH_OR_URL", help="Default: the current one.")]
OneLoop = Annotated[str | None, Argument(metavar="REPO/NAME")]
Why = Annotated[str, Option(metavar="TEXT", help="The reason. It is saved with your name.")]
Commit = Annotated[str | None, Option(metavar="SHA", help="Refuse if the change has another head.")]
All = Annotated[bool, Option("--all", help="The whole fleet.")]
HOST, PORT = "127.0.0.1", 8787
