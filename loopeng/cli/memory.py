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
from loopeng.domain.views import Memory
from loopeng.service.context import Service, current_user
from loopeng.service.operator import memory as memories
from loopeng.workspace.checkout import repository_around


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
    elif found.state or found.plan:
        for file, text in _files(found).items():
            terminal.say((file, "bold"), "\n", text or "(empty)\n")
    else:
        terminal.say(f"{name} remembers nothing yet.")


def _edit(service: Service, seen: Memory, here: str | None) -> Memory:
    folder = Path(tempfile.mkdtemp(prefix="loopeng-memory-"))
    _write(seen, folder)
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    try:
        # As git does: the variable may hold arguments.
        command = f"{editor} {shlex.join(str(folder / file) for file in (STATE, PLAN))}"
        if status := subprocess.run(command, shell=True).returncode:
            raise ActionRequired(f"the editor {editor!r} ended with status {status}; check $EDITOR")
        files = {file: document.decode((folder / file).read_bytes(), file) for file in _files(seen)}
        kept = memories.edit(service, seen, files, here, current_user())
    except LoopengError as problem:
        raise type(problem)(f"{problem} (nothing was saved; your text is in {folder})") from None
    shutil.rmtree(folder)
    return kept


def _write(found: Memory, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for file, text in _files(found).items():
        (folder / file).write_text(text, encoding="utf-8")


def _files(found: Memory) -> dict[str, str]:
    return {STATE: found.state, PLAN: found.plan}
