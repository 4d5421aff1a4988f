"""All output goes through here, so that what a maker or a repository wrote stays text."""

import io
import json
import sys
from collections.abc import Iterable, Sequence

from pydantic import BaseModel
from rich.console import Console
from rich.table import Table
from rich.text import Text

from loopeng.domain.errors import Invalid
from loopeng.domain.text import printable

Span = str | tuple[str, str]  # text, or text and its style

out = Console(soft_wrap=True, highlight=False)
err = Console(soft_wrap=True, highlight=False, stderr=True)


def styled(*spans: Span) -> Text:
    pairs = ((span, "") if isinstance(span, str) else span for span in spans)
    return Text.assemble(*((printable(text), style) for text, style in pairs))


def say(*spans: Span) -> None:
    out.print(styled(*spans))


def note(*spans: Span) -> None:
    """Prints on standard error."""
    err.print(styled(*spans))


def warn(sentence: str) -> None:
    note(("warning: ", "yellow"), sentence)


def complain(sentence: str) -> None:
    note(("error: ", "bold red"), sentence)


def emit(*objects: object) -> None:
    """Prints each as one line of JSON."""
    plain = (one.model_dump(mode="json") if isinstance(one, BaseModel) else one for one in objects)
    sys.stdout.writelines(f"{json.dumps(one)}\n" for one in plain)
    sys.stdout.flush()


def write_patch(patch: bytes) -> None:
    """Writes the exact bytes to a file or a pipe, so that `git apply` can read them."""
    if out.is_terminal:
        sys.stdout.write(printable(patch.decode(errors="backslashreplace")))
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    sys.stdout.write(patch.decode(errors="surrogateescape"))


def table(headings: Sequence[str], rows: Iterable[Sequence[Span]], if_empty: str = "") -> None:
    """Prints a table. A narrow terminal cuts only the last column."""
    grid = Table(*headings, box=None, pad_edge=False, header_style="dim")
    for row in rows:
        grid.add_row(*map(styled, row))
    if if_empty and not grid.rows:
        say(if_empty)
        return
    for line in Console(width=10_000).render_lines(grid, pad=False):
        text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        if out.is_terminal:
            text.truncate(out.width, overflow="ellipsis")
        out.print(text)


def exit_status(problems: Iterable[Exception]) -> int:
    return max((2 if isinstance(problem, Invalid) else 1 for problem in problems), default=0)
