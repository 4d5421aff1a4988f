"""Reads the Go packages that did not compile from the output. `go-test.sh` reports the tests."""

import re2

from loopeng.gate.reports import Status
from loopeng.gate.runners.records import MAX_MESSAGE, Records

# The second form is that line inside an event of `go test -json`.
_NOT_BUILT = re2.compile(r'(?:^FAIL\t|^\{.*"Output":"FAIL\\t)(\S+) \[(?:build|setup) failed\]')
_ERROR = re2.compile(r'[^\s"]+\.go:\d+:\d+: .*')


class Go:
    def __init__(self, records: Records) -> None:
        self._records = records
        self._errors: list[str] = []  # since the last package that failed

    def read_output(self, line: str) -> None:
        if " failed]" in line and (package := _NOT_BUILT.search(line)):
            self._records.add("go", package[1], Status.UNCOLLECTED, "\n".join(self._errors))
            self._errors = []
        elif ".go:" in line and len(self._errors) < 8 and (error := _ERROR.search(line)):
            self._errors.append(error[0][:MAX_MESSAGE])
