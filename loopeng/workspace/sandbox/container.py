"""The container sandbox, which runs the repository's own image with podman or Docker."""

import os
import secrets
from pathlib import Path

from loopeng.domain.errors import ActionRequired
from loopeng.domain.text import one_line
from loopeng.workspace import process
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.sandbox.interface import NOBODY, Access, Feature, Launch, supervised
from loopeng.workspace.toolchains import Toolchains

_PULL_SECONDS = 900
_UNUSED_IDS = 2_100_000_000  # where a root worker maps the image's own users


class Engine:
    """The container program that works on this machine: podman, or else Docker."""

    def __init__(self, toolchains: Toolchains) -> None:
        errors = []
        for name in ("podman", "docker"):
            try:
                self.program, self.is_podman = toolchains.find(name), name == "podman"
                self.run("version")
                return
            except ActionRequired as error:
                errors.append(str(error))
        raise ActionRequired(", and ".join(errors))

    def run(self, *words: str) -> str:
        finished = process.run(
            [self.program, *words], Deadline(), timeout=_PULL_SECONDS, keep_stderr_apart=True
        )
        if finished.status != 0:
            raise ActionRequired(one_line(finished.stderr.text[-300:]))
        return finished.stdout.text.strip()

    def image_id(self, image: str) -> str:
        """Returns the image's id, pulling it if needed. Caches use the id, as a tag can move."""
        inspect = ("image", "inspect", "--format={{.Id}}", image)
        try:
            return self.run(*inspect)
        except ActionRequired:
            self.run("pull", image)
            return self.run(*inspect)


class Container:
    name = "container"

    def __init__(self, engine: Engine, image: str) -> None:
        self._engine = engine
        self.tools = engine.image_id(image)
        self.lacks: tuple[Feature, ...] = () if os.getuid() or engine.is_podman else (Feature.USER,)

    def launch(self, access: Access) -> Launch:
        engine, limits, name = self._engine, access.limits, f"loopeng-{secrets.token_hex(8)}"
        argv = [engine.program, "run", "--rm", "--interactive", f"--name={name}"]
        argv += ["--log-driver=none", "--read-only", "--stop-signal=KILL", "--cap-drop=ALL"]
        argv += ["--security-opt=no-new-privileges", "--security-opt=label=disable"]
        argv += [*self._user(), f"--network={'host' if access.network else 'none'}"]
        argv += [f"--memory={limits.memory}", f"--memory-swap={limits.memory}"]
        argv += [f"--pids-limit={limits.processes}", f"--shm-size={limits.memory}"]
        argv += ["--http-proxy=false"] if engine.is_podman else []
        readable = filter(Path.exists, (*access.readable, access.pipes))
        argv += [f"--volume={path}:{path}:ro" for path in readable]
        argv += [f"--volume={path}:{path}" for path in access.writable]
        argv += [f"--volume={access.tmp}:/tmp", f"--workdir={access.directory}"]
        shell = ["/bin/sh", "-s", name]
        argv += [f"--entrypoint={shell[0]}", self.tools, *shell[1:]]
        return Launch(
            supervised("start", argv, remove=[engine.program, "rm", "--force", name]),
            os.environ,
            has_own_network=not access.network,
            has_cgroup=True,
            find_shell=lambda _: _process_named(shell),
        )

    def _user(self) -> list[str]:
        """Returns options that map the container's user to the worker, which owns the worktree."""
        own = f"--user={os.getuid()}:{os.getgid()}"
        if not self._engine.is_podman:
            return [own]
        if os.getuid():
            return [own, "--userns=keep-id"]
        maps = (f"--uidmap={NOBODY}:0:1", f"--gidmap={NOBODY}:{os.getgid()}:1")
        others = (f"--{kind}map=0:{_UNUSED_IDS}:{NOBODY}" for kind in ("uid", "gid"))
        return [f"--user={NOBODY}:{NOBODY}", *maps, *others]


def _process_named(argv: list[str]) -> int | None:
    """Finds a process by its arguments. The engine's pid may be from another namespace."""
    import psutil

    found = (one.pid for one in psutil.process_iter(["cmdline"]) if one.info["cmdline"] == argv)
    return next(found, None)
