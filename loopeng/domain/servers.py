"""Tells from a check's output that it needs a server which is not running."""

import re

_PORTS = {"PostgreSQL": 5432, "Redis": 6379}
_NO_ANSWER = re.compile(
    r"connection refused|econnrefused|connect call failed|running locally", re.I
)
_NEARBY = 200  # characters. PostgreSQL's own message has the port a line before the cause


def has_refused_connection(output: str) -> bool:
    return bool(_NO_ANSWER.search(output))


def missing_server(output: str) -> str | None:
    """The server whose usual port refused a connection on this machine."""
    for found in _NO_ANSWER.finditer(output):
        around = output[max(0, found.start() - _NEARBY) : found.end() + _NEARBY]
        for server, port in _PORTS.items():
            if re.search(rf"(localhost|127\.0\.0\.1|::1|\.s\.PGSQL)\D{{1,15}}{port}\b", around):
                return server
    return None
