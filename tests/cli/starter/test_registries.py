"""Which hosts `init` lets `dependency-bump` reach."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopeng.cli.starter.catalogue import ENTRIES
from loopeng.cli.starter.project import Project
from loopeng.cli.starter.registries import host_of
from tests.support.programs import need

SECRET = "kv9x2lmq7pzr4tnb"
PYTHON = {"test_a.py": "def test_a(): ...", "pyproject.toml": ""}
NODE = {"package.json": '{"scripts": {"test": "tap"}}'}
INDEX, FILES = "index.example", "files.example:8443"
UV_LOCK = f"""\
[[package]]
source = {{ registry = "https://{INDEX}/simple" }}
wheels = [
    {{ url = "https://{FILES}/a-1-py3-none-any.whl", hash = "sha256:0" }},
]
"""
POETRY_PACKAGE = '[[package]]\ndescription = "See https://home.example"\n'
POETRY_SOURCE = f'[package.source]\ntype = "legacy"\nurl = "https://{INDEX}/simple"\n'


def npm_lock(resolved):
    package = {"resolved": resolved, "funding": {"url": "https://funding.example"}}
    return {"package-lock.json": json.dumps({"packages": {"node_modules/a": package}})}


@pytest.fixture
def written(repo):
    need("bwrap")

    def written(files):
        repo.commit(files)
        return ENTRIES["dependency-bump"].render(Project.around(repo.path), "some/model")

    return written


PROJECTS = {
    "uv.lock": (PYTHON | {"uv.lock": UV_LOCK}, [FILES, INDEX]),
    "uv's indexes": (
        PYTHON
        | {
            "uv.lock": "",
            "uv.toml": f'\ufeffextra-index-url = ["https://{FILES}"]\r\n',
            "pyproject.toml": f"""
                project.urls.home = "https://home.example"
                [[tool.uv.index]]
                url = "https://{INDEX.upper()}:443/simple"
                publish-url = "https://upload.example"
            """,
        },
        [FILES, INDEX],
    ),
    "pip's settings beside uv": (
        PYTHON
        | {
            "uv.lock": UV_LOCK,
            "requirements.txt": "# See https://home.example\n--extra-index-url=https://a.example",
            "pip.conf": "[global]\nextra-index-url =\n    https://b.example/simple\n",
        },
        ["a.example", "b.example", FILES, INDEX],
    ),
    "Poetry": (PYTHON | {"poetry.lock": POETRY_PACKAGE + POETRY_SOURCE}, [INDEX]),
    "npm": (NODE | npm_lock(f"https://{INDEX}/a/-/a-1.tgz"), [INDEX]),
    "pnpm": (
        NODE
        | {
            "pnpm-lock.yaml": "resolution: {tarball: https://a.example/a.tgz}",
            ".npmrc": f"registry = https://{INDEX}/\r\n@acme:registry=https://{FILES}\r\n"
            "; registry=https://old.example\r\n",
        },
        ["a.example", FILES, INDEX],
    ),
    "Yarn 1": (NODE | {"yarn.lock": f'a@1:\n  resolved "https://{INDEX}/a/-/a.tgz#0"'}, [INDEX]),
    "Yarn 4": (
        NODE | {"yarn.lock": "", ".yarnrc.yml": f'npmRegistryServer: "https://{INDEX}"'},
        [INDEX],
    ),
    "cargo": (
        {
            "Cargo.toml": "",
            "Cargo.lock": 'source = "registry+https://old.example/index"\n'
            'source = "git+https://code.example/a?rev=1#2"\n',
            ".cargo/config.toml": '[source.default]\nreplace-with = "ours"\n'
            f'[source.ours]\nregistry = "sparse+https://{INDEX}/"\n',
        },
        ["code.example", INDEX],
    ),
}


@pytest.mark.parametrize("kind", PROJECTS)
def test_the_hosts_are_those_that_the_lock_file_and_the_settings_fetch_from(written, kind):
    files, hosts = PROJECTS[kind]
    file = written(files)
    assert list(file.parse().allow.hosts) == hosts
    assert ("No file names" in file.text, "credentials" in file.text) == (False, False)


def test_where_the_sandbox_has_no_private_loopback_the_hosts_are_commented_out(
    written, monkeypatch
):
    monkeypatch.setenv("LOOPENG_SANDBOX", "none")
    file = written(PYTHON | {"uv.lock": UV_LOCK})
    assert (file.parse().allow.hosts, f"#     - {INDEX}\n" in file.text) == ((), True)
    assert "because the sandbox `none` has no private loopback" in file.text


def test_where_only_a_scope_has_a_registry_npm_is_asked_for_the_main_one(written, monkeypatch):
    monkeypatch.setenv("PATH", str(need("npm").parent), prepend=":")
    monkeypatch.setenv("npm_config_registry", f"https://{INDEX}/")
    file = written(NODE | npm_lock(f"https://{FILES}/@acme/a/-/a-1.tgz"))
    assert file.parse().allow.hosts == (FILES, INDEX)
    assert "from package-lock.json, npm's settings on this machine" in file.text


@pytest.mark.parametrize(
    ("files", "tool", "hosts"),
    [
        ({"Cargo.toml": "", "Cargo.lock": ""}, "cargo", ()),
        (PYTHON | {"poetry.lock": POETRY_PACKAGE * 2 + POETRY_SOURCE}, "poetry", (INDEX,)),
    ],
)
def test_a_registry_that_nothing_names_is_left_for_the_user_to_add(
    loopeng, written, files, tool, hosts
):
    file = written(files)
    advice = f"No file names {tool}'s registry"
    assert (file.parse().allow.hosts, f"# {advice}" in file.text) == (hosts, True)
    assert advice in loopeng("init", "dependency-bump").out


@pytest.mark.parametrize(
    "files",
    [
        PYTHON | {"uv.lock": "", "uv.toml": f'index-url = "https://me:{SECRET}@{INDEX}/simple"'},
        PYTHON
        | {
            "uv.lock": "",
            "uv.toml": f'index = [{{url = "https://{INDEX}", authenticate = "always"}}]',
        },
        NODE | npm_lock(f"https://{INDEX}/a/-/a.tgz") | {".npmrc": f"//{INDEX}/:_auth={SECRET}"},
        NODE
        | {
            "yarn.lock": "",
            ".yarnrc.yml": f"npmRegistryServer: https://{INDEX}\n"
            f"npmRegistries:\n  //{INDEX}/npm:\n    npmAuthToken: {SECRET}\n",
        },
    ],
)
def test_an_index_with_a_password_is_pointed_to_credentials_and_the_password_is_not_copied(
    written, files
):
    file = written(files)
    assert (file.parse().allow.hosts, SECRET in file.text) == ((INDEX,), False)
    assert f"# {INDEX} seems to need a password: add it to `credentials`" in file.text


@given(st.text("az09:@/?#%_-", max_size=8), st.text("az09:@/?#%_-", max_size=8))
def test_no_part_of_a_login_is_taken_for_the_host(before, after):
    assert host_of(f"https://{before}{SECRET}{after}z@{INDEX}/simple") in (INDEX, None)


@given(st.text())
def test_any_text_gives_a_valid_host_or_none(text):
    host = host_of(f"https://{text}")
    assert host is None or (host.isascii() and not set(host) & set(" \n/@*'\"#"))
