"""`validate`."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import typer

from loopeng.cli import terminal
from loopeng.domain.errors import Invalid
from loopeng.domain.loop import FOLDER, ONLY_AT_THE_TOP, LoopFile
from loopeng.domain.units import show_instant
from loopeng.service import definitions
from loopeng.workspace.checkout import repository_around

_FIRINGS = 5

Finding = dict[str, Any]


def validate(paths: list[Path], at: str | None, as_json: bool) -> None:
    start = _instant(at) if at else datetime.now(UTC)
    findings = [found for path in paths or _own_loops() for found in _examine(path, start)]
    for found in findings:
        if as_json:
            terminal.emit(found)
        elif found["valid"]:
            firings = f"; next at {', '.join(found['next'][:3])}" if found["next"] else ""
            terminal.say(("✓ ", "green"), found["file"], " is valid", (firings, "dim"))
        if not found["valid"]:
            terminal.complain(found["error"])
    if not all(found["valid"] for found in findings):
        raise typer.Exit(2)


def _own_loops() -> list[Path]:
    here = Path.cwd()
    try:
        top = repository_around(here)
    except Invalid:  # an unpacked archive, perhaps
        if not (here / FOLDER).is_dir():
            raise
        top = here
    if top != here and (here / FOLDER).is_dir():
        raise Invalid(f"{here / FOLDER}: {ONLY_AT_THE_TOP}")
    if not (paths := sorted((top / FOLDER).glob("*.md"))):
        raise Invalid(
            f"there is no loop file in {top / FOLDER}; run `loopeng init`, or name a file"
        )
    return [path.relative_to(here) if top == here else path for path in paths]


def _examine(path: Path, start: datetime) -> Iterator[Finding]:
    is_fleet = path.suffix.lower() in (".yml", ".yaml")
    try:
        if is_fleet:
            files = [file for file, _ in definitions.read_fleet(path).loops]
            yield _finding(str(path), None)
        else:
            files = [definitions.read_loop_file(path)]
    except Invalid as problem:
        yield _finding(str(path), None if is_fleet else path.stem, problem)
    else:
        yield from (_examine_loop(file, start) for file in files)


def _examine_loop(file: LoopFile, start: datetime) -> Finding:
    try:
        timetable = file.parse().parsed_schedule
    except Invalid as problem:
        return _finding(file.path, file.name, problem)
    firings = timetable.upcoming(start, _FIRINGS) if timetable else []
    return _finding(file.path, file.name) | {"next": [show_instant(at) for at in firings]}


def _finding(path: str, loop: str | None, problem: Invalid | None = None) -> Finding:
    error = str(problem) if problem else None
    return {"file": path, "loop": loop, "valid": not problem, "error": error, "next": []}


def _instant(text: str) -> datetime:
    try:
        instant = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise Invalid(f"--at: {text!r} is not a time; write it as in 2027-01-04T02:00Z") from None
    if not 1970 <= instant.year <= 9000:
        raise Invalid(f"--at: {text!r} is out of range; give a year from 1970 to 9000")
    return instant if instant.tzinfo else instant.replace(tzinfo=UTC)
