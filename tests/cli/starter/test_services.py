"""Which services `init` proposes. No server is started here."""

import json
import os
import re
import shlex
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopeng.cli.starter import connection, servers
from loopeng.cli.starter.catalogue import ENTRIES
from loopeng.cli.starter.folder import Folder, Toolchain
from loopeng.cli.starter.project import Project
from loopeng.cli.starter.servers import Server
from loopeng.domain.loop_file import FOLDER, LoopFile
from tests.support.programs import ROOT, need

TESTS = {"tests/test_a.py": "def test_a():\n    pass\n"}
BOTH = {"requirements.txt": "psycopg[binary]>=3\nredis\n"}
SECRET = "kV9x2LmQ7pZr4TnB"
WORKFLOW = ".github/workflows/ci.yml"
COMPOSE = """\
x-login: &login
  POSTGRES_USER: shop
x-secret: &secret
  POSTGRES_PASSWORD: ${DB_PASSWORD:-secret}
services:
  db:
    image: images.example/library/postgres:${PG:-16}-alpine
    environment:
      <<: [*login, *secret]
      POSTGRES_DB: orders
    ports: !override ["127.0.0.1:5433:5432"]
  cache:
    image: redis:7
    command: redis-server --requirepass redis
    ports: [{target: 6379, published: 6380}]
  web:
    build: .
    environment:
      - DATABASE_URL=postgresql+psycopg://shop:secret@db:5432/orders?sslmode=disable
      - CELERY_BROKER=redis://:redis@cache/2
      - SEARCH_HOST=search
      - REPORTS_URL=postgres://reader@reports.example/all
"""
NESTED_EXTRAS = """
    project.name = "My_Shop"
    project.optional-dependencies = {all = ["my-shop[all,queue]"], queue = ["rq"], db = ["asyncpg"]}
    dependency-groups = {dev = [{include-group = "base"}], base = ["my_shop[all]"]}
"""
FROM_COMPOSE = {
    "PGHOST": "127.0.0.1",
    "PGUSER": "shop",
    "PGPORT": "5433",
    "PGDATABASE": "orders",
    "DATABASE_URL": "postgresql+psycopg://shop:secret@127.0.0.1:5433/orders?sslmode=disable",
    "CELERY_BROKER": "redis://:redis@127.0.0.1:6380/2",
}


@pytest.fixture(autouse=True)
def _installed(monkeypatch):
    for program in ("initdb", "redis-server", "bwrap"):
        monkeypatch.setenv("PATH", str(need(program).parent), prepend=":")


@pytest.fixture
def written(repo):
    def written(files, name="fix-tests"):
        repo.commit(TESTS | files)
        return ENTRIES[name].render(Project.around(repo.path), "some/model")

    return written


def node(**keys):
    return {"package.json": json.dumps({"scripts": {"test": "tap"}, **keys})}


def uncommented(file):
    text = re.sub(r"(?m)^# (?=services:|vars:|  )", "", file.text)
    return LoopFile(file.path, text).parse()


@pytest.mark.parametrize(
    ("files", "names"),
    [
        ({"pyproject.toml": '[project]\ndependencies = ["Psycopg2_Binary>=2"]'}, ["postgres"]),
        ({"pyproject.toml": '[project]\ndependencies = ["celery [sqs, redis]"]'}, ["redis"]),
        ({"pyproject.toml": '[project.optional-dependencies]\ntest = ["asyncpg"]'}, ["postgres"]),
        ({"pyproject.toml": '[tool.poetry.dependencies]\nredis = "*"'}, ["redis"]),
        ({"pyproject.toml": NESTED_EXTRAS}, ["redis"]),
        ({"requirements/test.txt": "-r app.txt", "requirements/app.txt": "rq"}, ["redis"]),
        ({"requirements.txt": "redis==5\r\n".encode("utf-16")}, ["redis"]),
        ({"setup.py": "setup(install_requires=['redis'], keywords=['asyncpg'])"}, ["redis"]),
        ({"setup.py": "setup(extras_require={'tests': ['pg8000'], 'x': ['rq']})"}, ["postgres"]),
        ({"setup.cfg": "[options]\ninstall_requires =\n  click\n  redis"}, ["redis"]),
        (node(dependencies={"pg": "8"}, devDependencies={"ioredis": "5"}), ["postgres", "redis"]),
        (node(workspaces=["a"]) | {"a/package.json": '{"dependencies": {"bull": ""}}'}, ["redis"]),
        (node() | {"prisma/schema.prisma": 'provider = "postgresql"'}, ["postgres"]),
        ({"go.mod": "require (\n\tcode.example/jackc/pgx/v5 v5.1.0\n)"}, ["postgres"]),
        ({"Cargo.toml": '[dependencies]\nsqlx = {features = ["postgres"]}'}, ["postgres"]),
        ({"pyproject.toml": '[project.optional-dependencies]\ncache = ["redis"]'}, []),
        ({"pyproject.toml": "[tool.poetry.dependencies]\nredis = {optional = true}"}, []),
        ({"requirements.txt": "# redis\ntypes-redis\nredistribute\n"}, []),
        (node(peerDependencies={"pg": "8"}, devDependencies={"@types/pg": "8"}), []),
        ({"go.mod": "require code.example/lib/pq v1.0.0 // indirect"}, []),
        ({"Cargo.toml": "[dependencies]\nredis = {optional = true}"}, []),
        ({"compose.yml": "services: {ui: {image: redis-commander}, x: {image: postgrest}}"}, []),
        ({"compose.prod.yml": COMPOSE, "examples/compose.yml": COMPOSE}, []),
    ],
)
def test_only_a_client_that_setup_installs_shows_a_service(written, files, names):
    file = written(files)
    assert list(file.parse().services) == list(uncommented(file).services) == names


@pytest.mark.parametrize(
    "saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")]
)
def test_a_compose_file_gives_the_ports_the_names_and_the_variables(written, saved):
    file = written(BOTH | {"docker-compose.yml": saved(COMPOSE)})
    loop = file.parse()
    assert loop.vars == FROM_COMPOSE
    assert "# docker-compose.yml runs PostgreSQL" in file.text
    assert all(one in loop.services["postgres"].run for one in ("-U shop", '"orders"', "-p 5433"))
    assert re.search("--port 6380 .* --requirepass redis$", loop.services["redis"].run)


def test_an_override_file_and_an_env_file_add_to_a_compose_file(written):
    files = {
        "docker/compose.yaml": "services: {db: {image: postgres}, web: {env_file: ../test.env}}",
        "docker/compose.override.yaml": "services: {db: {ports: ['5440:5432']}}",
        "test.env": f"DB_HOST=db\nexport DB_PORT=5432\nDB_NAME='app'\nAPI_TOKEN={SECRET}\n",
    }
    found = written(BOTH | files).parse().vars
    own = {name: value for name, value in found.items() if not name.startswith("PG")}
    assert own == {"DB_HOST": "127.0.0.1", "DB_PORT": "5440", "DB_NAME": "app"}


def test_a_compose_files_expressions_are_expanded_from_the_env_file_beside_it(written):
    files = {
        ".env": f"NAME=app\nDB=${{NAME}}_test\nPORT=5444\nPASSWORD={SECRET}\n",
        "compose.yml": """
            services:
              db:
                image: postgres
                ports: ["${PORT:-5432}:5432"]
                environment: ["POSTGRES_USER=${NAME?set it}", POSTGRES_DB=$DB]
              web:
                environment: ["URL=postgres://$NAME:${PASSWORD}@db/${NOT_SET}"]
        """,
    }
    found = written(BOTH | files).parse().vars
    assert (found["URL"], found["PGUSER"]) == ("postgres://app:test@127.0.0.1:5444/app_test", "app")


def test_a_workflow_outranks_a_compose_file_and_its_expressions_and_secrets_are_not_copied(written):
    workflow = f"""
        env: {{PGPASSWORD: {SECRET}, TOKEN: {SECRET}}}
        jobs:
          deploy:
            env: {{DB_NAME: production}}
          test:
            services:
              db: {{image: "postgres:${{{{ matrix.pg }}}}", ports: [5432]}}
            steps:
              - uses: acme/redis-action@v1
              - run: pytest
                env:
                  DATABASE_URL: postgres://ci:${{{{ secrets.P }}}}@localhost:${{{{ job.p }}}}/ci
                  OTHER_URL: ${{{{ secrets.URL }}}}
                  REDIS_URL: redis://localhost?password={SECRET}
                  REDIS_PORT: ${{{{ job.services.redis.ports[6379] }}}}
    """
    file = written(BOTH | {WORKFLOW: workflow, "compose.yml": COMPOSE})
    assert file.parse().vars == {
        "PGHOST": "127.0.0.1",
        "PGUSER": "postgres",
        "PGPASSWORD": "test",
        "DATABASE_URL": "postgres://ci:test@127.0.0.1:5432/ci",
        "REDIS_URL": "redis://127.0.0.1:6379",
        "REDIS_PORT": "6379",
    }
    assert 'CREATE USER "ci"' in file.parse().services["postgres"].run
    assert not re.search(rf"{SECRET}|\$\{{", file.text)


@pytest.mark.parametrize(
    "files",
    [
        {".gitlab-ci.yml": "test: {services: [postgres:16], variables: {DB_HOST: postgres}}"},
        {".gitlab-ci.yml": "services: [{name: postgres, alias: x}]\nvariables: {DB_HOST: x}"},
        {
            ".circleci/config.yml": "jobs: {a: {docker: [{image: python, environment: "
            "{DB_HOST: localhost}}, {image: cimg/postgres:16}]}}"
        },
    ],
)
def test_gitlab_and_circleci_are_read_too(written, files):
    assert written(BOTH | files).parse().vars["DB_HOST"] == "127.0.0.1"


def test_beside_another_database_a_variable_that_may_be_about_it_is_left_out(written):
    compose = """services: {a: {image: postgres}, b: {image: mysql}, web: {environment:
        {DB_PORT: 3306, POSTGRES_HOST: a}}}"""
    found = written(BOTH | {"compose.yml": compose}).parse().vars
    assert list(found) == ["PGHOST", "PGUSER", "POSTGRES_HOST"]


@pytest.mark.parametrize(
    ("files", "why"),
    [
        ({"requirements.txt": "redis\nfakeredis[lua]"}, "may use fakeredis"),
        ({"requirements.txt": "psycopg\npytest_postgresql"}, "may use pytest-postgresql"),
        (
            {"requirements.txt": "redis", "tests/conftest.py": "Popen(['redis-server'])"},
            "tests/conftest.py seems to start its own",
        ),
        (
            {
                "pyproject.toml": '[project.optional-dependencies]\npg = ["psycopg"]',
                "compose.yml": COMPOSE,
            },
            "installs no known client",
        ),
    ],
)
def test_a_service_that_the_tests_may_not_need_is_commented_out_with_the_reason(
    written, files, why
):
    file = written(files)
    assert (file.parse().services, file.parse().vars, why in file.text) == ({}, {}, True)
    assert uncommented(file).services


def test_a_server_in_ci_is_needed_even_beside_a_fake(written):
    files = {"requirements.txt": "redis\nfakeredis", WORKFLOW: "jobs: {a: {services: [redis]}}"}
    assert list(written(files).parse().services) == ["redis"]


def test_a_service_whose_program_is_missing_is_commented_out_and_the_other_stays(
    loopeng, repo, tmp_path, monkeypatch
):
    repo.commit(TESTS | BOTH | {"compose.yml": COMPOSE})
    (tmp_path / "bin").mkdir()
    programs = {one.name: one for folder in os.get_exec_path() for one in Path(folder).glob("*")}
    for name in programs.keys() - {"redis-server"}:
        (tmp_path / "bin" / name).symlink_to(programs[name])
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    [made] = loopeng.json("init", "fix-tests")
    file = LoopFile("fix-tests.md", (repo.path / made["file"]).read_text())
    assert made["services"] == list(file.parse().services) == ["postgres"]
    assert "redis-server is not installed here" in made["notes"][1]
    assert ("CELERY_BROKER" in file.parse().vars, uncommented(file).vars) == (False, FROM_COMPOSE)


def test_where_the_sandbox_has_no_private_loopback_the_loop_still_runs(loopeng, repo, monkeypatch):
    monkeypatch.setenv("LOOPENG_SANDBOX", "none")
    repo.commit({"compose.yml": COMPOSE})
    shell = Toolchain("sh", "true", tests="true", packages={"redis": "requirements.txt"})
    file = ENTRIES["health"].render(Project(Folder.of_checkout(repo.path), "", (shell,)), "")
    repo.commit({file.path: file.text})
    assert "the sandbox `none` has no private loopback" in file.text
    assert "tests: passed" in loopeng.run("health", expect="reported")["report"]


def test_every_loop_that_runs_the_tests_gets_the_services(repo):
    tools = {"pyproject.toml": '[project]\ndependencies = ["redis", "ruff", "mypy"]', "uv.lock": ""}
    repo.commit(TESTS | tools)
    project = Project.around(repo.path)
    for entry in ENTRIES.values():
        file = entry.render(project, "some/model")
        assert bool(file.parse().services) == ("pytest" in file.text) == entry.runs_tests


def test_a_project_in_a_subfolder_uses_the_compose_file_at_the_top(repo):
    repo.commit({f"api/{name}": text for name, text in (TESTS | BOTH).items()})
    repo.commit({"api/setup.py": "", "compose.yml": COMPOSE})
    assert Project.around(repo.path / "api").services[0].variables["PGPORT"] == "5433"


@pytest.mark.parametrize(
    "broken",
    ["services: [postgres", "a: *postgres", b"redis: \0\xff", "redis: a\n" + "#\n" * 200_000],
    ids=["unclosed", "no anchor", "binary", "huge"],
)
def test_a_file_that_cannot_be_read_is_named_and_the_rest_still_counts(loopeng, repo, broken):
    repo.commit(TESTS | BOTH | {"compose.yml": broken})
    result = loopeng("init", "fix-tests")
    assert (result.status, "not searched for services: compose.yml:" in result.err) == (0, True)
    assert "requirements.txt depends on redis" in result.out
    assert "redis-server" in (repo.path / FOLDER / "fix-tests.md").read_text()


def test_the_manual_has_the_recipes_that_init_writes(written):
    [block] = re.findall(r"(?ms)^## Recipes\n.*?^```yaml\n(.*?)^```", manual())
    documented = LoopFile("a.md", f"---\n{block}maker: {{command: x}}\n---\nA task.").parse()
    loop = written(BOTH).parse()
    assert (documented.services, documented.vars) == (loop.services, loop.vars)
    create = re.search(r"`(echo 'CREATE DATABASE.*?)`", manual())[1]
    assert create in written({"compose.yml": COMPOSE}).parse().services["postgres"].run


def manual():
    return (ROOT / "docs/how-to/start-services.md").read_text()


_WORDS = st.sampled_from(
    [
        *("services", "jobs", "steps", "image", "ports", "environment", "env", "env_file", "<<"),
        *("command", "uses", "postgres", "redis", "5433:5432", "A=b", "${", "..", "published"),
    ]
)
_SHAPES = st.recursive(
    st.none() | _WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_WORDS, inner, max_size=4),
    max_leaves=12,
)


@settings(max_examples=60)
@given(st.dictionaries(_WORDS, _SHAPES), _SHAPES)
def test_a_server_is_found_whatever_shape_the_rest_of_its_file_has(tmp_path_factory, keys, other):
    path = tmp_path_factory.mktemp("shape")
    content = json.dumps({"services": {"db": keys | {"image": "postgres"}, "other": other}})
    for name in ("compose.yml", ".gitlab-ci.yml"):
        (path / name).write_text(content)
        found, faults = servers.find(Folder(path, frozenset([name])), "")
        assert (found[0].kind, faults) == ("postgres", [])


@given(st.sampled_from(["postgres", "redis"]), st.text(), st.text())
def test_no_text_of_the_repository_becomes_syntax_and_no_password_is_copied(kind, name, more):
    password = f"{SECRET}{more}"
    variables = {
        "POSTGRES_USER": name,
        "DB_NAME": name,
        "DB_ENGINE": f"postgres{name}",
        name: "db",
        "REDIS_DB": name,
        "REDIS_PASSWORD": password,
        "PGPASSWORD": password,
        "URL": f"{kind}://{name}:{password}@db/{name}?password={password}",
    }
    command = f"--requirepass {password}"
    server = Server(kind, "compose.yml", False, ("db",), None, command, variables, variables, True)
    found = connection.Connection(server)
    words = [*found.users, *found.databases, found.password, *found.variables]
    words += found.variables.values()
    assert all(shlex.quote(word) == word and SECRET not in word for word in words)
