"""Finds how the tests connect to a server, and writes the commands that start such a server.

Only plain names, numbers and placeholder passwords are copied from the project's variables. Each
URL is rebuilt from those. The servers use only TCP, because Landlock on older kernels allows no
Unix socket. They keep their data in $TMPDIR, so that it never becomes part of a change.
"""

import os
import re
import shlex
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from loopeng.cli.starter.servers import Server

HOST = "127.0.0.1"
PORTS = {"postgres": 5432, "redis": 6379}

_LOCAL = (HOST, "localhost", "0.0.0.0", "[::1]", "::1")
_SCHEMES = {"postgres": r"(postgres(ql)?|postgis|psql|pgsql)(\+\w+)?", "redis": "redis"}
_PREFIXES = {"postgres": r"PG|POSTGRES(QL)?", "redis": "REDIS|VALKEY"}
_ANY_DATABASE = "DB|DATABASE|SQL"
_PARTS = {
    "host": "HOST(NAME)?|SERVER",
    "port": "PORT",
    "address": "ADDR(ESS)?",
    "user": "USER(NAME)?",
    "password": "PASS(WORD)?",
    "database": "DB(_?NAME)?|DATABASE|NAME",
    "engine": "ENGINE|BACKEND|DIALECT|",
}
_URL = re.compile(
    r"(?P<scheme>[a-z0-9+]+)://(?:(?P<user>[^:@/]*)(?::(?P<password>.*))?@)?"
    r"(?P<host>\[::1\]|[^:/?@]+)(?::[^/?@]*)?(?:/(?P<database>[^?@]*))?(?P<query>\?.*)?"
)
_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,62}"
_VARIABLE = r"(?!LOOPENG_|HOME$|PATH$)[A-Za-z_][A-Za-z0-9_]{0,99}"
_PLACEHOLDER = r"(?i)((postgres|redis|pass|word|secret|test|dev|example|changeme|my)[_-]?){1,3}"
_SUBSTITUTE = "test"  # replaces a password that may be real
_DEBIAN = "usr/lib/postgresql/*/bin"  # Debian keeps the server's programs off the PATH


class Connection:
    """How the tests connect to a server."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self.port = server.port or PORTS[server.kind]
        self.users: list[str] = []
        self.databases: list[str] = []
        self.password = ""
        self.variables: dict[str, str] = {}
        if required := re.search(r"""--requirepass[ =]+["']?([^\s"']+)""", server.command):
            self._password(required[1])
        for name, value in server.own.items():
            self._setting(name, value)
        if server.kind == "postgres":
            self._add_postgres_defaults()
        for name, value in server.client_env.items():
            if re.fullmatch(_VARIABLE, name) and (local := self._setting(name, value)):
                self.variables[name] = local

    def _add_postgres_defaults(self) -> None:
        user, database = self._user(""), self._database("")  # the first known, or the image's own
        # PostgreSQL clients use these for any setting that the tests leave out. Without them, they
        # would look for a Unix socket, and log in as the sandbox's user.
        self.variables |= {"PGHOST": HOST, "PGUSER": user}
        self.variables |= {"PGPORT": str(self.port)} if self.port != PORTS["postgres"] else {}
        self.variables |= {"PGDATABASE": database} if database != user else {}

    def _setting(self, name: str, value: str) -> str | None:
        """Records what a variable says about the server, and returns its value for the sandbox."""
        if url := _URL.fullmatch(value):
            return self._url(url)
        address = f"{HOST}:{self.port}"
        if value in self._server.names and re.search("HOST(NAME)?$", name):
            return HOST
        match self._part(name) if value else None:
            case "host" | "address" as part if self._is_here(value.partition(":")[0]):
                return address if part == "address" or ":" in value else HOST
            case "port":
                return str(self.port)
            case "user" if self._server.kind == "postgres":
                return self._user(value)
            case "password":
                return self._password(value)
            case "database":
                return self._database(value)
            case "engine" if re.fullmatch(rf"[a-z.]*{self._server.kind}[a-z0-9_]*", value):
                return value
        return None

    def _part(self, name: str) -> str | None:
        """Returns which part of the connection a variable such as TEST_DB_HOST holds."""
        prefixes = _PREFIXES[self._server.kind]
        if self._server.kind == "postgres" and self._server.is_only_database:
            prefixes += f"|{_ANY_DATABASE}"
        pattern = rf"(.*_)?({prefixes})_?(TEST_)?"
        return next((p for p in _PARTS if re.fullmatch(f"{pattern}({_PARTS[p]})", name)), None)

    def _url(self, url: re.Match[str]) -> str | None:
        is_same_kind = re.fullmatch(_SCHEMES[self._server.kind], url["scheme"])
        if not (is_same_kind and self._is_here(url["host"])):
            return None
        login = self._user(url["user"]) if url["user"] and self._server.kind == "postgres" else ""
        login += f":{self._password(url['password'])}" if url["password"] else ""
        path = f"/{self._database(url['database'])}" if url["database"] else ""
        # Any other parameter may be a secret, or ask for TLS.
        kept = re.findall(r"(?a)[?&](sslmode=disable|schema=\w+)(?=&|$)", url["query"] or "")
        query = f"?{'&'.join(kept)}" if kept else ""
        return f"{url['scheme']}://{login and f'{login}@'}{HOST}:{self.port}{path}{query}"

    def _is_here(self, host: str) -> bool:
        return host in (*_LOCAL, *self._server.names)

    def _user(self, name: str) -> str:
        return _add_name(name, self.users, "postgres")

    def _database(self, name: str) -> str:
        if self._server.kind == "redis":
            return name if re.fullmatch("[0-9]{1,2}", name) else "0"
        return _add_name(name, self.databases, next(iter(self.users), "postgres"))

    def _password(self, given: str) -> str:
        if not self.password:
            is_placeholder = given.isascii() and re.fullmatch(_PLACEHOLDER, given)
            self.password = given if is_placeholder else _SUBSTITUTE
        return self.password


def _add_name(name: str, known: list[str], default: str) -> str:
    """Returns `name` and adds it to `known`. An unsafe name is replaced with the first known."""
    if not re.fullmatch(_NAME, name):
        name = next(iter(known), default)
    if name not in known:
        known.append(name)
    return name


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
