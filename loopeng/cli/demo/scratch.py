"""The demo's temporary repository, home, database and model, with the files and script for them."""

import contextlib
import json
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from loopeng.cli.demo.scripted import Script, scripted_model
from loopeng.domain.errors import ActionRequired
from loopeng.service.context import Service
from loopeng.service.settings import Settings
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.git import Git


@contextlib.contextmanager
def scratch_service(
    files: Mapping[str, str], script: Script, variables: Mapping[str, str]
) -> Iterator[tuple[Service, Path]]:
    """Yields the service, and a fleet file with the repository `shop` and the model `scripted`."""
    # The demo's checks use this Python, so the sandbox must find it on PATH.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    os.environ["no_proxy"] = "127.0.0.1"
    with (
        tempfile.TemporaryDirectory(prefix="loopeng-demo-") as name,
        scripted_model(script) as api_base,
    ):
        scratch = Path(name)
        _commit(scratch / "shop", files)
        price = {"input": 1, "output": 5}
        model = {"model": "openai/scripted", "api_base": api_base, "price": price}
        repo = {"url": "shop", "vars": {"PYTHON": sys.executable, **variables}}
        fleet = scratch / "fleet.yml"
        fleet.write_text(json.dumps({"repos": {"shop": repo}, "models": {"scripted": model}}))
        yield _service(scratch / "home"), fleet


def _service(home: Path) -> Service:
    """Opens the service. The demo's makers are trusted, so it runs even if no sandbox works."""
    chosen = {name: os.environ.get(name, "") for name in ("LOOPENG_SANDBOX", "LOOPENG_TOKEN")}
    settings = Settings.read({"LOOPENG_HOME": str(home), **chosen})
    service = Service.open(settings)
    try:
        service.sandboxes.for_image(None)
    except ActionRequired:
        if settings.sandbox != "auto":
            raise
        return Service.open(replace(settings, sandbox="none"))
    return service


def _commit(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git = Git(folder / ".git", Deadline())
    for command in ("init --template= -b main", "add --all", "commit -m Start"):
        git("-C", folder, f"--work-tree={folder}", *command.split())
