"""The three places where a suite runs. Each gives the suite's output."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from tests.deploy.compose import Compose
from tests.deploy.podman import call
from tests.support.commands import PROGRAM
from tests.support.git_server import LOGIN, serving_git
from tests.support.programs import need
from tests.support.servers import unprivileged
from tests.support.waiting import eventually


def add_loop(project, repo):
    """Commits a loop that runs the suite once, as its gate at the base."""
    repo.git("add", "--all", "--force")  # a release may hold files that its .gitignore names
    repo.add_loop(
        "suite",
        level="L1",
        setup=project.setup,
        services=project.services or None,
        maker="true",
        gate={"tests": project.tests},
        only_if="exit 1",
        timeout="10m",
    )


class Places:
    def __init__(self, folder, podman):
        self._podman = podman
        podman.build(
            "loopeng-suites",
            "tests/suites/Dockerfile",
            "tests/suites",
            IMAGE=podman.build_worker("databases"),
        )
        # This machine's programs, with the system's Python and not that of loopeng's environment.
        (folder / "bin").mkdir()
        shutil.copy(Path(sys.prefix, "bin/uv"), folder / "bin")
        programs = [need(name).resolve().parent for name in ("initdb", "redis-server", "node")]
        path = os.pathsep.join(map(str, [folder / "bin", "/usr/bin", *programs]))
        self._variables = {"PATH": path, "LANG": "C.UTF-8"}

    def outside(self, project, repo):
        """As an ordinary user, in a clone."""
        home = repo.path.with_name("outside")
        call("git", "clone", repo.path, home / project.name)
        (home / "tmp").mkdir()
        call("chown", "--recursive", "nobody:", home)
        env = self._variables | {"HOME": str(home), "TMPDIR": str(home / "tmp")}
        with contextlib.ExitStack() as started:

            def start(command, output):
                child = subprocess.Popen(
                    # A job in a shell's background would pass on that it ignores SIGINT.
                    unprivileged("env", "--default-signal", "sh", "-c", command),
                    cwd=home / project.name,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    text=True,
                    start_new_session=True,
                )
                started.callback(_stop, child)
                return child

            def run(command):
                child = start(command, subprocess.PIPE)
                output, _ = child.communicate(timeout=600)
                return subprocess.CompletedProcess(command, child.returncode, output)

            installed = run(project.setup)
            assert installed.returncode == 0, installed.stdout
            for service in project.services.values():
                start(service["run"], subprocess.DEVNULL)
                eventually(lambda ready=service["ready"]: run(ready).returncode == 0)
            return run(project.tests).stdout

    def bubblewrap(self, _, repo):
        home = repo.path.with_name("loopeng")
        env = self._variables | {"LOOPENG_HOME": str(home), "LOOPENG_SANDBOX": "bubblewrap"}
        argv = [PROGRAM, "run", "suite", "--json"]
        done = subprocess.run(argv, cwd=repo.path, env=env, capture_output=True, text=True)
        assert done.stdout, done.stderr
        return _output(done.stdout, "bubblewrap")

    def container(self, _, repo):
        compose = Compose(repo.path.with_name("compose"))
        with serving_git(repo.path.parent) as address:
            (compose.folder / "secrets/git/credentials").write_text(f"http://{LOGIN}@{address}\n")
            run = f"loopeng run suite --json --repo http://{address}/{repo.path.name} || true"
            printed = self._podman.run("loopeng-suites", compose.lone_worker(), ["sh", "-c", run])
        return _output(printed, "landlock")


def _output(printed, sandbox):
    run = json.loads(printed)
    outputs = [check["output"] for check in run["checks"] if check["name"] == "tests"]
    assert (run["sandbox"], len(outputs)) == (sandbox, 1), run
    return outputs[0]


def _stop(child):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGINT)  # on which PostgreSQL ends its other processes
    child.wait()
