"""Loop files and fleet files, read from this machine's disk."""

from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote

from loopeng.domain import document
from loopeng.domain.errors import Invalid
from loopeng.domain.fleet import Fleet, Repo, is_path
from loopeng.domain.fleet_file import parse_fleet
from loopeng.domain.loop_file import LoopFile


def read_loop_file(path: Path) -> LoopFile:
    return LoopFile(str(path), _read(path))


def read_fleet(path: Path, read_loop: Callable[[Path], LoopFile] = read_loop_file) -> Fleet:
    """Paths within the file count from its own folder."""
    text, folder = _read(path), path.parent
    fleet = parse_fleet(text, str(path), lambda file: read_loop(folder / Path(file).expanduser()))
    repos = {name: _located(repo, folder) for name, repo in fleet.repos.items()}
    return fleet.model_copy(update={"repos": repos})


def locate(url: str, folder: Path) -> str:
    """One spelling for each repository on this machine. Other addresses stay as they are."""
    if url.startswith("file:///"):
        url = unquote(url.removeprefix("file://"))
    return str((folder / Path(url).expanduser()).resolve()) if is_path(url) else url


def _located(repo: Repo, folder: Path) -> Repo:
    submodules = repo.submodules and tuple(locate(url, folder) for url in repo.submodules)
    return repo.model_copy(update={"url": locate(repo.url, folder), "submodules": submodules})


def _read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return document.decode(file.read(document.MAX_BYTES + 1), str(path))
    except OSError as error:
        raise Invalid(f"cannot read {path} ({error.strerror}); check the path") from None
