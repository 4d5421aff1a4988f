"""Prepares a command's output for a model, which pays for every character that it reads."""

import re
from collections.abc import Callable
from pathlib import Path

from loopeng.domain.text import excerpt
from loopeng.workspace.process import Output

MAX_CHARACTERS = 16_000
KEPT_BYTES = 20 * 10**6

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b\n]*+(?:\x07|\x1b\\)|\([AB0])")
# A row of dots for tests that passed, were skipped or failed as expected,
# or a bar with its figures.
_PROGRESS = re.compile(r"(?:\S++ )?[.sx]++ ++\[ *+\d++%\]|[^█━]{0,60}+[█━]{4}.*\d.*")
_LONGEST_PROGRESS = 200
_LOCK_FILE = re.compile(r"(\.lock|[-.]lock\.(json|yaml)|shrinkwrap\.json|go\.sum)$")


def readable(text: str) -> str:
    """Removes colour codes, text that a carriage return overwrites, and progress lines."""
    lines = (line.rstrip("\r").rpartition("\r")[2] for line in _ESCAPES.sub("", text).split("\n"))
    return "\n".join(
        line for line in lines if len(line) > _LONGEST_PROGRESS or not _PROGRESS.fullmatch(line)
    )


def without_lock_files(diff: str) -> str:
    """Keeps only the first line of each lock file's diff, which is mostly addresses and hashes."""
    files = ((one, one.partition("\n")[0]) for one in re.split(r"(?m)^(?=diff --git )", diff))
    return "".join(
        f"{first}\n[a lock file's changes are left out]\n" if _LOCK_FILE.search(first) else whole
        for whole, first in files
    )


def shortened(output: Output, keep: Callable[[str], Path]) -> str:
    """Returns the output, or its start and end with the file in which `keep` has saved it."""
    if len(text := readable(output.text)) <= MAX_CHARACTERS:
        return text
    which = f"All but {output.left_out} bytes of it" if output.left_out else "All of it"
    return f"{excerpt(text, MAX_CHARACTERS, output.left_out)}\n[{which} is in {keep(text)}]"
