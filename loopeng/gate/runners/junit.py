"""Reads JUnit XML as a stream, in bounded time and memory.

junitparser is not used: it skips the cases that Node's runner puts outside any suite.
"""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from xml.parsers import expat

from loopeng.gate.reports import Status
from loopeng.gate.runners.records import MAX_RESULTS, Records, numbered

_CHUNK = 1024 * 1024
_MAX_TAG = 8 * _CHUNK  # expat reads an unfinished tag again with each chunk
_MAX_DEPTH, _MAX_ELEMENTS = 200, 3_000_000
_KEPT_TRACE = 4096  # characters at each end
_SCRIPTS = (".js", ".cjs", ".mjs", ".ts", ".cts", ".mts")


class Invalid(Exception):
    pass


@dataclass
class _Case:
    suite: str
    group: str
    name: str
    place: tuple[str | None, str | None]  # its file and line
    depth: int
    status: Status = Status.PASSED
    summary: str = ""
    start: str = ""  # of the trace
    end: str = ""

    @property
    def message(self) -> str:
        first, last = self.start.strip().splitlines()[:8], self.end.strip().splitlines()[-4:]
        if self.summary == "collection failure":
            return "\n".join(last)
        where = [line for line in last[-1:] if ".py:" in line]
        is_enough = len(self.summary) > 12 or (self.summary and where)
        return "\n".join([self.summary, *where] if is_enough else first or [self.summary])


class Reader:
    """Reads the documents of one check."""

    def __init__(self, records: Records, has_passed: bool) -> None:
        self._records, self._has_passed = records, has_passed
        self._elements = 0

    def read(self, run: Hashable, document: bytes) -> None:
        """Adds a document's tests to the records. Raises `Invalid` if it cannot be read."""
        self._path: list[tuple[str, str]] = []  # each open element, and the suite that it is in
        self._case: _Case | None = None
        self._is_in_trace = self._is_vitest = False
        self._cases: dict[str, _Case] = {}
        self._seen = Counter[str]()
        if self._records.is_full:
            return
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = self._text, _refuse_entities
        try:
            for at in range(0, len(document), _CHUNK):
                parser.Parse(document[at : at + _CHUNK])
                self._records.is_full |= at - parser.CurrentByteIndex > _MAX_TAG
                if self._records.is_full:
                    return
            parser.Parse(b"", True)
        except (expat.ExpatError, ValueError, LookupError) as error:
            raise Invalid from error
        self._records.add_empty_run(run)
        for name, case in self._cases.items():
            self._records.add(run, name, case.status, case.message)

    def _start(self, tag: str, values: dict[str, str]) -> None:
        self._elements += 1
        self._records.is_full |= self._elements > _MAX_ELEMENTS
        if (depth := len(self._path)) > _MAX_DEPTH:
            raise Invalid
        name, case = values.get("name", ""), self._case
        suite = name if tag == "testsuite" else self._path[-1][1] if depth else ""
        self._path.append((tag, suite))
        self._is_vitest |= not depth and name == "vitest tests"
        if tag == "testcase" and not case:
            place = values.get("file"), values.get("line")
            self._case = _Case(suite, values.get("classname", ""), name, place, depth)
        elif case and depth == case.depth + 1 and case.status != Status.FAILED:
            # Earlier tries are in other elements, such as flakyFailure and rerunFailure.
            if tag == "skipped":
                case.status = Status.SKIPPED
                case.summary = "todo" * (values.get("type") == "todo")
            elif tag in ("failure", "error") and case.summary != "todo":
                case.status, self._is_in_trace = Status.FAILED, True
                case.summary = values.get("message", "").strip()[:_KEPT_TRACE]

    def _text(self, text: str) -> None:
        if self._is_in_trace and (case := self._case):
            case.start = (case.start + text)[:_KEPT_TRACE]
            case.end = (case.end + text)[-_KEPT_TRACE:]

    def _end(self, _: str) -> None:
        self._path.pop()
        self._is_in_trace = False
        if (case := self._case) and case.depth == len(self._path):
            self._case = None
            self._keep(case)

    def _keep(self, case: _Case) -> None:
        name = "::".join(filter(None, (case.group, case.name)))
        is_node_file = case.group == "test" and case.name.endswith(_SCRIPTS)
        if case.status == Status.FAILED and (whole := self._what_did_not_load(case)):
            name, case.status = whole, Status.UNCOLLECTED
        elif case.status == Status.PASSED and is_node_file:
            return  # a file that ran no test, or exited early
        earlier = self._cases.get(numbered(name, self._seen[name]))
        if not (earlier and self._is_rerun(earlier, case)):
            self._seen[name] += 1
        elif earlier.status == case.status:  # the first failure is the cause of any other
            return
        self._cases[numbered(name, self._seen[name])] = case
        self._records.is_full |= len(self._cases) > MAX_RESULTS

    def _what_did_not_load(self, case: _Case) -> str:
        """The file or package that a failed case stands for. Empty if it is a test."""
        if case.summary == "collection failure":  # pytest
            return "::".join(filter(None, (case.group, case.name)))
        if self._is_vitest and case.name == case.group:
            return case.name
        return case.suite if (case.group, case.name) == ("", "TestMain") else ""  # gotestsum

    def _is_rerun(self, earlier: _Case, case: _Case) -> bool:
        """Whether two cases of one name are tries of one test."""
        if (earlier.suite, earlier.place) != (case.suite, case.place):
            return False
        if case.suite == "pytest":  # its plugin lists each earlier try as an empty case
            return True
        # Where the suite is a class or a package, no two tests in it can have one name.
        is_unique = case.suite == case.group and not self._is_vitest
        return earlier.status == Status.FAILED and (is_unique or self._has_passed)


def _refuse_entities(name: str, system: object, public: object, has_own_rules: bool) -> None:
    if has_own_rules:
        raise Invalid
