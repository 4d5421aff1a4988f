"""The bubblewrap sandbox, which isolates files, processes and the network with namespaces."""

from functools import cache
from pathlib import Path

from loopeng.workspace import process
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.sandbox.host import HostSandbox, user
from loopeng.workspace.sandbox.interface import Access, Launch
from loopeng.workspace.toolchains import Toolchains

# The shell is process 1. When it exits, the kernel kills all others before bubblewrap returns, so
# nothing is still writing when the service reads the worktree. The OOM score makes the kernel kill
# a command, and not the worker, if memory runs out.
_INIT = '{ echo 1000 > /proc/self/oom_score_adj; } 2>&-; exec "$0" -s'


class Bubblewrap(HostSandbox):
    name = "bubblewrap"

    def __init__(self, toolchains: Toolchains, home: Path) -> None:
        super().__init__(toolchains, home)
        self._program = toolchains.find("bwrap")
        self._can_size = "--size" in process.run([self._program, "--help"], Deadline()).stdout.text

    def launch(self, access: Access) -> Launch:
        uid, gid = user()
        # When run by root, bubblewrap keeps its capabilities unless it gets these two options.
        argv: list[str | Path] = [self._program, "--unshare-user", "--cap-drop", "ALL"]
        argv += ["--unshare-all", "--die-with-parent", "--as-pid-1"]
        argv += ["--share-net"] if access.network else []
        argv += ["--uid", str(uid), "--gid", str(gid), "--proc", "/proc", "--dev", "/dev"]
        argv += ["--size", str(access.limits.memory)] if self._can_size else []
        argv += ["--tmpfs", "/dev/shm", "--bind", access.tmp, "/tmp"]
        for path in self._system_files(access):
            argv += _mount_options(path)
        for path in self._hidden_files(access):
            argv += ["--tmpfs", path] if path.is_dir() else ["--ro-bind", "/dev/null", path]
        argv += ["--tmpfs", self._home]
        for path in (*self._own_files(access), access.pipes, shell := self._shell()):
            argv += ["--ro-bind", path, path]
        for path in access.writable:
            argv += ["--bind", path, path]
        for read_only in (self._home, Path("/dev"), Path("/")):
            argv += ["--remount-ro", read_only]
        argv += ["--chdir", access.directory, "/bin/sh", "-c", _INIT, shell]
        return Launch(argv, self._variables, has_own_network=not access.network)


@cache
def _mount_options(path: Path) -> list[str | Path]:
    """Returns the options that add a read-only path. Symlinks such as /bin need no slow mount."""
    if path.parent == Path("/") and path.is_symlink() and path.resolve().is_relative_to("/usr"):
        return ["--symlink", path.resolve(), path]
    return ["--ro-bind-try", path, path]
