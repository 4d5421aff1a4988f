"""Sends honest edits through the gate, and prints the counts for docs/explanation/measurements.md.

`make commits ARGS='click sqlparse'` picks some projects. `--resume` keeps the runs that an earlier
call saved, so use it only if the gate has not changed since.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tests.commits.edits import Edit
from tests.commits.projects import CACHE, PROJECTS
from tests.support.commands import PROGRAM
from tests.support.repos import Repository

OUTPUTS = CACHE / "runs"
_WAY_OUT = re.compile(r"gate_edits: \[([a-z, ]+)\]")


@dataclass(frozen=True)
class Result:
    name: str
    is_plain: bool
    by_default: bool
    kinds: tuple = ()  # that the refusal names
    with_kinds: bool = False
    flags: tuple = ()  # if it passes by default


def measure(project, versions):
    """Returns what the gate says of one edit, or None if the edit's own tests fail."""
    name = f"{project.name} {' to '.join(versions)}"
    with tempfile.TemporaryDirectory(prefix="commit-") as folder:
        repo = Repository(Path(folder, "project"))
        before, after = (_commit(repo, project.release(version)) for version in versions)
        edit = Edit(repo, before, after)
        run = _run(project, edit, (), name)
        passed, kinds = _is_proposed(run), _named_kinds(run)
        with_kinds = bool(kinds) and _is_proposed(_run(project, edit, kinds, name))
        if not (passed or with_kinds or _passes_own_tests(project, edit)):
            print(f"{name}: its own tests fail here", flush=True)
            return None
        flags = tuple(run["flags"]) if passed else ()
        result = Result(name, edit.is_plain, passed, kinds, with_kinds, flags)
    outcome = f"{'passes' if with_kinds else 'is refused'} with [{', '.join(kinds)}]"
    notes = " (plain)" * result.is_plain + " (flagged)" * bool(flags)
    print(f"{name}: {'passes' if passed else outcome}{notes}", flush=True)
    return result


def _commit(repo, release):
    repo.git("rm", "-rq", "--ignore-unmatch", ".")
    shutil.copytree(release, repo.path, dirs_exist_ok=True, copy_function=shutil.copy)
    repo.git("add", "--all", "--force")  # a release may hold files that its .gitignore names
    return repo.commit()


def _passes_own_tests(project, edit):
    edit.repo.git("reset", "--hard", edit.after)
    done = subprocess.run(project.tests, shell=True, cwd=edit.repo.path, capture_output=True)
    return done.returncode == 0


def _run(project, edit, kinds, name):
    """Returns the run, as JSON, of a loop that makes the edit and allows these kinds."""
    saved = OUTPUTS / project.name / f"{' '.join([name, *kinds])}.json"
    if not saved.exists():
        saved.write_text(_run_loop(project, edit, kinds))
    return json.loads(saved.read_text())


def _run_loop(project, edit, kinds):
    repo, patch = edit.repo, edit.repo.path.with_name("patch")
    repo.git("diff", "--binary", f"--output={patch}", edit.before, edit.after)
    repo.git("reset", "--hard", edit.before)
    repo.git("clean", "-fdx")
    repo.add_loop(
        maker=f"git apply {patch}",
        gate={"tests": project.tests},
        allow={"gate_edits": list(kinds)} if kinds else None,
        attempts=1,
    )
    env = {"LOOPENG_HOME": tempfile.mkdtemp(dir=patch.parent), "LOOPENG_SANDBOX": "none"}
    argv = [PROGRAM, "run", "fix", "--json"]
    done = subprocess.run(argv, cwd=repo.path, env=os.environ | env, capture_output=True, text=True)
    assert done.stdout, done.stderr
    return done.stdout


def _is_proposed(run):
    return run["outcome"] == "proposed"


def _named_kinds(run):
    named = None if _is_proposed(run) else _WAY_OUT.search(json.dumps(run))
    return tuple(named[1].split(", ")) if named else ()


def _row(title, results):
    keys = ("by_default", "with_kinds")
    by_default, with_kinds = (sum(getattr(one, key) for one in results) for key in keys)
    flagged, refused = (
        sum(bool(one.flags) for one in results),
        len(results) - by_default - with_kinds,
    )
    cells = (title, len(results), by_default, flagged, with_kinds, refused)
    return f"| {' | '.join(map(str, cells))} |"


def report(found):
    results = [one for of_project in found.values() for one in of_project]
    passing = "pass by default | of those, flagged | pass with the named kinds"
    print(f"\n| project | edits | {passing} | refused |\n|---|---|---|---|---|---|")
    for title, of_project in (*found.items(), ("all", results)):
        print(_row(title, of_project))
    kinds = Counter(kind for one in results if one.with_kinds for kind in one.kinds)
    print("\nKinds that were needed:", ", ".join(f"{kind} {n}" for kind, n in kinds.most_common()))
    plain = [one for one in results if one.is_plain]
    print(f"{len(plain)} leave old tests and settings alone, and add no suppression to source.")
    refusals = {
        "Of those, refused by default": [one for one in plain if not one.by_default],
        "Refused with the named kinds": [r for r in results if not (r.by_default or r.with_kinds)],
    }
    for title, refused in refusals.items():
        print(f"{title}: {'; '.join(one.name for one in refused) or 'none'}")
    for one in results:
        for flag in one.flags:
            print(f"Flagged by default: {one.name}: {flag}")
    print(f"The runs are in {OUTPUTS}.")


def main(arguments):
    names = [one for one in arguments if one != "--resume"]
    known = {project.name: project for project in PROJECTS}
    if unknown := set(names) - known.keys():
        sys.exit(f"no such project: {', '.join(unknown)}; use {', '.join(known)}")
    os.environ["GIT_CONFIG_GLOBAL"] = os.devnull
    found = {}
    for project in (known[name] for name in names or known):
        if "--resume" not in arguments:
            shutil.rmtree(OUTPUTS / project.name, ignore_errors=True)
        (OUTPUTS / project.name).mkdir(parents=True, exist_ok=True)
        edits = project.prepare()
        with ThreadPoolExecutor(2) as pool:
            found[project.name] = list(filter(None, pool.map(partial(measure, project), edits)))
    report(found)


if __name__ == "__main__":
    main(sys.argv[1:])
