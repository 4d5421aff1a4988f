"""Reads the Go packages that did not compile from the output. `go-test.sh` reports the tests."""

import re2

from loopeng.gate.reports import Status
from loopeng.gate.runners import packages
from loopeng.gate.runners.records import MAX_MESSAGE, Records
from loopeng.workspace.tree import Tree

# The second form is that line inside an event of `go test -json`.
_NOT_BUILT = re2.compile(r'(?:^FAIL\t|^\{.*"Output":"FAIL\\t)(\S+) \[(?:build|setup) failed\]')
_ERROR = re2.compile(r'[^\s"]+\.go:\d+:\d+: .*')


class Go:
    def __init__(self, records: Records) -> None:
        self._records = records
        self._errors: list[str] = []
        self._not_built: set[str] = set()

    def read_output(self, line: str) -> None:
        if " failed]" in line and (package := _NOT_BUILT.search(line)):
            if self._records.has_room(len(line)):
                self._not_built.add(package[1])
        elif ".go:" in line and len(self._errors) < 8 and (error := _ERROR.search(line)):
            self._errors.append(error[0][:MAX_MESSAGE])

    def finish(self, tree: Tree) -> None:
        """Adds the packages to the records. One error may stop several, so each gets them all."""
        for package in sorted(self._not_built and self._not_built & packages.go_packages(tree)):
            self._records.add("go", package, Status.UNCOLLECTED, "\n".join(self._errors))
