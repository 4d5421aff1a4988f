"""The real podman. With no registry at hand, the base is a Debian tree from debootstrap."""

import contextlib
import fcntl
import os
import shutil
import ssl
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.programs import ROOT, TOOLS, need

# What Debian's slim image leaves out too.
_LEFT_OUT = (
    *("var/cache/apt/archives/*.deb", "var/lib/apt/lists/*"),
    *("usr/share/doc/*", "usr/share/locale/*", "usr/share/man/*"),
)
# Images are kept between tests, so that a build repeats only the steps whose files have changed.
_STORE = TOOLS / "podman"
# Process 1 of podman's namespaces. It ends with its input, and then so does all that podman left.
_FIRST = """
mount --types=tmpfs tmpfs /run && mount --types=tmpfs tmpfs /dev/shm && echo ready && cat
"""


def call(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


@contextlib.contextmanager
def own_podman():
    """Gives a podman that has its own store, mounts and processes, and the caller's network."""
    if os.geteuid() != 0:
        pytest.skip("building the image needs root")
    _STORE.mkdir(parents=True, exist_ok=True)
    unshare = ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-c", _FIRST]
    with (
        (_STORE / "lock").open("w") as lock,
        # Not pytest's folder: the path of a socket there would be too long.
        tempfile.TemporaryDirectory(prefix="loopeng-test-") as folder,
    ):
        fcntl.flock(lock, fcntl.LOCK_EX)
        with subprocess.Popen(unshare, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
            assert first.stdout.readline() == b"ready\n"
            podman = Podman(Path(folder), first.pid)
            podman.clear()  # what a test that was killed has left
            try:
                yield podman
            finally:
                podman.clear()


class Podman:
    def __init__(self, folder, unshare):
        self.folder = folder
        namespaces = Path(f"/proc/{unshare}/ns")
        enter = ["nsenter", f"--mount={namespaces}/mnt", f"--pid={namespaces}/pid_for_children"]
        self.argv = [*enter, f"--wdns={folder}", need("podman"), f"--root={_STORE.resolve()}/store"]
        (folder / "containers.conf").write_text(
            '[containers]\ndefault_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]\n'
            '[network]\nnetwork_backend = "netavark"\n'
            f'[engine]\nruntime = "{need("runc")}"\n'
            'cgroup_manager = "cgroupfs"\nevents_logger = "file"\n'
        )
        self.env = os.environ | {"CONTAINERS_CONF": str(folder / "containers.conf")}

    def __call__(self, *args):
        return call(*self.argv, *args, env=self.env)

    def clear(self):
        """Removes all but the images that have a name, and their layers."""
        self("rm", "--all", "--force", "--time=0")
        self("system", "prune", "--force", "--volumes")

    def build(self, tag, file, context, *options, **arguments):
        how = ["--isolation=chroot", "--network=host", "--pull-never", "--layers", *options]
        given = [f"--build-arg={name}={value}" for name, value in arguments.items()]
        self("build", *how, *given, f"--file={ROOT / file}", f"--tag={tag}", ROOT / context)

    def build_worker(self, toolchain=None):
        """Builds the project's image, or that of a toolchain, and returns its name."""
        if "localhost/debian" not in self("images", "--format={{.Repository}}").split():
            self("import", _debian(), "localhost/debian")
        self.build("loopeng", "workers/Dockerfile", ".", BASE="localhost/debian")
        if not toolchain:
            return "localhost/loopeng"
        file = f"workers/toolchains/{toolchain}.Dockerfile"
        self.build(f"loopeng-{toolchain}", file, "workers/toolchains")
        return f"localhost/loopeng-{toolchain}"

    def run(self, image, service, command):
        """Runs a command confined as the Compose service is, but on the caller's network."""
        options = ["--rm", "--network=host", "--timeout=900", "--read-only-tmpfs=false"]
        options += [f"--read-only={service['read_only']}", f"--pids-limit={service['pids_limit']}"]
        options += [f"--memory={service['mem_limit']}"]
        options += [f"--cap-drop={each}" for each in service["cap_drop"]]
        for each in service["security_opt"]:
            option = each.removesuffix(":true").replace("=./", f"={ROOT}/")
            options.append(f"--security-opt={option}")
        for mount in service["tmpfs"]:  # Docker's default is noexec, and podman's is exec
            options.append(f"--tmpfs={mount}{'' if 'exec' in mount.split(',') else ',noexec'}")
        options += [f"--env={name}={value}" for name, value in service["environment"].items()]
        for volume in service["volumes"]:
            bound = "{source}:{target}:ro" if volume["type"] == "bind" else "{target}"
            options.append(f"--volume={bound.format(**volume)}")
        return self("run", *options, image, *command)


def _debian():
    archive = TOOLS / "bookworm.tar"
    if not archive.exists():
        with tempfile.TemporaryDirectory(prefix="loopeng-test-") as tree:
            Path(tree).chmod(0o755)
            call(need("debootstrap"), "--variant=minbase", "bookworm", tree)
            # So that the build trusts what this machine trusts, such as a proxy.
            authorities = Path(tree, "usr/local/share/ca-certificates")
            authorities.mkdir(parents=True)
            shutil.copy(ssl.get_default_verify_paths().cafile, authorities / "host.crt")
            left_out = [f"--exclude=./{pattern}" for pattern in _LEFT_OUT]
            call("tar", "--create", f"--file={archive}.part", f"--directory={tree}", *left_out, ".")
        archive.with_suffix(".tar.part").rename(archive)
    return archive
