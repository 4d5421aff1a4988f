"""Matches paths against patterns in gitignore syntax, in linear time."""

from collections.abc import Iterable

from pathspec import GitIgnoreSpec


class Globs:
    def __init__(self, patterns: Iterable[str]) -> None:
        self._spec = GitIgnoreSpec.from_lines(patterns, backend="re2")

    def match(self, path: str) -> bool:
        return bool(self.decide(path))

    def decide(self, path: str) -> bool | None:
        """True if the path matches, False if a `!` pattern takes it out, and otherwise None."""
        # RE2 reads only UTF-8, and pathspec's `**` stops at a line break. A name may have either.
        readable = path.encode(errors="replace").decode().replace("\n", "?")
        return self._spec.check_file(readable).include
