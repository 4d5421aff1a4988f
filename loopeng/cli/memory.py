"""`memory`."""

import contextlib
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from loopeng.cli import terminal
from loopeng.domain import document
from loopeng.domain.errors import ActionRequired, Invalid, LoopengError
from loopeng.domain.memory import PLAN, STATE
from loopeng.service.context import Service
from loopeng.service.operator import memory as memories
from loopeng.service.views import View
from loopeng.workspace.checkout import repository_around

_KEYS = {STATE: "state", PLAN: "plan"}


def memory(name: str, edit: bool, export: Path | None, as_json: bool) -> None:
    service, here = Service.open(), None
    with contextlib.suppress(Invalid):
        here = str(repository_around(Path()))
    found = memories.read(service, name, here)
    if edit:
        found = _edit(service, found, here)
    if export:
        _write(found, export)
    if as_json:
        terminal.emit(found)
    elif export:
        terminal.say(f"wrote {export / STATE} and {export / PLAN}")
    elif any(found[key] for key in _KEYS.values()):
        for file, key in _KEYS.items():
            terminal.say((file, "bold"), "\n", found[key] or "(empty)\n")
    else:
        terminal.say(f"{name} remembers nothing yet.")


def _edit(service: Service, seen: View, here: str | None) -> View:
    folder = Path(tempfile.mkdtemp(prefix="loopeng-memory-"))
    _write(seen, folder)
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    try:
        # As git does: the variable may hold arguments.
        command = f"{editor} {shlex.join(str(folder / file) for file in _KEYS)}"
        if status := subprocess.run(command, shell=True).returncode:
            raise ActionRequired(f"the editor {editor!r} ended with status {status}; check $EDITOR")
        files = {file: document.decode((folder / file).read_bytes(), file) for file in _KEYS}
        kept = memories.edit(service, seen, files, here)
    except LoopengError as problem:
        raise type(problem)(f"{problem} (nothing was saved; your text is in {folder})") from None
    shutil.rmtree(folder)
    return kept


def _write(found: View, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for file, key in _KEYS.items():
        (folder / file).write_text(found[key], encoding="utf-8")
