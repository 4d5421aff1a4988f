import configparser
import json
import shlex
import string
import subprocess

import pytest

from tests.deploy import features
from tests.deploy.network import loopback_only
from tests.deploy.podman import own_podman
from tests.support.commands import PROGRAM
from tests.support.git_server import LOGIN, serving_git
from tests.support.programs import ROOT, need

UNIT = ROOT / "workers/loopeng-worker@.service"
# Keeps all that confines the worker, but runs one loop and then ends systemd.
ONE_RUN = """
[Unit]
DefaultDependencies=no
SuccessAction=exit-force
FailureAction=exit-force
[Service]
Type=oneshot
Restart=no
ExecStart=
ExecStart=/opt/loopeng/bin/loopeng run fix --json --repo {url}
StandardOutput=file:/output/run.json
"""
# bubblewrap needs one /proc with no part covered. systemd's stays covered, or it would change this
# machine's kernel settings.
BOOT = "mount -t proc proc /mnt && exec /lib/systemd/systemd --unit=loopeng-worker@default.service"


def installed():
    return UNIT.read_text().replace("/opt/loopeng/bin/loopeng", str(PROGRAM))


def complaints(text, folder):
    """Not the exit status, which an unknown key leaves at 0."""
    (folder / UNIT.name).write_text(text)
    verify = [need("systemd-analyze"), "verify", folder / UNIT.name.replace("@", "@default")]
    done = subprocess.run(verify, capture_output=True, text=True)
    return [line for line in done.stderr.splitlines() if "loopeng" in line]


def test_systemd_finds_no_fault_in_the_unit_but_would_find_a_misspelt_key(tmp_path):
    assert complaints(installed(), tmp_path) == []
    [complaint] = complaints(installed().replace("KillMode", "KilMode"), tmp_path)
    assert "KilMode" in complaint


def test_the_units_command_starts_a_worker_for_its_pool(host, scrape, postgres, redis, loopeng):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read_string(installed().replace("%i", "c"))
    service = unit["Service"]
    variables = dict(pair.split("=") for pair in service["Environment"].split())
    variables |= {"LOOPENG_DATABASE_URL": postgres, "LOOPENG_BROKER_URL": redis.url}
    command = shlex.split(string.Template(service["ExecStart"]).substitute(variables))
    assert int(service["TimeoutStopSec"]) >= int(command[command.index("--grace") + 1]) + 10

    loopeng.json("migrate")
    worker = host.container("worker", variables, {f"/var/lib/{service['StateDirectory']}": None})
    worker.start(command).wait_until(lambda: scrape()("loopeng_worker_slots", pool="c") == 16)
    assert worker.stop() == 0


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_under_systemd_the_unit_leaves_a_sandbox_all_that_tests_need(repo, tmp_path, sandbox):
    with own_podman() as podman:
        folder = "tests/deploy/stand_ins"
        podman.build("machine", f"{folder}/systemd.Dockerfile", folder, IMAGE=podman.build_worker())
        with loopback_only(), serving_git(tmp_path) as address:
            features.add_loop(repo, address.partition(":")[2])
            files = {
                f"/etc/systemd/system/{UNIT.name}": UNIT.read_text(),
                f"/etc/systemd/system/{UNIT.name}.d/one-run.conf": ONE_RUN.format(
                    url=f"http://{address}/shop"
                ),
                "/etc/loopeng/env": f"LOOPENG_SANDBOX={sandbox}",
                "/run/secrets/git/credentials": f"http://{LOGIN}@{address}",
            }
            options = ["--rm", "--network=host", "--timeout=300", "--systemd=always"]
            options += ["--cap-add=SYS_ADMIN", "--security-opt=seccomp=unconfined"]
            for number, (path, text) in enumerate(files.items()):
                (tmp_path / str(number)).write_text(text)
                options.append(f"--volume={tmp_path}/{number}:{path}:ro")
            (tmp_path / "output").mkdir()
            podman("run", *options, f"--volume={tmp_path}/output:/output", "machine", BOOT)
    run = json.loads((tmp_path / "output/run.json").read_text())
    assert (run["sandbox"], features.failed_in(run)) == (sandbox, {})
