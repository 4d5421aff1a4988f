"""What every use case works with."""

import contextlib
import getpass
import os
from functools import cached_property
from pathlib import Path

import sqlalchemy as sa

from loopeng.domain.errors import ActionRequired
from loopeng.domain.fleet import Fleet
from loopeng.service.settings import Settings
from loopeng.store import fleet as fleets
from loopeng.store import migrations
from loopeng.store.database import Database
from loopeng.workspace import files
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.sandbox.choice import Sandboxes


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.db = Database(settings.database_url, settings.lease.total_seconds())
        self._fleet = 0, Fleet()

    @classmethod
    def open(cls, settings: Settings | None = None, *, may_create: bool = False) -> "Service":
        """With the database reachable and current.

        SQLite migrates itself. A PostgreSQL database is shared, so it is upgraded only on request,
        though `may_create` lets an empty one be set up.
        """
        service = cls(settings or Settings.read())
        if service.db.file:
            service.migrate()
            return service
        with service.db.transaction() as db:
            found = migrations.revision(db)
        if found is None and may_create:
            service.migrate()
        elif found != migrations.LATEST:
            raise ActionRequired(
                f"the database {service.db.name} is not ready; run `loopeng migrate`"
            )
        return service

    def migrate(self) -> bool:
        """False if there was nothing to do."""
        with contextlib.ExitStack() as held:
            if self.db.file:  # SQLite does not wait for a process that is creating the file
                held.enter_context(files.lock(self.home / "locks" / "database", Deadline()))
            with self.db.transaction() as db:
                if migrations.revision(db) == migrations.LATEST:
                    return False
                migrations.upgrade(db)
        return True

    @cached_property
    def home(self) -> Path:
        self.settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.settings.home

    def fleet(self, db: sa.Connection) -> Fleet:
        """The one that was last applied. It can be large, so it is parsed once."""
        if self._fleet[0] != fleets.version(db):
            self._fleet = fleets.current(db)
        return self._fleet[1]

    @cached_property
    def sandboxes(self) -> Sandboxes:
        return Sandboxes(self.settings.sandbox, self.home)


def operator() -> str:
    """Whoever typed the command."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"
