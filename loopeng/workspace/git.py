"""Runs git. Every git command of the service goes through this module."""

import math
import os
import shutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from loopeng.domain.errors import ActionRequired, LoopengError
from loopeng.domain.text import one_line
from loopeng.workspace import process
from loopeng.workspace.deadline import Deadline

NAME, EMAIL = "loopeng", "loopeng@localhost"
MAX_OUTPUT = 100 * 1024 * 1024
_REMOTE_SECONDS = 600
SILENT_SECONDS = 20  # a git server that is busy sends a keep-alive every five seconds

# Unset these: if a git hook starts loopeng, they point at the hook's repository.
_INHERITED = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_NAMESPACE"),
    *("GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH"),
)
# With no config, a maker's `.gitattributes` has no filter or driver to run.
_NO_SETTINGS = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_COUNT": "0",
    "GIT_CONFIG_PARAMETERS": "",
    "GIT_ATTR_NOSYSTEM": "1",
    "XDG_CONFIG_HOME": os.devnull,  # the user's own `ignore` and `attributes`
    "GIT_AUTHOR_NAME": NAME,
    "GIT_AUTHOR_EMAIL": EMAIL,
    "GIT_COMMITTER_NAME": NAME,
    "GIT_COMMITTER_EMAIL": EMAIL,
}
_NO_MAINTENANCE = ("-c", "gc.auto=0", "-c", "maintenance.auto=false")
_NOT_CREDENTIALS = ("PATH", "GIT_EXEC_PATH", "SSL_CERT_FILE", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH")

Argument = str | Path
Login = Callable[[], Mapping[str, str]]  # returns the variables that give git a forge's token
Guard = Callable[[process.Finished, bool], None]  # gets each failure, and if it was unexpected


class GitFailed(LoopengError):
    pass


@dataclass(frozen=True)
class Git:
    directory: Path
    deadline: Deadline = field(compare=False)
    login: Login = field(default=dict, compare=False)
    guard: Guard = field(default=lambda _failed, _unexpected: None, compare=False)

    def __call__(self, *args: Argument, stdin: bytes = b"", **env: str) -> bytes:
        """Returns the whole output of a command that must succeed."""
        finished = self.attempt(*args, stdin=stdin, keep=MAX_OUTPUT, **env)
        if finished.status != 0:
            self.guard(finished, True)
        succeeded(finished)
        if finished.stdout.left_out:
            raise GitFailed(f"git gave more than {MAX_OUTPUT >> 20} MiB")
        return bytes(finished.stdout.data)

    def line(self, *args: Argument, stdin: bytes = b"", **env: str) -> str:
        return os.fsdecode(self(*args, stdin=stdin, **env)).strip()

    def records(self, *args: Argument, **env: str) -> list[str]:
        """Returns the NUL-separated output of a command that was given `-z`."""
        return split_records(self(*args, stdin=b"", **env))

    def attempt(
        self, *args: Argument, stdin: bytes = b"", keep: int = MAX_OUTPUT, **env: str
    ) -> process.Finished:
        """Runs a command that may fail, without the operator's git config."""
        return self._run(args, _NO_SETTINGS | env, stdin, keep, False)

    def with_operator_settings(self, *args: Argument) -> process.Finished:
        """Runs git with the operator's credentials and proxies. Never use it on a maker's files."""
        env = {"GIT_TERMINAL_PROMPT": "0", **self.login()}
        return self._run((*_NO_MAINTENANCE, *args), env, b"", MAX_OUTPUT, True)

    def anonymously(self, proxy: str, *args: Argument) -> process.Finished:
        """Runs git over HTTP(S) through `proxy`, with none of the operator's config or secrets."""
        env = {name: os.environ[name] for name in _NOT_CREDENTIALS if name in os.environ}
        env |= _NO_SETTINGS | {"HOME": os.devnull, "GIT_TERMINAL_PROMPT": "0"}  # hides .netrc
        env |= {"GIT_ALLOW_PROTOCOL": "http:https"}
        if authorities := env.get("SSL_CERT_FILE"):
            env.setdefault("GIT_SSL_CAINFO", authorities)
        options = (*_NO_MAINTENANCE, "-c", f"http.proxy={proxy}")
        return self._run((*options, *args), env, b"", MAX_OUTPUT, True, os.environ)

    def settings(self, *source: Argument) -> dict[str, str]:
        """Returns the keys of a file in git's config format. Empty if it cannot be read."""
        listed = self.attempt("config", *source, "--no-includes", "--list", "-z")
        records = split_records(listed.stdout.data)
        return dict(record.partition("\n")[::2] for record in records if listed.status == 0)

    def init_bare(self) -> None:
        self.directory.mkdir(parents=True, exist_ok=True)
        self("init", "--quiet", "--bare", "--template=", "--object-format=sha1")

    def has(self, commit: str) -> bool:
        return self.attempt("cat-file", "-e", commit).status == 0

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self.attempt("merge-base", "--is-ancestor", older, newer).status == 0

    def _run(
        self,
        args: tuple[Argument, ...],
        env: Mapping[str, str],
        stdin: bytes,
        keep: int,
        is_remote: bool,
        hidden: Iterable[str] = _INHERITED,
    ) -> process.Finished:
        self.deadline.check()
        # GitPython can add environment variables, but cannot remove them.
        unset = [f"-u{name}" for name in hidden if name in os.environ and name not in env]
        argv = [_program(os.environ.get("PATH")), f"--git-dir={self.directory}", *map(str, args)]
        with process.as_file(stdin) as source:
            handle = _gitpython().execute(
                ["env", *unset, *argv] if unset else argv,
                istream=source,
                env=env,
                as_process=True,
                start_new_session=True,
            )
            silence = SILENT_SECONDS if is_remote else math.inf
            timeout = _REMOTE_SECONDS if is_remote else None
            finished = process.supervise(handle.proc, self.deadline, timeout, keep, silence)
        if finished.status:
            self.guard(finished, False)
        return finished


@cache
def _program(path: str | None) -> str:
    if found := shutil.which("git", path=path):
        return found
    raise ActionRequired("git was not found on PATH; install git 2.38 or later")


@cache
def _gitpython() -> Any:
    """Returns a plain `git.Git`. A `git.Repo` is not thread-safe, and keeps child processes."""
    import git

    return git.Git("/")


def succeeded(finished: process.Finished) -> process.Finished:
    if finished.status != 0:
        raise GitFailed(f"git failed: {error_text(finished)}")
    return finished


def split_records(output: bytes | bytearray) -> list[str]:
    return os.fsdecode(bytes(output)).split("\0")[:-1]


def error_text(finished: process.Finished) -> str:
    """Returns git's error message on one line, without its hints."""
    if finished.status is None:
        return f"no answer after {finished.seconds:.0f} seconds"
    lines = [line for line in finished.stderr.text.splitlines() if not line.startswith("hint:")]
    text = "\n".join(lines).replace(":\n\n", ": ").partition("\n\n")[0]
    return one_line(text.replace("fatal: ", "").replace("error: ", "")).rstrip(".")
