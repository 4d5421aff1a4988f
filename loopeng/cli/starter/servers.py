"""Reads which PostgreSQL and Redis servers a project's CI workflows and Compose files run."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from loopeng.cli.starter.folder import NOT_SAMPLES, Folder, Table
from loopeng.domain.document import read_yaml
from loopeng.domain.errors import Invalid

_UNKNOWN = "\0"  # replaces an expression that only CI or the user's shell can expand
_CI = (
    *(f"/.{forge}/workflows/*.y*ml" for forge in ("github", "gitea", "forgejo")),
    *("/.gitlab-ci.yml", "/.circleci/config.yml"),
)
_COMPOSE = ("*compose*.y*ml", "!*prod*", "!*staging*", "!/.github/workflows/*", *NOT_SAMPLES)
_IMAGES = {
    "postgres": r"postgres(ql)?|postgis|pgvector|timescaledb(-ha)?",
    "redis": r"redis(-stack(-server)?)?|valkey",
}
_OTHER_DATABASES = r"mysql|mariadb|mongo|mssql"
_VARIABLE_KEYS = ("env", "environment", "variables")
_MAX_CHARACTERS = 200_000  # parsing this many takes about a second
_MAX_VALUE_LENGTH = 2000
_EXPRESSION = r"(?s)\$\{\{.{0,500}?\}\}|\$\{(\w+)(?::?-([^{}]*)|[^{}]*)\}|\$(\w*)"


@dataclass(frozen=True)
class Server:
    kind: str  # a key of `_IMAGES`
    file: str = ""  # empty if no file describes it
    in_ci: bool = False
    names: tuple[str, ...] = ()  # the host names that other containers reach it by
    port: int | None = None  # the port outside its container
    command: str = ""
    own: Mapping[str, str] = field(default_factory=dict)  # the variables of its container
    client_env: Mapping[str, str] = field(default_factory=dict)  # of its job, or other containers
    is_only_database: bool = True  # if not, a variable such as DB_HOST may be about another one


def find(repository: Folder, within: str) -> tuple[list[Server], list[str]]:
    """Returns the servers, those most likely to serve the tests first, and the unreadable files."""
    # Use Compose files at the top, one folder down (such as docker/), or in the project.
    composed = [
        name
        for name in repository.find(*_COMPOSE)
        if name.removeprefix(f"{within}/").count("/") <= 1 and ".override." not in name
    ]
    composed.sort(key=lambda name: (not name.startswith(within), "test" not in name, len(name)))
    workflows = sorted(repository.find(*_CI), key=lambda name: not re.search(r"test|\bci\b", name))
    servers: list[Server] = []
    errors = []
    for name in (*workflows, *composed):
        if not repository.mentions("|".join(_IMAGES.values()), name, _override(name)):
            continue
        try:
            servers += (_in_workflow if name in workflows else _in_compose)(repository, name)
        except Invalid as error:
            errors.append(str(error))
    return servers, errors


def _in_workflow(repository: Folder, file: str) -> Iterator[Server]:
    top = _read(repository, file, {})
    # GitLab's jobs are at the top level, and so are any services that all jobs share.
    jobs = [*top["jobs"].members, *top["executors"].members, *top.members, top]
    for job in sorted(jobs, key=lambda job: "test" not in str(job.value)):
        containers = _named(job["services"]) + _named(job["docker"])
        actions = [("", step) for step in job["steps"].members if step["uses"]]
        parts = [top, job, job["container"], *job["steps"].members]
        client_env = {name: value for part in parts for name, value in _variables(part).items()}
        yield from _servers(repository, file, containers + actions, client_env, in_ci=True)


def _in_compose(repository: Folder, file: str) -> Iterator[Server]:
    known = _env_files(repository, file, [".env"])  # Compose expands `${NAME}` from this file
    services = dict(_named(_read(repository, file, known)["services"]))
    for name, more in _named(_read(repository, _override(file), known)["services"]):
        base = services.get(name, Table({}))
        merged = {key: more[key].value or base[key].value for key in (*base.names, *more.names)}
        services[name] = Table(merged | {"environment": _variables(base) | _variables(more)})
    return _servers(repository, file, list(services.items()), {}, in_ci=False)


def _servers(
    repository: Folder,
    file: str,
    containers: list[tuple[str, Table]],
    of_job: Mapping[str, str],
    in_ci: bool,
) -> Iterator[Server]:
    def variables(container: Table) -> dict[str, str]:
        entries = container["env_file"].members or [container["env_file"]]
        paths = [entry.text or entry["path"].text for entry in entries]
        return _env_files(repository, file, paths) | _variables(container)

    images = [_image(container) for _, container in containers]
    kinds = [next((k for k in _IMAGES if re.fullmatch(_IMAGES[k], one)), "") for one in images]
    client_env: dict[str, str] = {}
    for (_, container), kind in zip(containers, kinds, strict=True):
        client_env = client_env if kind else variables(container) | client_env
    for (name, container), image, kind in zip(containers, images, kinds, strict=True):
        if kind:
            aliases = (container[key].text for key in ("alias", "hostname", "container_name"))
            command = container["command"]
            yield Server(
                kind,
                file,
                in_ci,
                tuple(filter(None, (name, image, *aliases))),
                _published_port(container),
                command.text or " ".join(word.text for word in command.members),
                variables(container),
                {**client_env, **of_job},
                not any(re.search(_OTHER_DATABASES, one) for one in images),
            )


def _read(repository: Folder, file: str, known: Mapping[str, str]) -> Table:
    if len(text := repository.text(file)) > _MAX_CHARACTERS:
        raise Invalid(f"{file}:1: the file is too large")
    # Compose and GitLab have their own YAML tags, which `read_yaml` rejects.
    untagged = re.sub(r"(?<= )!(reference|reset|override|!\w+)\b", "", text)
    return Table(_resolved(read_yaml(untagged, file).data, known))


def _resolved(value: Any, known: Mapping[str, str]) -> Any:
    """Expands each string, and applies `<<: [*a, *b]`. `read_yaml` applies only `<<: *a`."""
    if isinstance(value, str):
        return _expanded(value, known)
    if isinstance(value, list):
        return [_resolved(member, known) for member in value]
    if not isinstance(value, dict):
        return value
    own = {key: _resolved(member, known) for key, member in value.items()}
    for parent in Table(own.pop("<<", None)).members:
        own = {key: parent[key].value for key in parent.names} | own
    return own


def _override(file: str) -> str:
    return ".override".join(posixpath.splitext(file))


def _named(containers: Table) -> list[tuple[str, Table]]:
    if isinstance(containers.value, dict):
        return [(name, containers[name]) for name in containers.names]
    return [("", container) for container in containers.members]


def _image(container: Table) -> str:
    """Returns the image's name with no registry or tag, or the server that an action sets up."""
    if action := re.search(r"/.*\b(postgres|redis)(ql)?\b.*@", container["uses"].text):
        return action[1]
    image = container.text or container["image"].text or container["name"].text
    return re.split("[:@]", image.rpartition("/")[2])[0]


def _published_port(container: Table) -> int | None:
    for port in container["ports"].members:
        short = port.text.rpartition(":")[0].rpartition(":")[2]
        outside = short or port["published"].text
        if re.fullmatch("[0-9]{4,5}", outside) and 1024 <= int(outside) < 65536:
            return int(outside)
    return None


def _variables(part: Table) -> dict[str, str]:
    found: dict[str, str] = {}
    for table in (part[key] for key in _VARIABLE_KEYS):
        if isinstance(table.value, dict):
            found |= {name: table[name].text for name in table.names}
        else:
            pairs = (line.text.partition("=") for line in table.members)
            found |= {name: value for name, equals, value in pairs if equals}
    return found


def _env_files(repository: Folder, file: str, names: list[str]) -> dict[str, str]:
    paths = (posixpath.join(posixpath.dirname(file), name) for name in names)
    text = repository.text(*map(posixpath.normpath, paths))
    lines = re.findall(r"""(?m)^(?:export +)?(\w+) *= *["']?([^\s"']*)""", text)
    found: dict[str, str] = {}
    for name, value in lines:
        found[name] = _expanded(value, found)[:_MAX_VALUE_LENGTH]
    return found


def _expanded(text: str, known: Mapping[str, str]) -> str:
    """Replaces each expression with its known value, its default, or else `_UNKNOWN`."""

    def value(found: re.Match[str]) -> str:
        return known.get(found[1] or found[3]) or (_UNKNOWN if found[2] is None else found[2])

    return re.sub(_EXPRESSION, value, text.strip())
