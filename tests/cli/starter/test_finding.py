"""Which commands `init` finds. Nothing is installed or run."""

import json

import pytest

from loopeng.cli.starter.catalogue import ENTRIES
from loopeng.cli.starter.project import Project

UV, POETRY, VENV = "uv run --no-sync", "poetry run", "PATH=~/venv/bin:$PATH"
PIP = "python3 -m venv ~/venv && ~/venv/bin/pip install"
PYTEST = {"tests/test_a.py": "def test_a():\n    pass\n"}
UNITTEST = {"tests/test_a.py": "import unittest\n"}


def package(scripts, **more):
    return {"package.json": json.dumps({"scripts": scripts, **more})}


PROJECTS = {
    "uv, with only the extras and groups that checks need": (
        {
            "uv.lock": "",
            "src/shop/__init__.py": "",
            "pyproject.toml": """
                [project.optional-dependencies]
                gpu = ["torch"]
                test = ["pytest>=8"]
                [dependency-groups]
                docs = ["sphinx"]
                qa = ["Ruff", {include-group = "docs"}]
                [tool.mypy]""",
            **UNITTEST,
        },
        {
            "setup": "uv sync --frozen --extra test --group qa && uv pip install mypy",
            "tests": f"{UV} python -m pytest",
            "lint": f"{UV} ruff check --no-fix .",
            "types": f"{UV} mypy src",
        },
    ),
    "Poetry": (
        {
            "poetry.lock": "",
            "pyproject.toml": """
                [tool.poetry.group.dev.dependencies]
                flake8 = "*"
                [tool.poetry.group.test]
                optional = true
                dependencies = {pytest = "*"}""",
            **PYTEST,
        },
        {
            "setup": "poetry install --no-interaction --with test",
            "tests": f"{POETRY} python -m pytest",
            "lint": f"{POETRY} flake8",
        },
    ),
    "pip, with a dependency group": (
        {
            "pyproject.toml": '\ufeff[project]\r\n[dependency-groups]\r\ndev = ["pyright"]\r\n',
            "tests/__init__.py": "",
            **UNITTEST,
        },
        {
            "setup": f"{PIP} 'pip>=25.1' && ~/venv/bin/pip install -e . --group dev"
            f" && {VENV} pyright --version",
            "tests": f"{VENV} python -m unittest",
            "types": f"{VENV} pyright",
        },
    ),
    "pip, with requirements": (
        {
            "requirements.txt": "# ruff\nflask\n",
            "requirements_dev.txt": "pytest-mock\nmypy==1.0\n",
            "requirements-docs.txt": "flake8\n",
            "mypy.ini": "[mypy]\nstrict = true\nfiles = app.py\n",
            **UNITTEST,
        },
        {
            "setup": f"{PIP} -r requirements.txt -r requirements_dev.txt",
            "tests": f"{VENV} python -m unittest discover -s tests",
            "types": f"{VENV} mypy",
        },
    ),
    "setuptools": (
        {
            "setup.py": "setup(extras_require={'testing': ['pytest'], 'yaml': []})",
            "setup.cfg": "[flake8]\n[options.extras_require]\nlint = flake8\n",
            **PYTEST,
        },
        {
            "setup": f"{PIP} -e '.[testing,lint]' && ~/venv/bin/pip install flake8 pytest",
            "tests": f"{VENV} python -m pytest",
            "lint": f"{VENV} flake8",
        },
    ),
    "unittest, with tests that their package imports": (
        {"setup.py": "", "shop/tests/__init__.py": "from shop.tests.cart import *\n"},
        {"setup": f"{PIP} -e .", "tests": f"{VENV} python -m unittest"},
    ),
    "npm, as `npm init` leaves it": (
        package({"test": 'echo "Error: no test specified" && exit 1'}),
        {"setup": "npm install --no-audit --no-package-lock"},
    ),
    "npm, with an audit after its tests": (
        {
            **package(
                {"test": "jest", "posttest": "npm audit"}, devDependencies={"typescript": ""}
            ),
            "package-lock.json": "",
            "tsconfig.json": "",
        },
        {
            "setup": "npm ci --no-audit",
            "tests": "CI=true npm test --ignore-scripts",
            "types": "npx --no-install tsc --noEmit",
        },
    ),
    "pnpm": (
        {**package({"lint": "eslint .", "type-check": "tsc"}), "pnpm-lock.yaml": ""},
        {
            "setup": "pnpm install --frozen-lockfile",
            "lint": "pnpm run lint",
            "types": "pnpm run type-check",
        },
    ),
    "Yarn 4": (
        {**package({"test": "ava"}, packageManager="yarn@4.1.0"), "yarn.lock": ""},
        {"setup": "yarn install --immutable", "tests": "CI=true yarn test"},
    ),
    "a manifest of the wrong shape": (
        {"package.json": '{"scripts": ["test"], "devDependencies": 3, "packageManager": null}'},
        {"setup": "npm install --no-audit --no-package-lock"},
    ),
    "Go": (
        {"go.mod": "", "a/a_test.go": "", ".golangci.yml": ""},
        {"setup": "go mod download", "tests": "go test ./...", "lint": "golangci-lint run"},
    ),
    "a cargo workspace whose CI runs Clippy": (
        {"Cargo.toml": "[workspace]", "Cargo.lock": "", ".github/workflows/a.yml": "cargo clippy"},
        {
            "setup": "cargo fetch --locked",
            "tests": "cargo test --offline --workspace",
            "lint": "cargo clippy --offline --workspace --all-targets -- -D warnings",
        },
    ),
    "two languages": (
        {"Cargo.toml": "", **package({"test": "tap"}), "yarn.lock": ""},
        {
            "setup": "yarn install --frozen-lockfile && cargo fetch",
            "tests": "CI=true yarn test && cargo test --offline",
        },
    ),
}


@pytest.mark.parametrize("kind", PROJECTS)
def test_it_finds_what_a_project_configures_and_every_loop_made_of_that_is_valid(repo, kind):
    files, commands = PROJECTS[kind]
    repo.commit(files)
    project = Project.around(repo.path)
    assert {"setup": project.command("setup"), **project.checks} == commands
    for entry in (entry for entry in ENTRIES.values() if not entry.lacks(project)):
        loop = entry.render(project, "some/model").parse()
        assert (loop.level, "budget:" in entry.render(project, "m").text) == (entry.level, True)
        assert any(maker.model for maker in loop.maker) == (entry.model != "none")
        assert not loop.setup or loop.setup.run.startswith(commands["setup"])


@pytest.mark.parametrize(
    ("files", "is_kept"),
    [
        (package({}), True),
        (package({"prepare": "tsc"}), False),
        (package({}, workspaces=["a"]), False),
        (package({}, dependencies={"a": "file:./a"}), False),
        ({**package({}), "setup.py": ""}, False),
    ],
)
def test_a_setup_that_may_take_in_the_projects_own_code_has_no_inputs(repo, files, is_kept):
    repo.commit({**files, "package-lock.json": ""})
    setup = ENTRIES["health"].render(Project.around(repo.path), "").parse().setup
    assert ("package-lock.json" in (setup.inputs or ())) == is_kept


def test_a_lock_file_that_git_does_not_have_is_not_relied_on(repo):
    repo.commit(package({}))
    repo.write({"package-lock.json": ""})
    assert Project.around(repo.path).command("setup").startswith("npm install")
