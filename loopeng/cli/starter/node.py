"""Detects a Node project's commands: its own scripts, run with npm, pnpm or Yarn."""

import re
from dataclasses import dataclass, replace

from loopeng.cli.starter.folder import Folder, Table, Toolchain

_LINT = ("lint", "lint:check", "test:lint", "check:lint", "lint:js", "eslint")
_TYPES = ("typecheck", "type-check", "check-types", "check:types", "test:types", "types", "tsc")
_RUN_BY_INSTALL = ("preinstall", "install", "postinstall", "prepublish", "prepare")
_NO_TESTS = "no test specified"  # what `npm init` writes
_AUDIT = r"\baud(it)?\b"


@dataclass(frozen=True)
class _Manager:
    program: str
    locks: tuple[str, ...]
    install_locked: str
    install: str
    execute: str
    upgrade: str


_NPM = _Manager(
    "npm",
    ("package-lock.json", "npm-shrinkwrap.json"),
    "npm ci --no-audit",
    "npm install --no-audit --no-package-lock",
    "npx --no-install",
    "npm update --no-audit --package-lock-only",
)
_PNPM = _Manager(
    "pnpm",
    ("pnpm-lock.yaml",),
    "pnpm install --frozen-lockfile",
    "pnpm install --no-lockfile",
    "pnpm exec",
    "pnpm update --recursive --lockfile-only",
)
_YARN = _Manager(
    "yarn",
    ("yarn.lock",),
    "yarn install --frozen-lockfile",
    "yarn install --no-lockfile",
    "yarn run",
    "yarn upgrade",
)
_YARN_BERRY = replace(
    _YARN,
    install_locked="yarn install --immutable",
    install="yarn install",
    upgrade="yarn up --recursive '*' '@*/*' --mode update-lockfile",
)


def find(folder: Folder) -> Toolchain | None:
    if "package.json" not in folder.files:
        return None
    package = folder.manifest("package.json")
    manager, scripts = _manager(folder, package), package["scripts"]
    packages = {*package["dependencies"].names, *package["devDependencies"].names}
    is_locked = bool(folder.files.intersection(manager.locks))

    def script(names: tuple[str, ...]) -> str | None:
        return next((f"{manager.program} run {name}" for name in names if scripts[name].text), None)

    has_tsc = "typescript" in packages and "tsconfig.json" in folder.files
    tests = _tests(manager, scripts)
    return Toolchain(
        manager.program,
        manager.install_locked if is_locked else manager.install,
        _inputs(folder, package, manager) if is_locked else (),
        tests=tests,
        lint=script(_LINT),
        types=script(_TYPES) or (f"{manager.execute} tsc --noEmit" if has_tsc else None),
        upgrade=manager.upgrade if is_locked else None,
        coverage=_coverage(manager, tests, scripts["test"].text, packages) if tests else None,
        packages=_installed(folder, package),
    )


def _installed(folder: Folder, package: Table) -> dict[str, str]:
    is_workspace = package["workspaces"] or "pnpm-workspace.yaml" in folder.files
    manifests = folder.workspace("package.json") if is_workspace else [("package.json", package)]
    found = {
        name: file
        for file, manifest in manifests
        for name in (*manifest["dependencies"].names, *manifest["devDependencies"].names)
    }
    for schema in folder.find("*.prisma"):  # Prisma has the drivers of all its databases built in
        if folder.mentions(r'provider *= *"postgres', schema):
            found["prisma[postgresql]"] = schema
    return found


def _manager(folder: Folder, package: Table) -> _Manager:
    name, _, version = package["packageManager"].text.partition("@")
    managers = (_PNPM, _YARN, _NPM)
    named = (one for one in managers if one.program == name)
    locked = (one for one in managers if folder.files.intersection(one.locks))
    manager = next(named, None) or next(locked, _NPM)
    is_berry = ".yarnrc.yml" in folder.files or (version and not version.startswith("1."))
    return _YARN_BERRY if manager is _YARN and is_berry else manager


def _tests(manager: _Manager, scripts: Table) -> str | None:
    if not (script := scripts["test"].text) or _NO_TESTS in script:
        return None
    # An audit needs the network. Without CI=true, some test runners start in watch mode.
    audits = any(re.search(_AUDIT, scripts[hook].text) for hook in ("pretest", "posttest"))
    hooks = " --ignore-scripts" if audits and manager is _NPM else ""
    return f"CI=true {manager.program} test{hooks}"


def _inputs(folder: Folder, package: Table, manager: _Manager) -> tuple[str, ...]:
    takes_own_code = (
        any(package["scripts"][name] for name in _RUN_BY_INSTALL)
        or package["workspaces"]
        or folder.find("/pnpm-workspace.yaml", "/binding.gyp")
        or folder.mentions(r'"(file|link|portal|patch):|patchedDependencies', "package.json")
    )
    return () if takes_own_code else ("package.json", *manager.locks, ".npmrc", ".yarnrc*")


def _coverage(manager: _Manager, tests: str, script: str, packages: set[str]) -> str | None:
    execute, lines = manager.execute, "grep '^Lines' | cut -d% -f1"
    if "jest" in packages:
        measure = f"{execute} jest --coverage --coverageReporters=text-summary"
    elif any(name.startswith("@vitest/coverage-") for name in packages):
        measure = f"{execute} vitest run --coverage --coverage.reporter=text-summary"
    elif tool := next((name for name in ("c8", "nyc") if name in packages), None):
        measure = f"{execute} {tool} --reporter=text-summary env {tests}"
    elif re.fullmatch(r"node --test( [\w ./*'\"=-]*)?", script):
        measure = script.replace("--test", "--test --experimental-test-coverage", 1)
        lines = "grep 'all files' | cut -d'|' -f2"
    else:
        return None
    return f"{measure} | {lines}"
