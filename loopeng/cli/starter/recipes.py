"""The commands that start PostgreSQL and Redis in a sandbox.

They use TCP only, since Landlock on an older kernel allows no Unix socket, and keep their data in
$TMPDIR, so that none of it joins the change.
"""

import os
import shlex
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from loopeng.cli.starter.connection import HOST, Connection

_DEBIAN = "usr/lib/postgresql/*/bin"  # Debian keeps the server's programs off the PATH


@dataclass(frozen=True)
class Commands:
    run: tuple[str, ...]
    ready: str | None = None


@dataclass(frozen=True)
class Recipe:
    title: str
    programs: tuple[str, ...]
    commands: Callable[[Connection], Commands]

    @property
    def missing(self) -> str | None:
        """The first of its programs that is not installed."""
        path = os.pathsep.join([*os.get_exec_path(), *map(str, Path("/").glob(_DEBIAN))])
        return next((one for one in self.programs if not shutil.which(one, path=path)), None)


def _postgres(connection: Connection) -> Commands:
    owner, *others = connection.users
    statements = [
        *(f'CREATE USER "{name}" SUPERUSER' for name in others),
        *(f'CREATE DATABASE "{name}"' for name in connection.databases if name != "postgres"),
    ]
    # Use single-user mode, so that everything exists before the server accepts connections.
    create = (f"echo {shlex.quote(one)} | postgres --single -F postgres" for one in statements)
    address = f"-h {HOST} -p {connection.port}"
    run = (
        f"""export PATH="$PATH:$(echo /{_DEBIAN} | tr ' ' :)" PGDATA="$TMPDIR/postgres\"""",
        f"initdb -U {shlex.quote(owner)} --auth=trust --locale=C.UTF-8 --no-sync || exit",
        *create,
        f"exec postgres {address} -k '' -F",
    )
    return Commands(run, f"pg_isready {address}")


def _redis(connection: Connection) -> Commands:
    run = f"""redis-server --bind {HOST} --port {connection.port} --dir "$TMPDIR" --save ''"""
    password = f" --requirepass {shlex.quote(connection.password)}" if connection.password else ""
    return Commands((run + password,))


RECIPES = {
    "postgres": Recipe("PostgreSQL", ("initdb", "postgres", "pg_isready"), _postgres),
    "redis": Recipe("Redis", ("redis-server",), _redis),
}
