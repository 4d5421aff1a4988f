"""What a check's command runs: its scripts, Makefiles and npm scripts, followed at the base.

This reads shell and make as people usually write them, and no further. A script whose name is
worked out at run time is not found, and a loop names such a one under `guard.protect`.
"""

import contextlib
import json
import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from loopeng.gate.layout import LINTERS
from loopeng.workspace.tree import Tree

_SHELLS = {"sh", "bash", "dash", "zsh", ".", "source"}
_INTERPRETERS = r"(python|pypy)[\d.]*|node|tsx|ts-node|deno|ruby|perl|php"
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")  # in the order that make looks for them
_NPMS = {"npm", "pnpm", "yarn", "bun", "npm-run-all", "run-s", "run-p", "turbo"}
_RUNNERS_FILES = {
    "just": ("justfile", "Justfile", ".justfile"),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
    "rake": ("Rakefile",),
    "invoke": ("tasks.py",),
}
_WRAPPERS = {
    *("env", "exec", "time", "timeout", "nice", "xargs", "xvfb-run", "command", "cross-env"),
    *("uv", "uvx", "poetry", "pdm", "pipenv", "hatch", "coverage", "npx", "c8", "nyc"),
}
_KEYWORDS = {"!", "{", "}", "if", "then", "elif", "else", "fi", "while", "until", "do", "done"}
_QUIET = {"echo", "printf", "set", "export", "exit", "true", ":"}
_CONFIG_OPTION = r"--(config|rcfile|require|import|project|setup|settings)[\w-]*"
# Within a script, a check may well run the code under test. It is a judge if it looks like one.
_TOOLING = (
    r"\.(ba)?sh$|(^|[/_.-])(scripts?|tools?|hack|ci|checks?|lint|tests?|verify|gate)([/_.-]|$)"
)


@dataclass
class Trace:
    files: set[str] = field(default_factory=set)
    npm_scripts: set[str] = field(default_factory=set)
    modules: set[str] = field(default_factory=set)  # started with `python -m`
    programs: set[str] = field(default_factory=set)  # where the trail ends
    junit: str | None = None  # where the command itself tells pytest to report

    @property
    def only_lints(self) -> bool:
        return bool(self.programs) and self.programs <= LINTERS


def trace(command: str, base: Tree, variables: Mapping[str, str]) -> Trace:
    tracer = _Tracer(base, variables)
    tracer.shell(command, "", is_nested=False)
    return tracer.reach


class _Tracer:
    def __init__(self, base: Tree, variables: Mapping[str, str]) -> None:
        self.reach = Trace()
        self._base = base
        self._variables = {"PWD": ".", **variables}
        self._seen: set[tuple[str, str]] = set()

    def shell(self, text: str, folder: str, is_nested: bool) -> None:
        if (text, folder) in self._seen or len(self._seen) > 200:
            return
        self._seen.add((text, folder))
        outer: list[str] = []  # where each subshell began
        for words in _commands(_expand(text, self._variables)):
            if words == ["("]:
                outer.append(folder)
            elif words == [")"]:
                folder = outer.pop() if outer else folder
            elif words[0] == "cd" and words[1:] and "$" not in words[1]:
                folder = _join(folder, words[1])
            else:
                self._command(words, folder, is_nested)

    def _command(self, words: list[str], folder: str, is_nested: bool) -> None:
        program, *arguments = words
        name = posixpath.basename(program)
        self._note_options(name, arguments, folder)
        if name in _WRAPPERS or (name in _NPMS and arguments[:1] in (["exec"], ["dlx"])):
            self._command(_wrapped(arguments), folder, is_nested)
        elif _join(folder, program) in self._base and "/" in program:
            self._script(_join(folder, program), folder, is_nested)
        elif name in _SHELLS or re.fullmatch(_INTERPRETERS, name):
            self._interpreter(name, arguments, folder, is_nested)
        elif name in ("make", "gmake"):
            self._make(arguments, folder)
        elif name in _NPMS:
            self._npm(arguments, folder)
        elif name not in _QUIET:
            self.reach.files |= {_join(folder, file) for file in _RUNNERS_FILES.get(name, ())}
            self.reach.files |= {_join(folder, program)} if "/" in program else set()
            self.reach.programs.add(" ".join([name, *arguments[: name in ("go", "cargo")]]))

    def _interpreter(self, name: str, arguments: list[str], folder: str, is_nested: bool) -> None:
        rest = iter(arguments)
        for word in rest:
            if name in _SHELLS and re.fullmatch(r"-\w*c", word):
                return self.shell(next(rest, ""), folder, is_nested)
            if word == "-m" and (module := next(rest, None)):
                self.reach.modules.add(module.partition(".")[0])
                return self._command([module, *rest], folder, is_nested)
            if word in ("-c", "-e", "-p", "--eval", "--test") and name not in _SHELLS:
                break
            if re.fullmatch(rf"-[eux]*o|-W|-X|{_CONFIG_OPTION}", word):
                next(rest, None)
            elif not word.startswith("-") and word != "run":
                return self._script(_join(folder, word), folder, is_nested, name in _SHELLS)
        return self.reach.programs.add(name)

    def _script(self, path: str, folder: str, is_nested: bool, is_shell: bool = False) -> None:
        text = self._base.text(path)
        if is_nested and not re.search(_TOOLING, path):
            self.reach.programs.add(path)
            return
        self.reach.files.add(path)
        if text and (is_shell or re.match(r"#!.*\b(ba|da|z)?sh\b", text)):
            own = re.sub(
                r'\$\(dirname "?\$\{?(0|BASH_SOURCE\S*?)\}?"?\)',
                f"/{posixpath.dirname(path)}",
                text,
            )
            self.shell(own, folder, is_nested=True)
        else:
            self.reach.programs.add(path)

    def _make(self, arguments: list[str], folder: str) -> None:
        folder = _join(folder, _value_of(arguments, "-C|--directory") or "")
        named = _value_of(arguments, "-f|--file")
        pending = [_join(folder, name) for name in ([named] if named else _MAKEFILES)]
        text = ""
        for path in pending:
            self.reach.files.add(path)
            text += (own := self._base.text(path).replace("\\\n", " ")) + "\n"
            included = (
                name for line in re.findall(r"(?m)^-?include (.*)", own) for name in line.split()
            )
            pending += {_join(folder, name) for name in included} - set(pending)
        values = {"MAKE": "make"} | dict(re.findall(r"(?m)^(\w+) *[:?]*= *(.*)", text))
        rules = re.findall(r"(?m)^([^\s#:=][^:=\n]*):(?!=)([^;\n]*);?(.*(?:\n\t.*)*)", text)
        wanted = [word for word in arguments if any(word in rule[0].split() for rule in rules)]
        wanted = wanted or [rule[0].split()[0] for rule in rules if rule[0][0] != "."][:1]
        for target in wanted:
            for _, needs, recipe in (rule for rule in rules if target in rule[0].split()):
                wanted += set(_expand(_expand(needs, values), values).split()) - set(wanted)
                for line in recipe.splitlines():
                    line = _expand(_expand(line, values), values).replace("$$", "$")
                    self.shell(line.strip().lstrip("@-+"), folder, is_nested=False)
        # A target with no rule of its own may be made by a pattern, which could run anything.
        ruled = {target for rule in rules for target in rule[0].split()}
        self.reach.programs |= {"make"} if not wanted or set(wanted) - ruled else set()

    def _npm(self, arguments: list[str], folder: str) -> None:
        folder = _join(folder, _value_of(arguments, "--prefix|--cwd|--dir|-C") or "")
        scripts = npm_scripts(self._base.text(_join(folder, "package.json")))
        asked = [
            "test" if word == "t" else word
            for word in arguments
            if word != "run" and word[:1] != "-"
        ]
        found = [name for name in scripts if any(fnmatchcase(name, word) for word in asked)]
        for name in (hook + name for name in found or asked[:1] for hook in ("pre", "", "post")):
            self.reach.npm_scripts.add(name)
            self.shell(str(scripts.get(name, "")), folder, is_nested=False)
        self.reach.programs |= set() if found else set(asked[:1])

    def _note_options(self, name: str, arguments: list[str], folder: str) -> None:
        options = _CONFIG_OPTION
        options += "|-c|-p" if name in {*LINTERS, "pytest", "jest", "vitest"} else ""
        options += "|-f" if name in ("awk", "sed", "grep", "jq") else ""
        named = {_join(folder, value) for value in _values_of(arguments, options)}
        self.reach.files |= {path for path in named if path in self._base}
        if report := _value_of(arguments, "--junit-?xml"):
            self.reach.junit = _join(folder, report)


def npm_scripts(manifest: str) -> dict[str, object]:
    with contextlib.suppress(ValueError, AttributeError, TypeError, RecursionError):
        return dict(json.loads(manifest).get("scripts", {}))
    return {}


def _commands(text: str) -> Iterator[list[str]]:
    """The simple commands, each from its program on; and the brackets of subshells."""
    for line in text.replace("\\\n", " ").splitlines():
        inner = [one or other for one, other in re.findall(r"\$\(([^()]+)\)|`([^`]+)`", line)]
        for part in (line, *inner):
            lexer = shlex.shlex(part, posix=True, punctuation_chars="();|&")
            lexer.whitespace_split = True
            try:
                tokens = list(lexer)
            except ValueError:  # a quote that goes on to the next line
                tokens = part.split()
            words: list[str] = []
            for token in [*tokens, ";"]:
                if token and not token.strip("();|&"):
                    yield from [words] if words else ()
                    yield from ([bracket] for bracket in token if bracket in "()")
                    words = []
                elif words or not (token in _KEYWORDS or re.match(r"\w+=|\d*$", token)):
                    words += [token] if token != "<" else []


def _wrapped(arguments: list[str]) -> list[str]:
    """A wrapper's own options may have values, so look for something that is plainly a program."""
    known = {
        *_SHELLS - {"."},
        *_NPMS,
        *_WRAPPERS,
        *LINTERS,
        "make",
        "pytest",
        "jest",
        "vitest",
        "mocha",
    }
    for index, word in enumerate(arguments):
        if word in known or re.fullmatch(_INTERPRETERS, word):
            return arguments[index:]
        if word == "-m" or word.endswith(".py"):
            return ["python", *arguments[index:]]
        if re.fullmatch(r"[\w.-]*/[\w./-]+", word):
            return arguments[index:]
    return ["something else"]


def _expand(text: str, values: Mapping[str, str]) -> str:
    return re.sub(
        r"\$(?:\{(\w+)\}|\((\w+)\)|(\w+))",
        lambda name: values.get(name[name.lastindex or 0], name[0]),
        text,
    )


def _values_of(arguments: list[str], options: str) -> Iterator[str]:
    for word, following in zip(arguments, [*arguments[1:], ""], strict=False):
        option, has_value, value = word.partition("=")
        if re.fullmatch(options, option):
            yield value if has_value else following


def _value_of(arguments: list[str], options: str) -> str | None:
    return next(_values_of(arguments, options), None)


def _join(folder: str, path: str) -> str:
    """From the top of the repository, which a leading slash stands for here."""
    joined = posixpath.normpath(posixpath.join(folder, path)).lstrip("/")
    return "" if joined == "." else joined
