"""The points around a push where a worker's death would matter most.

`reach` does nothing in production. Tests replace it, to kill or freeze a worker exactly there.
"""

from enum import StrEnum


class Point(StrEnum):
    GATED = "gated"  # the gate has passed, and the commit exists only on this worker's disk
    STORED = "stored"  # it is in the database, and not yet on the remote
    PUSHED = "pushed"  # it is on the remote, and the database does not know
    OPENED = "opened"  # its pull request is open, and the database does not know


def reach(point: Point) -> None:
    pass
