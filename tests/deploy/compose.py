"""The Compose files, as the real Compose reads them."""

import json
import os
import shutil
import subprocess

from tests.support.programs import ROOT, need

PASSWORDS = {
    name: f"the-{name.lower()}"
    for name in ("POSTGRES_PASSWORD", "REDIS_PASSWORD", "LOOPENG_TOKEN", "GRAFANA_PASSWORD")
}
FILES = (
    "docker-compose.yml",
    *(f"workers/toolchains/{name}.compose.yml" for name in ("agents", "c", "databases")),
)
PROFILE = "workers/seccomp.json"


class Compose:
    """A copy of the files, away from the developer's own `.env` and secrets."""

    def __init__(self, folder):
        self.folder = folder
        for file in (*FILES, PROFILE):
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / file, folder / file)
        shutil.copy(ROOT / ".env.example", folder / ".env")
        for name in ("ops", "grafana"):
            (folder / name).symlink_to(ROOT / name)
        (folder / "secrets/git").mkdir(parents=True)

    def config(self, files=FILES[:1], **variables):
        argv = [need("docker-compose"), *(f"--file={file}" for file in files), "config"]
        env = {"PATH": os.defpath, "HOME": str(self.folder), **variables}
        return subprocess.run(
            [*argv, "--format=json"], cwd=self.folder, env=env, capture_output=True, text=True
        )

    def services(self, files=FILES[:1], **variables):
        done = self.config(files, **PASSWORDS, **variables)
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout)["services"]

    def lone_worker(self):
        """The worker's service with no database and no broker, as `loopeng run` needs it."""
        worker = self.services()["worker"]
        for server in ("LOOPENG_DATABASE_URL", "LOOPENG_BROKER_URL"):
            del worker["environment"][server]
        return worker


def health_check(service):
    kind, *words = service["healthcheck"]["test"]
    return ["sh", "-c", *words] if kind == "CMD-SHELL" else words
