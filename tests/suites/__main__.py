"""Runs public suites in three places, and prints the counts for docs/explanation/measurements.md.

`make suites ARGS='waitress sh'` picks some. The exit status is 1 if any results differ.
"""

import os
import sys
import tempfile
from pathlib import Path

from tests.deploy.network import loopback_only
from tests.deploy.podman import own_podman
from tests.suites.places import Places, add_loop
from tests.suites.projects import PROJECTS
from tests.suites.results import Result, agree
from tests.support.programs import TOOLS

OUTPUTS = TOOLS / "suites"


def compare(project, places):
    """Prints the project's row, and returns its result in each place."""
    with tempfile.TemporaryDirectory(prefix="suite-") as name:
        Path(name).chmod(0o755)
        repo = project.as_repository(Path(name, "project"))
        add_loop(project, repo)
        results = {}
        for place in (places.outside, places.bubblewrap, places.container):
            with loopback_only():
                output = place(project, repo)
            (OUTPUTS / f"{project.name}.{place.__name__}.log").write_text(output)
            results[place.__name__] = Result.read(output)
    cells = [f"{project.name} {project.version}", *map(str, results.values())]
    print(f"| {' | '.join(cells)} |", flush=True)
    return results


def main(names):
    if os.geteuid() != 0:
        sys.exit("podman and the network namespaces need root")
    known = {project.name: project for project in PROJECTS}
    if unknown := set(names) - known.keys():
        sys.exit(f"no such project: {', '.join(unknown)}; use {', '.join(known)}")
    os.environ["GIT_CONFIG_GLOBAL"] = os.devnull
    OUTPUTS.mkdir(parents=True, exist_ok=True)
    with own_podman() as podman, tempfile.TemporaryDirectory(prefix="suite-") as folder:
        Path(folder).chmod(0o755)
        places = Places(Path(folder), podman)
        print("| project | no sandbox | bubblewrap | the worker's container |\n|---|---|---|---|")
        found = {name: compare(known[name], places) for name in names or known}
    different = [name for name, results in found.items() if not agree([*results.values()])]
    print(f"\n{len(found) - len(different)} of {len(found)} agree. The outputs are in {OUTPUTS}.")
    for name, results in found.items():
        for test in sorted({test for result in results.values() for test in result.failed}):
            where = [place for place, result in results.items() if test in result.failed]
            print(f"{name}: {test} failed in: {', '.join(where)}")
    return bool(different)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
