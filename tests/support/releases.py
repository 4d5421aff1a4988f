"""Source releases from PyPI, downloaded once and never committed."""

import hashlib
import subprocess
import sys
import tarfile

from tests.support.programs import TOOLS
from tests.support.repos import Repository

MORE_ITERTOOLS = (
    "more-itertools==10.6.0",
    "2cd7fad1009c31cc9fb6a035108509e6547547a7a738374f10bd49a09eb3ee3b",
)
PALS = ("pals==0.4.0", "22ddf543c07fd0106fe1046a4be57fff09ec0c0198389b36c27935ca7f8a7487")
WALRUS = ("walrus==0.9.8", "fd2827ac265e857b485792c9da83ed6e22a00fe3e5fb9c2655ad59e2daf7966e")
TERMINADO = (
    "terminado==0.19.0",
    "735bfd8122589505f79e3a4f4145b980bbcc2217fe8355afb07f157507e549a4",
)


def as_repository(release, path):
    requirement, sha256 = release
    folder = TOOLS / "releases" / requirement
    if not list(folder.glob("*.tar.gz")):
        download = ["download", "-q", "--no-deps", "--no-binary=:all:", "-d", folder, requirement]
        subprocess.run([sys.executable, "-m", "pip", *download], check=True)
    [archive] = folder.glob("*.tar.gz")
    assert hashlib.sha256(archive.read_bytes()).hexdigest() == sha256
    with tarfile.open(archive) as tar:
        tar.extractall(path.parent, filter="data")
    path.with_name(archive.name.removesuffix(".tar.gz")).rename(path)
    repository = Repository(path)
    repository.commit()
    return repository
