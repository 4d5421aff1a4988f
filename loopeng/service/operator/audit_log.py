"""Reads the audit log."""

from datetime import datetime

from loopeng.domain.audit import Entry
from loopeng.domain.roles import ALL_TEAMS, Teams
from loopeng.service.context import Service
from loopeng.store import audit


def latest(
    service: Service, limit: int, teams: Teams = ALL_TEAMS, before: datetime | None = None
) -> list[Entry]:
    """Returns the newest first. Only all teams see the actions on the whole fleet."""
    with service.db.transaction(read_only=True) as db:
        return audit.latest(db, limit, teams, before)
