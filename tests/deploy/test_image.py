import json

import pytest

from tests.deploy import features
from tests.deploy.compose import PROFILE
from tests.deploy.network import loopback_only
from tests.deploy.podman import own_podman
from tests.support.git_server import LOGIN, serving_git
from tests.support.programs import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

PROGRAM = '#include <stdio.h>\nint main(void) { puts("right"); }\n'
GATE = {
    "tests": "grep -x right answer",
    "not-root": 'test "$(id -u)" != 0',
    "no-git-password": "! cat /run/secrets/git/credentials",
    "no-provider-key": "! cat /proc/[0-9]*/environ | grep -a the-provider-key",
    "own-python": "python -c 'import json' && ! python -c 'import loopeng'",
    "uv": "uv --version",
    "lfs": "git lfs version",
}


class Worker:
    """The worker's container, in a network whose only server has the repository."""

    def __init__(self, podman, image, service, address):
        self._podman = podman
        self._image = image
        self.service = service
        self.address = address

    def __call__(self, script):
        return self._podman.run(self._image, self.service, ["sh", "-c", script])

    def run(self):
        run = f"loopeng run fix --repo http://{self.address}/shop --json"
        return json.loads(self(f"touch /tmp/of-the-worker; ipcmk --shmem=1 >&2; {run} || true"))


@pytest.fixture
def worker(request, compose, tmp_path):
    (compose.folder / "secrets/env").write_text("OPENAI_API_KEY=the-provider-key\n")
    with own_podman() as podman:
        image = podman.build_worker(getattr(request, "param", None))
        with loopback_only(), serving_git(tmp_path) as address:
            (compose.folder / "secrets/git/credentials").write_text(f"http://{LOGIN}@{address}\n")
            yield Worker(podman, image, compose.lone_worker(), address)


def test_a_loop_runs_in_the_image_and_pushes_with_a_password_that_it_cannot_read(worker, repo):
    repo.add_loop(gate=GATE)
    run = worker.run()
    assert (run["outcome"], run["sandbox"]) == ("proposed", "landlock"), run
    assert repo.read("loopeng/fix", "answer") == "right"

    ssh = worker("ssh -G -T git.example").splitlines()
    assert "identityfile /run/secrets/git/ssh_key" in ssh
    assert "userknownhostsfile /run/secrets/git/known_hosts" in ssh


@pytest.mark.parametrize("worker", ["c"], indirect=True)
def test_a_loop_can_compile_in_the_c_image(worker, repo):
    repo.add_loop(files={"fix.c": PROGRAM}, maker="make fix && ./fix > answer; rm fix")
    assert worker.run()["outcome"] == "proposed"
    assert repo.read("loopeng/fix", "answer") == "right"


@pytest.mark.parametrize(
    ("denied", "failing", "lacks"),
    [
        ((), set(), ()),
        (("mount",), {"own-tmp"}, ("private /tmp",)),
        (
            ("mount", "mount_setattr", "setns", "unshare"),
            {"loopback", "terminal", "own-tmp", "own-shared-memory"},
            ("private loopback", "terminals", "private /tmp"),
        ),
    ],
    ids=["the profile", "as under AppArmor", "as under Docker's own profile"],
)
def test_what_a_test_can_do_depends_on_the_profile_and_doctor_says_what_is_missing(
    worker, repo, tmp_path, denied, failing, lacks
):
    profile = json.loads((ROOT / PROFILE).read_text())
    for rule in profile["syscalls"]:
        rule["names"] = [name for name in rule["names"] if name not in denied]
    profile["syscalls"] = [rule for rule in profile["syscalls"] if rule["names"]]
    (tmp_path / "profile.json").write_text(json.dumps(profile))
    worker.service["security_opt"][-1] = f"seccomp={tmp_path}/profile.json"
    features.add_loop(repo, worker.address.partition(":")[2])
    failed = features.failed_in(worker.run())
    assert failed.keys() == failing, failed

    findings = map(json.loads, worker("loopeng doctor --json || true").splitlines())
    [sandbox] = [one for one in findings if one["what"] == "sandbox"]
    named = ("private loopback", "terminals", "private /tmp")
    assert tuple(one for one in named if one in sandbox["detail"]) == lacks, sandbox
