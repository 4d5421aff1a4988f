"""`validate`: reports every error in loop files and fleet files."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import typer

from loopeng.cli import terminal
from loopeng.domain import loop_warnings
from loopeng.domain.document import InvalidFile
from loopeng.domain.errors import Invalid
from loopeng.domain.loop import Loop
from loopeng.domain.loop_file import FOLDER, ONLY_AT_THE_TOP, LoopFile
from loopeng.domain.run import Level
from loopeng.domain.units import show_instant
from loopeng.service import definitions
from loopeng.workspace.checkout import repository_around

_TIMES_LISTED = 5

Finding = dict[str, Any]


def validate(paths: list[Path], at: str | None, as_json: bool) -> None:
    start = _instant(at) if at else datetime.now(UTC)
    findings = [found for path in paths or _own_loops() for found in _examine(path, start)]
    for found in findings:
        if as_json:
            terminal.emit(found)
        elif found["valid"]:
            times = f"; next at {', '.join(found['next'][:3])}" if found["next"] else ""
            terminal.say(("✓ ", "green"), found["file"], " is valid", (times, "dim"))
        for warning in found["warnings"]:
            terminal.warn(f"{found['file']}: {warning}")
        for error in found["errors"]:
            terminal.complain(error)
    if not all(found["valid"] for found in findings):
        raise typer.Exit(2)


def _own_loops() -> list[Path]:
    here = Path.cwd()
    try:
        top = repository_around(here)
    except Invalid:  # it may be an unpacked archive
        if not (here / FOLDER).is_dir():
            raise
        top = here
    if top != here and (here / FOLDER).is_dir():
        raise Invalid(f"{here / FOLDER}: {ONLY_AT_THE_TOP}")
    if not (paths := sorted((top / FOLDER).glob("*.md"))):
        raise Invalid(f"{top / FOLDER} has no loop file; run `loopeng init`, or name a file")
    return [path.relative_to(here) if top == here else path for path in paths]


def _examine(path: Path, start: datetime) -> Iterator[Finding]:
    """Checks a file. A fleet file's loop files are checked too, even if it has errors."""
    files: list[LoopFile] = []

    def read_loop(path: Path) -> LoopFile:
        files.append(definitions.read_loop_file(path))
        return files[-1]

    is_fleet = path.suffix.lower() in (".yml", ".yaml")
    try:
        if is_fleet:
            fleet = definitions.read_fleet(path, read_loop)
            yield _finding(str(path), None) | {"warnings": list(fleet.warnings)}
        else:
            read_loop(path)
    except Invalid as error:
        yield _finding(str(path), None if is_fleet else path.stem, error)
    for file in dict.fromkeys(files):
        try:
            schedule = (loop := file.parse()).parsed_schedule
        except Invalid as error:
            yield _finding(file.path, file.name, error)
        else:
            times = schedule.upcoming(start, _TIMES_LISTED) if schedule else []
            warnings = list(loop_warnings.of_after(loop, partial(_beside, file), Level.L3))
            warnings += () if is_fleet else _of_missing_loops(file, loop)
            upcoming = [show_instant(at) for at in times]
            yield _finding(file.path, file.name) | {"next": upcoming, "warnings": warnings}


def _of_missing_loops(file: LoopFile, loop: Loop) -> Iterator[str]:
    known = {path.stem for path in Path(file.path).parent.glob("*.md")}
    for name in (one.loop for one in loop.after if one.loop not in known):
        yield f"`after` names {name!r}, which is not in this folder; add it here or to the fleet"


def _beside(file: LoopFile, name: str) -> Loop | None:
    try:
        return definitions.read_loop_file(Path(file.path).parent / f"{name}.md").parse()
    except Invalid:
        return None


def _finding(path: str, loop: str | None, error: Invalid | None = None) -> Finding:
    errors = error.errors if isinstance(error, InvalidFile) else [str(error)] if error else []
    found = {"file": path, "loop": loop, "valid": not error}
    return found | {"error": next(iter(errors), None), "errors": errors, "warnings": [], "next": []}


def _instant(text: str) -> datetime:
    try:
        instant = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise Invalid(f"--at: {text!r} is not a time; write it as in 2027-01-04T02:00Z") from None
    if not 1970 <= instant.year <= 9000:
        raise Invalid(f"--at: {text!r} is out of range; give a year from 1970 to 9000")
    return instant if instant.tzinfo else instant.replace(tzinfo=UTC)
