"""The moments around a push at which a worker's death would matter most.

The fault tests replace `reach`, to kill or freeze a worker exactly there.
"""

from enum import StrEnum


class Point(StrEnum):
    GATED = "gated"  # the gate has opened, and the commit exists only on this worker's disk
    STORED = "stored"  # it is in the database, and not yet on the remote
    PUSHED = "pushed"  # it is on the remote, and the database does not know
    OPENED = "opened"  # so is its pull request, if the repository has a forge


def reach(point: Point) -> None:
    pass
