"""Makes the runners that a check starts load the shims, with no change to what the check does."""

import shlex
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import re2

from loopeng.gate.tracing import Trace
from loopeng.workspace.tree import Tree
from loopeng.workspace.worktree import Worktree

_SHIMS = Path(__file__).with_name("shims")
_LINKS = dict.fromkeys(("python", "python3", "node", "go"), "wrapper.sh")
_LINKS["rustdoc"] = "cargo-test.sh"
_MANIFESTS = {"Cargo.toml": "cargo", "go.mod": "go"}
_CARGO_SETTINGS = (".cargo/config", ".cargo/config.toml")
_CARGO_RUNNERS = [
    f"CARGO_TARGET_{machine}_UNKNOWN_LINUX_{library}_RUNNER"
    for machine in ("X86_64", "AARCH64")
    for library in ("GNU", "MUSL")
]
_OWN_RUNNER = re2.compile(r"\b(runner|rustdoc)\s*=|\bmiri\b")
# As in `PYTHONPATH ?= src` or `${PYTHONPATH:-src}`. Setting the variable would drop that default.
_DEFAULTED = re2.compile(r"(\w+)[ \t]*\?=|\$\{(\w+):?[-=]|ifn?def (\w+)|-[zn] \"?\$\{?(\w+)")


@dataclass(frozen=True)
class Hooks:
    """What one check needs. It depends only on the base commit."""

    toolchains: frozenset[str]  # cargo and go, if the project has them
    may_replace_cargos_runner: bool
    may_start_unittest: bool
    defaulted: frozenset[str]  # the variables that the check sets only if they are unset

    @classmethod
    def for_check(cls, command: str, trace: Trace, base: Tree) -> "Hooks":
        toolchains, cargo_settings = _survey(base)
        toolchains |= {name for name in _MANIFESTS.values() if f"{name} test" in trace.programs}
        scripts = "\n".join([command, *(base.text(path) for path in trace.files if path in base)])
        return cls(
            toolchains,
            not _OWN_RUNNER.search(f"{cargo_settings}\n{scripts}"),
            any(name == "unittest" or name.endswith(".py") for name in trace.programs),
            frozenset(map("".join, _DEFAULTED.findall(scripts))),
        )

    def variables(
        self, worktree: Worktree, own: Mapping[str, str], pipe: Path, xml: Path | None
    ) -> dict[str, str]:
        """Returns the variables for `with_hooks`. Shims write to `pipe`, and pytest to `xml`."""
        for_tox = "testenv.pass_env+=LOOPENG_TESTS,LOOPENG_PYTEST,PYTEST_ADDOPTS"
        variables = {
            "LOOPENG_HOOKS": "\n".join(self._script(worktree.share_folder("shims", _install))),
            "LOOPENG_TESTS": str(pipe),
            "TOX_OVERRIDE": f"{own.get('TOX_OVERRIDE', '')};{for_tox}".lstrip(";"),
        }
        if xml:
            variables["LOOPENG_PYTEST"] = option = f" --junitxml={shlex.quote(str(xml))}"
            variables["PYTEST_ADDOPTS"] = own.get("PYTEST_ADDOPTS", "") + option
        return variables

    def _script(self, shims: Path) -> Iterator[str]:
        """Yields shell code that starts no process. Only the shell knows an image's variables."""
        if not set(str(shims)).isdisjoint(':"\\\n'):  # the variables could not hold this path
            return
        yield f"loopeng={shlex.quote(str(shims))}"
        if "PYTHONPATH" not in self.defaulted:
            yield '[ -n "$PYTHONPATH" ] || TOX_OVERRIDE=$TOX_OVERRIDE,PYTHONPATH'
            yield 'export PYTHONPATH="$loopeng/python${PYTHONPATH:+:$PYTHONPATH}"'
        if "NODE_OPTIONS" not in self.defaulted:
            option = r"--require \"$loopeng/node_modules/node.cjs\""
            yield f'export NODE_OPTIONS="{option}${{NODE_OPTIONS:+ $NODE_OPTIONS}}"'
        wrapped = [
            "node",
            *self.toolchains & {"go"},
            *["python", "python3"] * self.may_start_unittest,
        ]
        for program in wrapped:
            yield f"command -v {program} >/dev/null && PATH=$loopeng/bin/{program}:$PATH"
        if "cargo" in self.toolchains and self.may_replace_cargos_runner:
            # cargo splits a runner at spaces, so such a path goes on the PATH instead.
            runner = "cargo-test.sh" if " " in str(shims) else "$loopeng/cargo-test.sh"
            yield 'if ! grep -qs runner "${CARGO_HOME:-$HOME/.cargo}"/config*; then'
            yield 'PATH=$PATH:$loopeng; export RUSTDOC="${RUSTDOC:-$loopeng/bin/rustdoc/rustdoc}"'
            yield from (f'export {name}="${{{name}:-{runner}}}"' for name in _CARGO_RUNNERS)
            yield "fi"
        yield "unset loopeng LOOPENG_HOOKS"


def with_hooks(command: str) -> str:
    """Returns the command with the hooks before it, on its first line to keep line numbers."""
    return f'eval "$LOOPENG_HOOKS"; {command}'


def _install(folder: Path) -> None:
    """Copies the shims to a new folder. Each wrapper has its own, to be on the PATH alone."""
    shutil.copytree(
        _SHIMS, folder, ignore=lambda *_: ["__pycache__"], copy_function=shutil.copyfile
    )
    (folder / "node_modules").mkdir()  # Node leaves such a folder out of coverage
    (folder / "node.cjs").rename(folder / "node_modules/node.cjs")
    for script in folder.glob("*.sh"):
        script.chmod(0o755)
    for program, script_name in _LINKS.items():
        (folder / "bin" / program).mkdir(parents=True)
        (folder / "bin" / program / program).symlink_to(f"../../{script_name}")


@lru_cache(maxsize=32)
def _survey(base: Tree) -> tuple[frozenset[str], str]:
    """Returns the toolchains that a project uses, and the text of its settings for cargo."""
    paths = [path for path in base if path.endswith((*_MANIFESTS, *_CARGO_SETTINGS))]
    used = (tool for name, tool in _MANIFESTS.items() if any(p.endswith(name) for p in paths))
    settings = (base.text(path) for path in paths if path.endswith(_CARGO_SETTINGS))
    return frozenset(used), "\n".join(settings)
