"""Detects a Python project's commands, for uv, Poetry or pip."""

import ast
import configparser
import contextlib
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from loopeng.cli.starter.folder import Folder, Table, Toolchain

_SETTINGS = {  # a tool may also have a section in pyproject.toml, setup.cfg or tox.ini
    "pytest": ("/pytest.ini", "/.pytest.ini", "/pytest.toml", "/.pytest.toml", "conftest.py"),
    "ruff": ("/ruff.toml", "/.ruff.toml"),
    "flake8": ("/.flake8",),
    "mypy": ("/mypy.ini", "/.mypy.ini"),
    "pyright": ("/pyrightconfig.json",),
}
_TESTS = ("test_*.py", "*_test.py", "tests.py", "test.py")
_TEST_PACKAGES, _IMPORTS_TESTS = "**/tests/__init__.py", r"^from \S+ import \*"
_NOT_SOURCE = "'*/tests/*,*/test/*,*/test_*.py,*_test.py,*/tests.py'"
_REQUIREMENTS = ("/*requirements*.txt", "/requirements/*.txt")
_REQUIRED = r"^(install_|tests?_)?require(s|ments)?$"  # matches variable names in setup.py
_FOR_CHECKS = r"(?i)\b(dev|develop|development|tests?|testing|lint|linting|types?|typing|mypy)\b"


@dataclass(frozen=True)
class _Installer:
    program: str
    steps: tuple[str, ...]
    declared: dict[str, str]  # the packages that those steps install, and the file that names each
    add: str
    run: str
    upgrade: str | None = None


def find(folder: Folder) -> Toolchain | None:
    has_manifest = folder.find("/pyproject.toml", "/setup.py", "/setup.cfg", *_REQUIREMENTS)
    if not folder.find("*.py") or not (has_manifest or _test_files(folder)):
        return None
    project = folder.manifest("pyproject.toml")
    installer = _uv(folder, project) or _poetry(folder, project) or _pip(folder, project)
    used = {
        tool
        for tool, files in _SETTINGS.items()
        if tool in installer.declared or folder.find(*files) or _has_section(folder, project, tool)
    }
    runner, run = _runner(folder, "pytest" in used), installer.run
    linter = next((tool for tool in ("ruff", "flake8") if tool in used), None)
    checker = next((tool for tool in ("mypy", "pyright") if tool in used), None)
    steps = list(installer.steps)
    if absent := ({runner, linter, checker} & _SETTINGS.keys()) - installer.declared.keys():
        steps.append(f"{installer.add} {' '.join(sorted(map(str, absent)))}")
    if checker == "pyright":  # its first start may download Node, and the gate has no network
        steps.append(f"{run} pyright --version")
    return Toolchain(
        installer.program,
        " && ".join(steps),
        tests=runner and f"{run} python -m {runner}",
        # With `fix = true` in its settings, ruff would fix findings silently and then pass.
        lint=linter and f"{run} {'ruff check --no-fix .' if linter == 'ruff' else linter}",
        lint_fix=f"{run} ruff check --fix-only --show-fixes ." if linter == "ruff" else None,
        types=checker and f"{run} {_mypy(folder, project) if checker == 'mypy' else checker}",
        upgrade=installer.upgrade,
        coverage=_coverage(folder, installer, runner) if runner else None,
        coverage_setup=f"{installer.add} 'coverage[toml]>=7'",
        packages=_setuptools_packages(folder) | installer.declared,
    )


def _uv(folder: Folder, project: Table) -> _Installer | None:
    if "uv.lock" not in folder.files:
        return None
    extras, groups = _extras(project), _for_checks(project["dependency-groups"])
    members = ["--all-packages"] if project["tool"]["uv"]["workspace"] else []
    chosen = [*members, *_each("--extra", extras), *_each("--group", groups)]
    declared = _declared(project, extras, groups)
    declared |= _packages(project["tool"]["uv"]["dev-dependencies"].names)
    for file, member in folder.workspace("pyproject.toml") if members else ():
        declared = _packages(member["project"]["dependencies"].names, file) | declared
    sync = shlex.join(["uv", "sync", "--frozen", *chosen])
    add, run = "uv pip install", "uv run --no-sync"
    return _Installer("uv", (sync,), declared, add, run, upgrade="uv lock --upgrade")


def _poetry(folder: Folder, project: Table) -> _Installer | None:
    poetry, is_locked = project["tool"]["poetry"], "poetry.lock" in folder.files
    if not (poetry or is_locked):
        return None
    extras, groups = _extras(project), poetry["group"]
    optional = [name for name in _for_checks(groups) if groups[name]["optional"]]
    installed = [name for name in groups.names if name in optional or not groups[name]["optional"]]
    tables = [poetry["dependencies"], poetry["dev-dependencies"]]
    tables += [groups[name]["dependencies"] for name in installed]
    declared = _declared(project, extras, project["dependency-groups"].names)
    declared |= _packages(
        f"{name}[{','.join(table[name]['extras'].names)}]"
        for table in tables
        for name in table.names
        if not table[name]["optional"]
    )
    chosen = [*_each("--extras", extras), *_each("--with", optional)]
    install = shlex.join(["poetry", "install", "--no-interaction", *chosen])
    upgrade = "poetry update --lock --no-interaction" if is_locked else None
    run = "poetry run"
    return _Installer("poetry", (install,), declared, f"{run} pip install", run, upgrade)


def _pip(folder: Folder, project: Table) -> _Installer:
    """Installs with pip, in a venv outside the worktree so that flake8 does not read it."""
    add, steps = "~/venv/bin/pip install", ["python3 -m venv ~/venv"]
    files = [name for name in folder.find(*_REQUIREMENTS) if _is_needed(name)]
    groups, extras = _for_checks(project["dependency-groups"]), _extras(project)
    declared = _declared(project, extras, groups)
    for name in _with_included(folder, files):
        declared |= _packages(folder.text(name).splitlines(), name)
    wanted = [*_each("-r", files), *_each("--group", groups)]
    if project["project"] or project["build-system"] or "setup.py" in folder.files:
        extras = extras or _setuptools_extras(folder)
        wanted = ["-e", f".[{','.join(extras)}]" if extras else ".", *wanted]
    if groups:
        steps.append(f"{add} 'pip>=25.1'")  # the first version with --group
    if wanted:
        steps.append(f"{add} {shlex.join(wanted)}")
    return _Installer("python3", tuple(steps), declared, add, "PATH=~/venv/bin:$PATH")


def _with_included(folder: Folder, requirements: list[str]) -> list[str]:
    """Returns these requirements files, and those that they include with `-r`."""
    files = list(requirements)
    for name in files:
        for other in re.findall(r"(?m)^(?:-r|--requirement)[ =]*(\S+)", folder.text(name)):
            path = posixpath.normpath(posixpath.join(posixpath.dirname(name), other))
            files += [] if path in files else [path]
    return files


def _is_needed(requirements: str) -> bool:
    plain = ("requirements.txt", "requirements/base.txt")
    return requirements in plain or bool(re.search(_FOR_CHECKS, requirements.replace("_", "-")))


def _extras(project: Table) -> list[str]:
    return _for_checks(project["project"]["optional-dependencies"])


def _setuptools_extras(folder: Folder) -> list[str]:
    """Guesses the extras in setup.py and setup.cfg. A wrong guess only makes pip warn."""
    code = folder.text("setup.py")
    names = re.findall(r"""["'](\w+)["']\s*:""", code) if "extras_require" in code else []
    names += _setup_cfg(folder)["options.extras_require"].names
    return _for_checks(Table(dict.fromkeys(names)))


def _setuptools_packages(folder: Folder) -> dict[str, str]:
    """Returns what setup.cfg and setup.py seem to install, with the extras for checks."""
    extras, settings = _setuptools_extras(folder), _setup_cfg(folder)
    lists = [settings["options"]["install_requires"]]
    lists += [settings["options.extras_require"][name] for name in extras]
    found = _packages((line for one in lists for line in one.text.splitlines()), "setup.cfg")
    try:
        nodes = list(ast.walk(ast.parse(folder.text("setup.py"))))
    except (SyntaxError, ValueError, RecursionError):
        return found
    values: list[ast.expr] = []
    for node in nodes:
        match node:
            case ast.keyword("install_requires", value):
                values.append(value)
            case ast.Assign([ast.Name(name)], value) if re.search(_REQUIRED, name.lower()):
                values.append(value)
            case ast.Dict(keys, members):
                pairs = zip(keys, members, strict=True)
                values += [one for key, one in pairs if getattr(key, "value", None) in extras]
    texts = (node for value in values for node in ast.walk(value) if isinstance(node, ast.Constant))
    return found | _packages((str(text.value) for text in texts), "setup.py")


def _setup_cfg(folder: Folder) -> Table:
    settings = configparser.ConfigParser(interpolation=None, strict=False)
    with contextlib.suppress(configparser.Error):
        settings.read_string(folder.text("setup.cfg"))
        return Table({name: dict(section) for name, section in settings.items()})
    return Table({})


def _for_checks(choices: Table) -> list[str]:
    """Returns the extras or groups for tests and linters. Others can be huge, or conflict."""
    return [
        name
        for name in choices.names
        if re.search(_FOR_CHECKS, name) or _packages(choices[name].names).keys() & _SETTINGS
    ]


def _declared(project: Table, extras: list[str], groups: list[str]) -> dict[str, str]:
    optional, all_groups = project["project"]["optional-dependencies"], project["dependency-groups"]
    own = next(iter(_packages([project["project"]["name"].text])), "")
    lists = [
        project["project"]["dependencies"],
        *(optional[name] for name in extras),
        *(all_groups[name] for name in groups),
    ]
    found: dict[str, str] = {}
    for one in lists:  # grows, since a list may include a group or one of the project's extras
        found |= _packages(one.names)
        included = [all_groups[member["include-group"].text] for member in one.members]
        included += [optional[name] for name in optional.names if f"{own}[{name}]" in found]
        lists += [other for other in included if other not in lists]
    return found


def _packages(requirements: Iterable[str], file: str = "pyproject.toml") -> dict[str, str]:
    """Maps each package's normalized name, and `name[extra]` for each of its extras, to `file`."""
    names = []
    for line in requirements:
        if found := re.match(r"([\w.-]+) *(?:\[([\w., -]*)\])?", line.lower()):
            name, extras = re.sub(r"[_.]", "-", found[1]), re.findall(r"[\w.-]+", found[2] or "")
            names += [name, *(f"{name}[{extra}]" for extra in extras)]
    return dict.fromkeys(names, file)


def _each(option: str, values: Iterable[str]) -> Iterator[str]:
    return (word for value in values for word in (option, value))


def _has_section(folder: Folder, project: Table, tool: str) -> bool:
    # flake8 does not read pyproject.toml.
    in_project = tool != "flake8" and bool(project["tool"][tool])
    return in_project or folder.mentions(rf"^\[(tool:)?{tool}\]", "setup.cfg", "tox.ini")


def _test_files(folder: Folder) -> list[str]:
    return folder.find(*_TESTS, "!testdata/", "!fixtures/")


def _runner(folder: Folder, uses_pytest: bool) -> str | None:
    """Returns the test command that follows `python -m`."""
    if not (files := _test_files(folder)):
        # Discovery also loads a package's __init__.py, which may import tests under any name.
        return "unittest" if folder.mentions(_IMPORTS_TESTS, *folder.find(_TEST_PACKAGES)) else None
    if uses_pytest or folder.mentions(r"^(import pytest|from pytest|(async )?def test_)", *files):
        return "pytest"
    if "manage.py" in folder.files:
        return "manage test"
    if not folder.mentions(r"\bunittest\b", *files):
        return None
    if not (found := folder.find("test*.py")):
        return "unittest discover -p '*_test.py'"
    # Discovery does not enter a folder that is not a package.
    start, is_nested, _ = found[0].partition("/")
    if is_nested and f"{start}/__init__.py" not in folder.files:
        return shlex.join(["unittest", "discover", "-s", start])
    return "unittest"


def _mypy(folder: Folder, project: Table) -> str:
    settings, inis = project["tool"]["mypy"], ("mypy.ini", ".mypy.ini", "setup.cfg")
    keys = ("files", "packages", "modules")
    in_ini = folder.mentions(rf"^\[mypy\]\n(?:(?!\[).*\n)*?({'|'.join(keys)}) *[=:]", *inis)
    if in_ini or any(settings[key] for key in keys):
        return "mypy"
    return shlex.join(["mypy", *_sources(folder)])


def _sources(folder: Folder) -> list[str]:
    if folder.find("/src/**/*.py"):
        return ["src"]
    packages = folder.find("/*/__init__.py", "!/test*/*", "!/docs/*", "!/examples/*")
    return [name.partition("/")[0] for name in packages] or ["."]


def _coverage(folder: Folder, installer: _Installer, runner: str) -> str:
    coverage, sources = f"{installer.run} coverage", shlex.quote(",".join(_sources(folder)))
    # If the project's settings start pytest-cov, it would take over the measurement.
    alone = " --no-cov" if runner == "pytest" and "pytest-cov" in installer.declared else ""
    steps = (
        'export COVERAGE_FILE="$TMPDIR/coverage"',
        f"{coverage} run --parallel-mode --source={sources} -m {runner}{alone}",
        f"{coverage} combine --quiet",
        # Leave out the tests, or each new test would raise the figure with its own lines.
        f"{coverage} report --omit={_NOT_SOURCE} --precision=2 --fail-under=0 --format=total",
    )
    return " && ".join(steps)
