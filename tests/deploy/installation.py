"""The Compose files, run by the real Compose against podman."""

import contextlib
import json
import subprocess
import threading

from tests.deploy.compose import PASSWORDS, PROFILE
from tests.deploy.podman import call
from tests.support.programs import need
from tests.support.waiting import eventually

FILES = ("docker-compose.yml", "workers/toolchains/databases.compose.yml")
STAND_INS = ("postgres", "redis", "prometheus")


def build_images(podman, compose):
    """Builds each service's image but Grafana's, under the name that Compose will ask for."""
    plain, toolchain = podman.build_worker(), podman.build_worker("databases")
    for name, service in compose.services(FILES).items():
        if name in STAND_INS:
            folder, tag = "tests/deploy/stand_ins", f"docker.io/{service['image']}"
            podman.build(tag, f"{folder}/Dockerfile", folder, f"--target={name}")
        elif "build" in service:
            is_plain = service["build"]["dockerfile"] == "workers/Dockerfile"
            podman("tag", plain if is_plain else toolchain, f"docker.io/library/loopeng-{name}")


class Installation(contextlib.ExitStack):
    def __init__(self, podman, compose, **variables):
        super().__init__()
        self._podman = podman
        self._compose = compose
        self._socket = podman.folder / "api"
        self._env = {"HOME": str(compose.folder), "DOCKER_HOST": f"unix://{self._socket}"}
        self._env |= PASSWORDS | variables

    def __enter__(self):
        for helper in ("netavark", "aardvark-dns"):
            need(f"/usr/lib/podman/{helper}")
        self._name_the_profile()
        argv = [*self._podman.argv, "system", "service", "--time=0", f"unix://{self._socket}"]
        # It ends with podman's namespaces.
        subprocess.Popen(argv, env=self._podman.env, stderr=subprocess.DEVNULL)
        eventually(self._socket.exists)
        stopping = threading.Event()
        checking = threading.Thread(target=self._check_health, args=[stopping])
        checking.start()
        self.callback(checking.join)
        self.callback(stopping.set)
        return self

    def __call__(self, *args):
        argv = [need("docker-compose"), *(f"--file={file}" for file in FILES), *args]
        return call(*argv, cwd=self._compose.folder, env=self._env, timeout=600)

    def containers(self, service):
        label = f"--filter=label=com.docker.compose.service={service}"
        return self._podman("ps", "--all", label, "--format={{.Names}}").split()

    def log(self, container):
        argv = [*self._podman.argv, "logs", container]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run(argv, env=self._podman.env, **output).stdout

    def loopeng(self, *args):
        [web] = self.containers("web")
        printed = self._podman("exec", web, "loopeng", *args, "--json")
        return [json.loads(line) for line in printed.splitlines()]

    def _name_the_profile(self):
        """Compose sends a profile's JSON, which podman 4.3 takes for a file's name.

        So the profile moves to podman's folder, and Compose is given its name as a JSON string.
        """
        name = json.dumps("profile")
        (self._compose.folder / PROFILE).rename(self._podman.folder / name)
        (self._compose.folder / PROFILE).write_text(name)

    def _check_health(self, stopping):
        """podman leaves this to systemd's timers, and there is no systemd here."""
        while not stopping.wait(2):
            waiting = ["--filter=health=starting", "--filter=health=unhealthy"]
            for container in self._podman("ps", "--quiet", *waiting).split():
                argv = [*self._podman.argv, "healthcheck", "run", container]
                subprocess.run(argv, env=self._podman.env, capture_output=True)
