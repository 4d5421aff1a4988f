"""Detects from a check's result that it needs a server which is not running."""

import re
from collections.abc import Iterator

from loopeng.domain.run import CheckResult

_PORTS = {"PostgreSQL": 5432, "Redis": 6379}
_REFUSED = re.compile(r"connection refused|econnrefused|connect call failed|running locally", re.I)
# An exception in Python, Node or Java, or the error of a program such as psql.
_ERROR = re.compile(r"[\s>E#]{0,20}([\w.$]{0,200}(Error|Exception)\b|[\w-]{1,40}: error: |panic: )")
_NEARBY = 200  # characters. PostgreSQL's own message has the port a line before the cause


def has_refused_connection(check: CheckResult) -> bool:
    return bool(_REFUSED.search(f"{check.output}\n{check.finding}"))


def missing_server(check: CheckResult) -> str | None:
    """The server whose usual port on this machine refused a connection, and so failed the check."""
    for text in _failures(check):
        for found in _REFUSED.finditer(text):
            around = text[max(0, found.start() - _NEARBY) : found.end() + _NEARBY]
            for server, port in _PORTS.items():
                if re.search(rf"(localhost|127\.0\.0\.1|::1|\.s\.PGSQL)\D{{1,15}}{port}\b", around):
                    return server
    return None


def _failures(check: CheckResult) -> Iterator[str]:
    """Only the error lines. A suite may log a refused connection and go on without the server."""
    yield check.finding
    lines = check.output.strip().splitlines()
    for number, line in enumerate(lines):
        if _ERROR.match(line):
            yield "\n".join(lines[number : number + 2])
    yield from lines[-1:]
