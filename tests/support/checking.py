"""Runs one check through the gate's own code, with no maker."""

import os
import re
from collections import Counter
from dataclasses import dataclass

from loopeng.domain.fleet import Repo
from loopeng.domain.loop_file import LoopFile
from loopeng.gate.checks import Checks
from loopeng.service.context import Service
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.fetcher import Fetcher
from loopeng.workspace.mirror import Mirror
from loopeng.workspace.staging import staging_for
from loopeng.workspace.worktree import Worktree
from tests.support import projects
from tests.support.programs import need
from tests.support.repos import Repository, loop_text


@dataclass
class Checking:
    repo: Repository
    monkeypatch: object

    def use(self, *programs):
        for program in programs:
            if str(folder := need(program).parent) not in os.get_exec_path():
                self.monkeypatch.setenv("PATH", str(folder), prepend=":")

    def run(self, check, files, variables=None):
        return self._run({"tests": check}, files, variables)[0]

    def run_and_compare(self, command, files, variables=None):
        """Also asserts that the command ends and prints as it does with no shim."""
        gate = {"tests": command, "bare": {"run": command, "junit": "none.xml"}}
        watched, bare = self._run(gate, files, variables)
        assert watched.status == bare.status, watched.output
        assert not (differing := _steady(watched.output) ^ _steady(bare.output)), differing
        return watched

    def _run(self, gate, files, variables):
        self.repo.commit(files)
        text = loop_text(gate=gate, vars=projects.VARS | (variables or {}))
        service = Service.open(may_create=True)
        service.db.close()
        mirror = Mirror(service.home, str(self.repo.path), Deadline())
        base, fetcher = (
            mirror.fetch(mirror.list_refs(None)),
            Fetcher(mirror.home, Repo(url=mirror.url)),
        )
        with staging_for(mirror, "fix") as staging:
            worktree = Worktree(staging, base, service.sandboxes.for_image(None), fetcher, {})
            return Checks(LoopFile("fix.md", text).parse(), worktree).run(base.commit).checks


def _steady(output):
    """The lines of an output, in no order, and without what differs from run to run."""
    lines = re.sub(r" \(\d+ ?ms\)|[\d.]+ ?(m?s)?", "", output).splitlines()
    kept = Counter(line for line in lines if not re.match(r"[#\s]+at |Time:", line))
    return set(kept.items())
