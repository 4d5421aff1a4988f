"""What every use case needs: the settings, the database, the fleet and the sandboxes."""

import contextlib
import getpass
import os
import secrets
from functools import cached_property
from pathlib import Path

import sqlalchemy as sa

from loopeng.domain.errors import ActionRequired
from loopeng.domain.fleet import Fleet
from loopeng.domain.run import Actor
from loopeng.service.settings import Settings
from loopeng.store import fleet as fleets
from loopeng.store import kv, migrations
from loopeng.store.database import Database
from loopeng.workspace import files
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.sandbox.choice import Sandboxes
from loopeng.workspace.self_check import SelfCheck


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.db = Database(settings.database_url, settings.lease.total_seconds())
        self._fleet = 0, Fleet()

    @classmethod
    def open(cls, settings: Settings | None = None, *, may_create: bool = False) -> "Service":
        """Returns a service whose database answers and has the current schema.

        SQLite is migrated here. A PostgreSQL database is shared, so only `loopeng migrate` upgrades
        it. With `may_create`, an empty one is set up.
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
        """Upgrades the schema. Returns False if it was current."""
        with contextlib.ExitStack() as held:
            if self.db.file:  # SQLite does not wait for a process that is creating the file
                held.enter_context(files.lock(self.home / "locks" / "database", Deadline()))
            with self.db.transaction() as db:
                if migrations.revision(db) == migrations.LATEST:
                    return False
                migrations.upgrade(db)
        return True

    def check_writable(self) -> None:
        """Raises if the database is read-only, or has no room for a page of new data."""
        with self.db.transaction() as db:
            kv.put(db, kv.WRITE_TEST, secrets.token_hex(4096))

    @cached_property
    def home(self) -> Path:
        self.settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.settings.home

    def fleet(self, db: sa.Connection) -> Fleet:
        """Returns the fleet that was last applied. It can be large, so it is cached."""
        if self._fleet[0] != fleets.version(db):
            self._fleet = fleets.current(db)
        return self._fleet[1]

    @cached_property
    def sandboxes(self) -> Sandboxes:
        return Sandboxes(self.settings.sandbox, self.home)

    @cached_property
    def self_check(self) -> SelfCheck:
        return SelfCheck(self.home, self.sandboxes)


def current_user() -> Actor:
    """Returns the person who typed the command."""
    try:
        return Actor(getpass.getuser())
    except (KeyError, OSError):  # a container's user may have no name
        return Actor(f"uid {os.getuid()}")
