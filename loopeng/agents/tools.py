"""The built-in agent's tools. An invalid call returns an error to the model, and is not raised."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from string import Template
from typing import TYPE_CHECKING, NoReturn

from loopeng.agents import edit_hints, output
from loopeng.agents.maker import AttemptContext, give_up_if_killed
from loopeng.agents.provider import object_schema, tool
from loopeng.agents.reply import ToolCall
from loopeng.agents.text_file import TextFile
from loopeng.domain import shell
from loopeng.domain.run import Cause, Halt
from loopeng.domain.text import excerpt
from loopeng.workspace.environment import Environment
from loopeng.workspace.process import Output

if TYPE_CHECKING:
    from tree_sitter import Node

_IN_BASH = 'command -v bash >/dev/null && exec bash -c "$LOOPENG_COMMAND"; eval "$LOOPENG_COMMAND"'
_COMMAND_SECONDS = 600
_KEPT_OUTPUTS = 10

_BUILT_IN = {
    "bash": (
        "Run a command in a new shell at the top of the repository. Files and background "
        "processes last from one call to the next.",
        {"command": "The command line."},
    ),
    "edit": (
        "Replace text that occurs exactly once in a file. With an empty `old`, create the file.",
        {
            "path": "The file, from the top of the repository.",
            "old": "The exact text to replace.",
            "new": "The text to put in its place.",
        },
    ),
    "need_person": (
        "End the run, because the task cannot be done until a person acts or decides.",
        {"reason": "What you found, and what the person must do."},
    ),
}
SCHEMAS = [
    tool(name, description, object_schema(**{key: ("string", fields[key]) for key in fields}))
    for name, (description, fields) in _BUILT_IN.items()
]
# Shell built-ins that start no program.
_SHELL_BUILTINS = (
    *("cd", "pwd", "echo", "printf", "test", "[", "true", "false", ":", "set", "read", "exit"),
    *("break", "continue", "wait"),
)


class Tools:
    def __init__(self, attempt: AttemptContext, environment: Environment) -> None:
        self._attempt = attempt
        self._environment = environment
        self._last_note = ""
        self._output_numbers = itertools.cycle(range(1, _KEPT_OUTPUTS + 1))
        loop, self._toolbox = attempt.loop, attempt.toolbox
        checks = (check.run for check in loop.gate.values())
        listed = loop.allow.commands
        self._allowlist = None if listed is None else CommandAllowlist(listed, checks)
        specs = self._toolbox.tools.values()
        self.schemas = SCHEMAS + [tool(one.name, one.description, one.parameters) for one in specs]

    def use(self, call: ToolCall) -> str:
        parsed = call.parsed
        if call.name in self._toolbox.tools and parsed is not None:
            return self._toolbox.call(call.name, parsed)
        if call.name not in (known := [*_BUILT_IN, *self._toolbox.tools]):
            return f"Error: there is no tool {call.name!r}; use {' or '.join(known)}."
        if parsed is None:
            return "Error: the arguments are not a whole JSON object. Make the call again."
        names = list(_BUILT_IN[call.name][1])
        if not all(isinstance(parsed.get(name), str) for name in names):
            return f"Error: {call.name} takes a JSON object with the strings {', '.join(names)}."
        use: Callable[..., str] = getattr(self, call.name)
        try:
            return use(*(parsed[name] for name in names))
        except (OSError, ValueError) as error:
            return f"Error: {error}."

    def bash(self, command: str) -> str:
        if self._allowlist and (why_denied := self._allowlist.why_denied(command)):
            raise ValueError(why_denied)
        env = {"LOOPENG_COMMAND": command}
        whole = Output(output.KEPT_BYTES)
        whole.mask = self._attempt.worktree.secrets.mask
        finished = self._environment.run(
            _IN_BASH, env, timeout=_COMMAND_SECONDS, on_output=whole.add
        )
        if self._environment.session.has_ended:
            give_up_if_killed(finished)
        timed_out = finished.status is None
        ending = f"ended after {_COMMAND_SECONDS} s" if timed_out else f"exit {finished.status}"
        if finished.killed:
            ending = f"ended: {finished.killed}"
        if finished.note and (finished.status or finished.note != self._last_note):
            ending, self._last_note = f"{ending}; {finished.note}", finished.note
        return f"{output.shortened(whole, self._keep)}\n[{ending}]".lstrip("\n")

    def edit(self, path: str, old: str, new: str) -> str:
        top, memory = self._attempt.worktree.path, self._attempt.memory_files.folder
        named = Template(path).safe_substitute(LOOPENG_MEMORY=memory) if path[:1] == "$" else path
        file = TextFile(top / named, top, memory)
        if not old and file.text:
            raise ValueError(f"{path} exists; give the text to replace as `old`")
        if old and not file.exists:
            raise ValueError(f"there is no file {path}")
        if (found := file.text.count(old := file.plain(old))) != 1:
            hint = (edit_hints.where_found if found else edit_hints.nearest_match)(file.text, old)
            return (
                f"Error: `old` occurs {found} times in {path}, and must occur once. {hint}".strip()
            )
        file.write(file.text.replace(old, new))
        return f"{'Edited' if file.exists else 'Created'} {path}."

    def need_person(self, reason: str) -> NoReturn:
        message = excerpt(reason.strip(), 2000) or "it did not say why"
        raise Halt(Cause.AGENT_ASKED, f"the agent needs a person: {message}")

    def _keep(self, text: str) -> Path:
        return self._attempt.worktree.share_file(f"output-{next(self._output_numbers)}.txt", text)


class CommandAllowlist:
    """Enforces `allow.commands`. It is not a security boundary: a program can start any other."""

    def __init__(self, entries: Sequence[str], checks: Iterable[str]) -> None:
        """Each entry is a program, with optional first arguments. `checks` are allowed too."""
        self._listed = ", ".join(entries) or "none"
        self._checks = set(checks)
        self._prefixes = [_without_folder(entry.split()) for entry in (*entries, *_SHELL_BUILTINS)]
        for check in self._checks:
            self._prefixes += _commands(shell.parse(check))

    def why_denied(self, line: str) -> str | None:
        if line.strip() in self._checks:
            return None
        if (tree := shell.parse(line)).has_error:
            return "this cannot be read as a command line"
        for words in _commands(tree):
            if not any(words[: len(prefix)] == prefix for prefix in self._prefixes):
                return f"`{words[0]}` is not allowed like this; allowed commands: {self._listed}"
        return None


def _commands(root: "Node") -> Iterator[list[str]]:
    """Yields the words of every command, including those in pipes, loops and substitutions."""
    pending = [root]
    while pending:
        node = pending.pop()
        pending += reversed(node.children)
        if node.type == "command":
            parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
            yield _without_folder([shell.word(part) for part in parts])


def _without_folder(words: list[str]) -> list[str]:
    """Removes the folder from the program's path, so that only its name is compared."""
    return [PurePosixPath(words[0]).name or words[0], *words[1:]] if words else [":"]
