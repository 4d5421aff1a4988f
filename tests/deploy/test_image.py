import json

import pytest

from tests.deploy.podman import own_podman
from tests.support.git_server import LOGIN, serving_git

PROGRAM = '#include <stdio.h>\nint main(void) { puts("right"); }\n'
GATE = {
    "tests": "grep -x right answer",
    "not-root": 'test "$(id -u)" = 10001',
    "no-git-password": "! cat /run/secrets/git/credentials",
    "no-provider-key": "! cat /proc/[0-9]*/environ | grep -a the-provider-key",
    "own-python": "python -c 'import json' && ! python -c 'import loopeng'",
    "uv": "uv --version",
}


@pytest.mark.by_hand
@pytest.mark.timeout(900)
@pytest.mark.parametrize("variant", [False, True])
def test_a_loop_runs_fenced_in_the_image_and_its_toolchain_variant(
    compose, repo, tmp_path, variant
):
    if variant:
        repo.add_loop(files={"mend.c": PROGRAM}, maker="make mend && ./mend > answer; rm mend")
    else:
        repo.add_loop(gate=GATE)
    (compose.folder / "secrets/env").write_text("OPENAI_API_KEY=the-provider-key\n")
    worker = compose.lone_worker()

    with own_podman() as podman, serving_git(tmp_path) as address:
        (compose.folder / "secrets/git/credentials").write_text(f"http://{LOGIN}@{address}\n")
        image = podman.build_worker("c" if variant else None)

        command = ["loopeng", "run", "fix", "--repo", f"http://{address}/shop", "--json"]
        run = json.loads(podman.run(image, worker, command))
        assert (run["outcome"], run["sandbox"]) == ("proposed", "landlock")
        assert repo.read("loopeng/fix", "answer") == "right"

        ssh = podman.run(image, worker, ["ssh", "-G", "-T", "git.example"]).splitlines()
        assert "identityfile /run/secrets/git/ssh_key" in ssh
        assert "userknownhostsfile /run/secrets/git/known_hosts" in ssh
