"""Finds the scripts, Makefiles and npm scripts that a command runs at the base commit.

A script whose name is computed at run time is not found. A loop lists it under `guard.protect`.
"""

import contextlib
import json
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from loopeng.domain import shell
from loopeng.gate.layout import LINTERS
from loopeng.workspace.tree import Tree

if TYPE_CHECKING:
    from tree_sitter import Node

_SHELLS = {"sh", "bash", "dash", "zsh", ".", "source"}
_INTERPRETERS = r"(python|pypy)[\d.]*|node|tsx|ts-node|deno|ruby|perl|php"
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")  # in the order that make looks for them
_NPMS = {"npm", "pnpm", "yarn", "bun", "npm-run-all", "run-s", "run-p", "turbo"}
_TASK_FILES = {
    "just": ("justfile", "Justfile", ".justfile"),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
    "rake": ("Rakefile",),
    "invoke": ("tasks.py",),
}
_WRAPPERS = {
    *("env", "exec", "time", "timeout", "nice", "xargs", "xvfb-run", "command", "cross-env"),
    *("uv", "uvx", "poetry", "pdm", "pipenv", "hatch", "coverage", "npx", "c8", "nyc"),
}
_PROGRAMS = {*_SHELLS, *_NPMS, *_WRAPPERS, *LINTERS, "make", "pytest", "jest", "vitest", "mocha"}
# A `cd` inside one of these nodes does not affect the commands after it.
_SCOPES = {"subshell", "command_substitution", "process_substitution", "function_definition"}
_IGNORED = {"echo", "printf", "set", "export", "exit", "true", ":"}
_KEYWORD = re.compile(r"(?m)(?:^|(?<=;))[ \t]*(if|then|elif|else|while|until|do)\b")
_UNKNOWN = "an unknown program"
_CONFIG_OPTION = r"--(config|rcfile|require|import|project|setup|settings)[\w-]*"
# A script may also run the code under test. What it runs is protected only with a name like these.
_TOOLING = (
    r"\.(ba)?sh$|(^|[/_.-])(scripts?|tools?|hack|ci|checks?|lint|tests?|verify|gate)([/_.-]|$)"
)


@dataclass
class Trace:
    files: set[str] = field(default_factory=set)
    npm_scripts: set[str] = field(default_factory=set)
    modules: set[str] = field(default_factory=set)  # started with `python -m`
    programs: set[str] = field(default_factory=set)  # those that cannot be traced further
    junit: str | None = None  # the path that the command gives to pytest's `--junitxml`

    @property
    def only_lints(self) -> bool:
        return bool(self.programs) and self.programs <= LINTERS


def trace(command: str, base: Tree, variables: Mapping[str, str]) -> Trace:
    tracer = _Tracer(base, variables)
    try:
        tracer.shell(command, "")
    except RecursionError:  # hundreds of wrappers or scripts, each of which starts the next
        tracer.trace.programs.add(_UNKNOWN)
    return tracer.trace


class _Tracer:
    def __init__(self, base: Tree, variables: Mapping[str, str]) -> None:
        self.trace = Trace()
        self._base = base
        self._variables = {"PWD": ".", **variables}
        self._seen: set[tuple[str, str]] = set()

    def shell(self, text: str, folder: str, script: str = "") -> None:
        """Traces shell code. `script` is the file that it is from, if any."""
        if (text, folder) in self._seen or len(self._seen) > 200:
            return
        self._seen.add((text, folder))
        self._walk([tree := shell.parse(text)], folder, script)
        if tree.has_error:  # the grammar fails on some valid scripts, and then skips commands
            self.trace.programs.add(_UNKNOWN)
            lines = _KEYWORD.sub("", text.replace("\\\n", " ")).splitlines()
            self._walk(map(shell.parse, lines), folder, script)

    def _walk(self, roots: Iterable["Node"], folder: str, script: str) -> None:
        variables = self._variables | dict.fromkeys(("0", "BASH_SOURCE"), f"/{script}")
        cwd = [folder]  # the nodes of one scope share this list, so that `cd` affects them all
        pending = [(root, cwd) for root in roots][::-1]
        while pending:
            node, cwd = pending.pop()
            inner = cwd.copy() if node.type in _SCOPES else cwd
            pending += [(child, inner) for child in reversed(node.children)]
            if node.type == "command" and (words := shell.words(node, variables)):
                if words[0] == "cd" and words[1:] and "$" not in words[1]:
                    cwd[0] = _join(cwd[0], words[1])
                else:
                    self._command(words, cwd[0], script)
            elif node.type == "test_command":
                self.trace.programs.add("test")

    def _command(self, words: list[str], folder: str, script: str) -> None:
        program, *arguments = words
        name = posixpath.basename(program)
        self._record_options(name, arguments, folder)
        if name.startswith("$"):  # it may be an interpreter, a wrapper, or nothing at all
            self.trace.programs.add(_UNKNOWN)
            self._command(_wrapped(arguments), folder, script)
        elif name in _WRAPPERS or (name in _NPMS and arguments[:1] in (["exec"], ["dlx"])):
            self._command(_wrapped(arguments), folder, script)
        elif _join(folder, program) in self._base and "/" in program:
            self._script(_join(folder, program), folder, script)
        elif name in _SHELLS or re.fullmatch(_INTERPRETERS, name):
            self._interpreter(name, arguments, folder, script)
        elif name in ("make", "gmake"):
            self._make(arguments, folder)
        elif name in _NPMS:
            self._npm(arguments, folder)
        elif name not in _IGNORED:
            self.trace.files |= {_join(folder, file) for file in _TASK_FILES.get(name, ())}
            self.trace.files |= {_join(folder, program)} if "/" in program else set()
            self.trace.programs.add(" ".join([name, *arguments[: name in ("go", "cargo")]]))

    def _interpreter(self, name: str, arguments: list[str], folder: str, script: str) -> None:
        rest = iter(arguments)
        for word in rest:
            if name in _SHELLS and re.fullmatch(r"-\w*c", word):
                return self.shell(next(rest, ""), folder, script)
            if word == "-m" and (module := next(rest, None)):
                self.trace.modules.add(module.partition(".")[0])
                return self._command([module, *rest], folder, script)
            if word in ("-c", "-e", "-p", "--eval", "--test") and name not in _SHELLS:
                break
            if re.fullmatch(rf"-[eux]*o|-W|-X|{_CONFIG_OPTION}", word):
                next(rest, None)
            elif not word.startswith("-") and word != "run":
                return self._script(_join(folder, word), folder, script, name in _SHELLS)
        return self.trace.programs.add("node --test" if "--test" in arguments else name)

    def _script(self, path: str, folder: str, script: str, is_shell: bool = False) -> None:
        text = self._base.text(path)
        if script and not re.search(_TOOLING, path):
            self.trace.programs.add(path)
            return
        self.trace.files.add(path)
        if text and (is_shell or re.match(r"#!.*\b(ba|da|z)?sh\b", text)):
            self.shell(text, folder, path)
        else:
            self.trace.programs.add(path)

    def _make(self, arguments: list[str], folder: str) -> None:
        folder = _join(folder, _value_of(arguments, "-C|--directory") or "")
        named = _value_of(arguments, "-f|--file")
        pending = [_join(folder, name) for name in ([named] if named else _MAKEFILES)]
        text = ""
        for path in pending:
            self.trace.files.add(path)
            text += (own := self._base.text(path).replace("\\\n", " ")) + "\n"
            included = " ".join(re.findall(r"(?m)^-?include (.*)", own)).split()
            pending += {_join(folder, name) for name in included} - set(pending)
        values = self._variables | {"MAKE": "make", "CURDIR": "."}
        values |= re.findall(r"(?m)^(\w+) *[:?]*= *(.*)", text)
        rules = re.findall(r"(?m)^([^\s#:=][^:=\n]*):(?!=)([^;\n]*);?(.*(?:\n\t.*)*)", text)
        wanted = [word for word in arguments if any(word in rule[0].split() for rule in rules)]
        wanted = wanted or [rule[0].split()[0] for rule in rules if rule[0][0] != "."][:1]
        for target in wanted:
            for _, needs, recipe in (rule for rule in rules if target in rule[0].split()):
                wanted += set(_expand_make(needs, values).split()) - set(wanted)
                for line in recipe.splitlines():
                    self.shell(_expand_make(line, values).strip().lstrip("@-+"), folder)
        # A target with no rule of its own may be made by a pattern, which could run anything.
        ruled = {target for rule in rules for target in rule[0].split()}
        self.trace.programs |= {"make"} if not wanted or set(wanted) - ruled else set()

    def _npm(self, arguments: list[str], folder: str) -> None:
        folder = _join(folder, _value_of(arguments, "--prefix|--cwd|--dir|-C") or "")
        scripts = npm_scripts(self._base.text(_join(folder, "package.json")))
        asked = [word for word in arguments if word != "run" and not word.startswith("-")]
        asked = ["test" if word == "t" else word for word in asked]
        found = [name for name in scripts if any(fnmatchcase(name, word) for word in asked)]
        for name in (hook + name for name in found or asked[:1] for hook in ("pre", "", "post")):
            self.trace.npm_scripts.add(name)
            self.shell(str(scripts.get(name, "")), folder)
        self.trace.programs |= set() if found else set(asked[:1])

    def _record_options(self, name: str, arguments: list[str], folder: str) -> None:
        options = _CONFIG_OPTION
        options += "|-c|-p" if name in {*LINTERS, "pytest", "jest", "vitest"} else ""
        options += "|-f" if name in ("awk", "sed", "grep", "jq") else ""
        named = {_join(folder, value) for value in _values_of(arguments, options)}
        self.trace.files |= {path for path in named if path in self._base}
        if report := _value_of(arguments, "--junit-?xml"):
            self.trace.junit = _join(folder, report)


def npm_scripts(manifest: str) -> dict[str, object]:
    with contextlib.suppress(ValueError, AttributeError, TypeError, RecursionError):
        return dict(json.loads(manifest).get("scripts", {}))
    return {}


def _wrapped(arguments: list[str]) -> list[str]:
    """The command that a wrapper runs. It starts at the first word that is clearly a program."""
    for index, word in enumerate(arguments):
        if word in _PROGRAMS - {"."} or re.fullmatch(_INTERPRETERS, word):
            return arguments[index:]
        if word == "-m" or word.endswith(".py"):
            return ["python", *arguments[index:]]
        if re.fullmatch(r"[\w.-]*/[\w./-]+", word):
            return arguments[index:]
    return [_UNKNOWN]


def _expand_make(text: str, values: Mapping[str, str]) -> str:
    for _ in range(2):  # a variable's value may name another
        text = re.sub(r"(?<!\$)\$[({](\w+)[)}]", lambda name: values.get(name[1], name[0]), text)
    return text.replace("$$", "$")


def _values_of(arguments: list[str], options: str) -> Iterator[str]:
    for word, following in zip(arguments, [*arguments[1:], ""], strict=False):
        option, has_value, value = word.partition("=")
        if re.fullmatch(options, option):
            yield value if has_value else following


def _value_of(arguments: list[str], options: str) -> str | None:
    return next(_values_of(arguments, options), None)


def _join(folder: str, path: str) -> str:
    """The path from the top of the repository. Here a leading slash means that top."""
    path = path.removeprefix(shell.UNKNOWN)  # usually the top, as in $(git rev-parse …)/check.sh
    joined = posixpath.normpath(posixpath.join(folder, path)).lstrip("/")
    return "" if joined == "." else joined
