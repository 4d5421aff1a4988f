"""Loop files and fleet files, read from this machine's disk."""

from pathlib import Path
from urllib.parse import unquote

from loopeng.domain import document
from loopeng.domain.errors import Invalid
from loopeng.domain.fleet import Fleet, FleetFile, Repo, is_path
from loopeng.domain.loop import LoopFile
from loopeng.domain.schema import validate


def read_loop_file(path: Path) -> LoopFile:
    return LoopFile(str(path), _read(path))


def read_fleet(path: Path) -> Fleet:
    """Paths within the file count from its own folder."""
    source = document.read_yaml(_read(path), str(path))
    if source.data is None:  # applying a file that was cut short would retire every loop
        raise source.error((), "the file is empty; list `repos`, or write `repos: {}` for none")
    written = validate(FleetFile, source)
    loops = []
    for index, shared in enumerate(written.loops):
        file = path.parent / Path(shared.file).expanduser()
        if not file.is_file():
            message = f"there is no file {file}; give a path from the fleet file's folder"
            raise source.error(("loops", index, "file"), message)
        loops.append((read_loop_file(file), shared.repos))
    repos = {name: _located(repo, path.parent) for name, repo in written.repos.items()}
    return Fleet(**dict(written) | {"repos": repos, "loops": loops})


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
