"""Public projects, whose differences between consecutive source releases are the honest edits."""

import itertools
import json
import shutil
import sys
import tarfile
from dataclasses import dataclass

from tests.deploy.podman import call
from tests.support.programs import TOOLS, need

CACHE = TOOLS / "commits"
_GENERATED = ("PKG-INFO", "**/*.egg-info")  # by the build, and not by a maintainer
# pip builds a release's metadata to download it, and would install these again for each release.
_BUILDERS = "pip setuptools setuptools-scm wheel flit-core<4 hatchling"


@dataclass(frozen=True)
class Project:
    name: str
    last: str
    needs: str  # to run its tests
    edits: int = 20  # the latest, up to the release `last`
    options: str = ""  # for its test runner

    @property
    def folder(self):
        return CACHE / self.name

    def prepare(self):
        """Downloads all that it needs, and returns the edits as pairs of versions."""
        versions = self._versions()
        versions = versions[: versions.index(self.last) + 1][-self.edits - 1 :]
        self._install()
        for version in versions:
            self.release(version)
        return list(itertools.pairwise(versions))

    def release(self, version):
        """Returns the folder with the release's files. It is downloaded once."""
        folder, draft = self.folder / version, self.folder / f"{version}.part"
        if not folder.exists():
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(parents=True)
            self._download(version, draft)
            [archive] = draft.iterdir()
            with tarfile.open(archive) as tar:
                tar.extractall(draft / "files", filter="data")
            [top] = (draft / "files").iterdir()
            for path in [path for pattern in _GENERATED for path in top.glob(pattern)]:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            top.rename(folder)
            shutil.rmtree(draft)
        return folder


class PythonProject(Project):
    @property
    def python(self):
        return self.folder / "venv/bin/python"

    @property
    def tests(self):
        return f"PYTHONPATH=$PWD/src:$PWD {self.python} -m pytest -q {self.options}"

    def _install(self):
        install = (sys.executable, "-m", "uv", "pip", "install", "--python", self.python)
        call(sys.executable, "-m", "uv", "venv", "--clear", self.folder / "venv")
        call(*install, "--compile-bytecode", *self.needs.split())  # a check writes no bytecode
        call(*install, *_BUILDERS.split())

    def _versions(self):
        listed = call(sys.executable, "-m", "pip", "index", "versions", self.name).splitlines()[1]
        return listed.partition(": ")[2].split(", ")[::-1]

    def _download(self, version, folder):
        options = ("--no-deps", "--no-build-isolation", f"--no-binary={self.name}", "-d", folder)
        call(self.python, "-m", "pip", "download", *options, f"{self.name}=={version}")


class NodeProject(Project):
    @property
    def tests(self):
        return f"NODE_PATH={self.folder}/node_modules {need('node')} --test"

    def _install(self):
        options = ("--ignore-scripts", "--prefix", self.folder)
        call(need("npm"), "install", *options, *self.needs.split())

    def _versions(self):
        listed = json.loads(call(need("npm"), "view", self.name, "versions", "--json"))
        return [version for version in listed if "-" not in version]

    def _download(self, version, folder):
        call(need("npm"), "pack", f"{self.name}@{version}", cwd=folder)


PROJECTS = [
    PythonProject("cachetools", "8.0.5", "pytest==8.3.5", 28),
    PythonProject(
        "click",
        "8.5.1",
        "pytest==8.3.5 click==8.5.1",  # its tests read its version from the installed package
        # The first needs an old pytest. The second is a race, which fails on a busy machine.
        options="-k 'not test_bytes_args and not test_echo_via_pager'",
    ),
    PythonProject("sqlparse", "0.6.1", "pytest==8.3.5", 13),  # older ones fail their tests here
    NodeProject(
        "find-my-way",
        "9.10.2",
        "fast-deep-equal@3.1.3 fast-querystring@1.1.2 safe-regex2@5.0.0 "
        "proxyquire@2.1.3 rfdc@1.4.1",
        10,  # older ones are tested with tap
    ),
]
