"""Ten public projects, each as a repository that holds all that its `setup` installs."""

import hashlib
import shlex
import shutil
import sys
import tarfile
from dataclasses import dataclass, field

from tests.deploy.podman import call
from tests.support.programs import TOOLS, need
from tests.support.releases import as_repository
from tests.support.repos import Repository

POSTGRES = {
    "run": 'initdb --auth=trust --username=postgres --encoding=UTF8 --no-sync "$TMPDIR/pg" '
    '&& exec postgres -D "$TMPDIR/pg" -k "$TMPDIR" -c fsync=off -c timezone=UTC',
    "ready": "psql -h 127.0.0.1 -U postgres -c 'CREATE EXTENSION IF NOT EXISTS hstore'",
}
REDIS = {"run": 'redis-server --save "" --dir "$TMPDIR"', "ready": "redis-cli ping"}


@dataclass(frozen=True)
class PythonProject:
    name: str
    version: str
    sha256: str
    needs: str  # to build it and to run its tests, beside pytest
    arguments: str = ""
    services: dict = field(default_factory=dict)

    @property
    def setup(self):
        install = "uv pip install --quiet --python ~/venv --no-index --find-links .packages"
        wanted = shlex.join(self._requirements)
        return f"uv venv --quiet --clear --python python3 ~/venv && {install} {wanted} --editable ."

    @property
    def tests(self):
        return f"PATH=~/venv/bin:$PATH python -m pytest -q --tb=short -rfEs {self.arguments}"

    @property
    def _requirements(self):
        return ["pytest==8.3.5", *self.needs.split()]

    def as_repository(self, path):
        repo = as_repository((f"{self.name}=={self.version}", self.sha256), path)
        wheels = _cache(self)
        if not wheels.exists():
            download = ["download", "--only-binary=:all:", "--python-version=3.11"]
            draft = wheels.with_suffix(".part")
            call(sys.executable, "-m", "pip", *download, f"--dest={draft}", *self._requirements)
            draft.rename(wheels)
        shutil.copytree(wheels, path / ".packages")
        return repo


@dataclass(frozen=True)
class NodeProject:
    name: str
    version: str
    sha256: str
    needs: str
    tests: str
    services: dict = field(default_factory=dict)
    setup = "tar --extract --no-same-owner --file .packages/node_modules.tar"

    def as_repository(self, path):
        folder, npm = _cache(self), need("npm")
        if not (folder / "node_modules.tar").exists():
            folder.mkdir(parents=True, exist_ok=True)
            call(npm, "pack", f"{self.name}@{self.version}", cwd=folder)
            call(npm, "install", "--ignore-scripts", "--prefix", folder, *self.needs.split())
            call("tar", "--create", "--file=node_modules.tar", "node_modules", cwd=folder)
        [archive] = folder.glob("*.tgz")
        assert hashlib.sha256(archive.read_bytes()).hexdigest() == self.sha256
        with tarfile.open(archive) as tar:
            tar.extractall(path.parent, filter="data")
        path.with_name("package").rename(path)
        (path / ".packages").mkdir()
        shutil.copy(folder / "node_modules.tar", path / ".packages")
        return Repository(path)


def _cache(project):
    key = hashlib.sha256(f"{project.version} {project.needs}".encode()).hexdigest()[:12]
    return TOOLS / "packages" / f"{project.name}-{key}"


PROJECTS = [
    PythonProject(
        "pytest-httpserver",
        "1.1.0",
        "6b1cb0199e2ed551b1b94d43f096863bbf6ae5bcd7c75c2c06845e5ce2dc8701",
        "poetry-core==2.1.3 werkzeug==3.1.3 requests==2.32.3 toml==0.10.2",
    ),
    PythonProject(
        "waitress",
        "3.0.2",
        "682aaaf2af0c44ada4abfb70ded36393f0e307f4ab9456a215ce0020baefc31f",
        "setuptools==80.9.0 pytest-cov==6.0.0",
        "--no-cov",
    ),
    PythonProject(
        "ptyprocess",
        "0.7.0",
        "5c5d0a3b48ceee0b48485e0c26037c0acd7d29765ca3fbb5cb3831d347423220",
        "flit_core==3.12.0",
    ),
    PythonProject(
        "pg8000",
        "1.31.2",
        "1ea46cf09d8eca07fe7eaadefd7951e37bee7fabe675df164f1a572ffb300876",
        "hatchling==1.27.0 editables==0.5 versioningit==3.1.2 scramp==1.4.5 "
        "python-dateutil==2.9.0.post0 pytz==2025.2 pytest-mock==3.14.0",
        # The first two need a server with TLS and with each way to log in.
        "--ignore-glob='*/auth' --ignore=test/test_readme.py --ignore-glob='*/test_benchmarks.py' "
        "test",
        {"postgres": POSTGRES},
    ),
    PythonProject(
        "walrus",
        "0.9.4",
        "b9f190b9c9a5192f144ffdd7b628eff5d5dbe3353bb2fb5aa48026594e82b7aa",
        "setuptools==80.9.0 redis==5.2.1 async-timeout==5.0.1",
        "walrus/tests/__init__.py",
        {"redis": REDIS},
    ),
    PythonProject(
        "sh",
        "2.2.2",
        "653227a7c41a284ec5302173fbc044ee817c7bad5e6e4d8d55741b9aeb9eb65b",
        "poetry-core==2.1.3",
    ),
    PythonProject(
        "watchdog",
        "6.0.0",
        "9ddf7c82fda3ae8e24decda1338ede66e1c99883db93711d8fb941eaa2d8c282",
        "setuptools==80.9.0 pytest-cov==6.0.0 pytest-timeout==2.3.1 flaky==3.8.1 "
        "eventlet==0.37.0 pyyaml==6.0.2",
        "--no-cov",
    ),
    PythonProject(
        "filelock",
        "3.16.1",
        "c249fbfcd5db47e5e2d6d62198e565475ee65e4831e2561c8e313fa7eb961435",
        "hatchling==1.27.0 hatch-vcs==0.4.0 editables==0.5 pytest-asyncio==0.24.0 "
        "pytest-mock==3.14.0 pytest-timeout==2.3.1 virtualenv==20.26.6",
    ),
    PythonProject(
        "aiosmtpd",
        "1.4.6",
        "5a811826e1a5a06c25ebc3e6c4a704613eb9a1bcf6b78428fbe865f4f6c9a4b8",
        "setuptools==75.8.0 wheel==0.45.1 atpublic==5.1 attrs==25.3.0 pytest-cov==6.0.0 "
        "pytest-asyncio==0.21.2 pytest-mock==3.14.0",
        "--no-cov aiosmtpd/tests",
    ),
    NodeProject(
        "qs",
        "6.14.0",
        "308840dee22931d8457dfc2442a5c34019f0461815164ee3929be7ae73f54a9b",
        "side-channel@1.1.0 tape@5.9.0 es-value-fixtures@1.7.1 for-each@0.3.3 has-bigints@1.1.0 "
        "has-override-mistake@1.0.1 has-property-descriptors@1.0.2 has-proto@1.2.0 "
        "has-symbols@1.1.0 iconv-lite@0.5.2 mock-property@1.1.0 object-inspect@1.13.3",
        "node_modules/.bin/tape test/*.js",
    ),
]
