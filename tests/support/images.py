"""A container engine with a store of its own, and an image made of this machine's programs."""

import contextlib
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest

from tests.support.programs import need

IMAGE = "localhost/loopeng-test"
_PROGRAMS = "sh bash cat env touch grep sleep setsid head tail ls basename kill id chmod prlimit"


@contextlib.contextmanager
def engine_with_image():
    """Yields the variables with which `podman` finds the image."""
    if os.geteuid() != 0:
        pytest.skip("podman is tested as root")
    podman, runtime = need("podman"), need("runc")
    # Not pytest's folder: podman refuses a path that long.
    with tempfile.TemporaryDirectory(prefix="loopeng-test-") as name:
        folder = Path(name)
        (folder / "containers.conf").write_text(
            '[containers]\ndefault_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]\n[engine]\n'
            f'runtime = "{runtime}"\ncgroup_manager = "cgroupfs"\nevents_logger = "none"\n'
            f'tmp_dir = "{folder}/tmp"\n'
        )
        (folder / "storage.conf").write_text(
            f'[storage]\ndriver = "vfs"\ngraphroot = "{folder}/store"\nrunroot = "{folder}/run"\n'
        )
        env = {
            "CONTAINERS_CONF": f"{folder}/containers.conf",
            "CONTAINERS_STORAGE_CONF": f"{folder}/storage.conf",
        }
        programs = [shutil.which(program) for program in _PROGRAMS.split()]
        libraries = set(
            re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", *programs], text=True))
        )
        with tarfile.open(folder / "image.tar", "w", dereference=True) as image:
            for program in programs:
                image.add(program, f"bin/{Path(program).name}")
            for library in libraries:
                image.add(library)
        subprocess.run(
            [podman, "import", "--quiet", folder / "image.tar", IMAGE],
            env=os.environ | env,
            check=True,
        )
        yield env
