"""Reads and writes the manifests that hold both a project's dependencies and its settings."""

import configparser
import contextlib
import io
import json
import posixpath
import tomllib
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, NamedTuple

import re2
import tomli_w
from ruamel.yaml import YAML, AliasEvent, CollectionEndEvent, CollectionStartEvent

from loopeng.gate.layout import LANGUAGES

_SECTIONS = {
    name: sections
    for language in LANGUAGES.values()
    for name, sections in language.get("manifests", {}).items()
}
# By the speed of each format's reader.
_MAX_CHARACTERS = {".toml": 150_000, ".cfg": 30_000, ".yaml": 30_000}
_MAX_OTHER_CHARACTERS, _MAX_DEPTH = 1_000_000, 32
_MAX_DOTS = 15_000  # each may make a table, which is slow in tomllib
# tomllib takes quadratic time on a key with many dots, and configparser on a run of spaces.
_LONG_KEY = re2.compile(r"""(\.[ \t]*([\w-]+|"([^"\\\n]|\\.)*"|'[^'\n]*')[ \t]*){32}""")
_LONG_SPACE = re2.compile(r"([^\S\n]|[\pZ\x0b\x1c-\x1f\x{85}]){120}")
_LISTS_DEPENDENCIES = re2.compile(r"(?i)dependencies|sources|overrides|resolutions")
_ABSENT: Any = object()

Document = dict[str, Any]
Paths = Sequence[Sequence[str]]


class InvalidManifest(ValueError):
    pass


class Dependency(NamedTuple):
    name: str
    is_for_development: bool
    folder: str | None  # if it is in the repository
    is_only_declared: bool  # a workspace gives its version or place, and another table uses it


class Manifest:
    """One version of a manifest. Raises `InvalidManifest` if it is invalid or too large."""

    def __init__(self, path: str, text: str) -> None:
        self._name = posixpath.basename(path)
        try:
            self.document = _parse(self._name, text) if text.strip() else {}
            repr(self.document)  # fails on a number that is too long to compare as text
        except Exception as error:  # ruamel.yaml also raises KeyError, AssertionError and others
            raise InvalidManifest from error
        if not isinstance(self.document, dict) or _is_too_deep(self.document):
            raise InvalidManifest

    def protected_sections(self, npm_scripts: Sequence[str]) -> Document:
        paths = _paths(self._name, "protect")
        found = dict(one for path in paths for one in _select(self.document, path))
        scripts = self.document.get("scripts") if self._name == "package.json" else None
        if isinstance(scripts, dict):
            found |= {f"scripts.{name}": scripts[name] for name in npm_scripts if name in scripts}
        return found

    def with_source_of(self, other: "Manifest", is_newer: bool) -> Document:
        """Returns these settings with the other version's dependencies and metadata."""
        merged = _merge(self.document, other.document, _paths(self._name, "source"))
        old, new = (self, other) if is_newer else (other, self)
        grown = [path for path in _paths(self._name, "members") if _only_grows(path, old, new)]
        result: Document = _merge(merged, other.document, grown)
        return result

    def write(self, document: Document) -> bytes:
        """Returns a document in this manifest's format. Comments and layout are not kept."""
        try:
            return _write(self._name, document).encode()
        except (ValueError, TypeError) as error:
            raise InvalidManifest from error


def _paths(manifest: str, key: str) -> list[list[str]]:
    return [path.split(".") for path in _SECTIONS[posixpath.basename(manifest)].get(key, ())]


def is_manifest(path: str) -> bool:
    return posixpath.basename(path) in _SECTIONS


def dependencies_in(path: str, content: bytes | None) -> Iterator[Dependency]:
    """Yields the entries of a manifest's tables of dependencies. An invalid one has none."""
    with contextlib.suppress(InvalidManifest):
        manifest = Manifest(path, (content or b"").decode("utf-8-sig", "replace"))
        for steps in _paths(path, "source"):
            for place, table in _select(manifest.document, steps):
                if isinstance(table, dict) and _LISTS_DEPENDENCIES.search(steps[-1]):
                    for name, value in table.items():
                        is_declared = place.startswith("workspace.")
                        yield Dependency(str(name), "dev" in place, _folder_in(value), is_declared)


def package_name(path: str, content: bytes) -> str:
    """Returns the name that a manifest gives its package, or an empty string."""
    with contextlib.suppress(InvalidManifest):
        document = Manifest(path, content.decode("utf-8-sig", "replace")).document
        for steps in (steps for steps in _paths(path, "source") if steps[-1] == "name"):
            for _, name in _select(document, steps):
                return str(name)
    return ""


def redirected(path: str, before: bytes | None, after: bytes | None) -> list[str]:
    """Returns the old dependencies that another folder of the repository may have replaced."""
    was, now = (
        {(e.name, e.folder) for e in dependencies_in(path, text)} for text in (before, after)
    )
    added = {name for name, folder in now - was if folder}
    kept = {name for name, _ in now} - added
    return sorted({name for name, _ in was} - kept) if added else []


def _folder_in(value: object) -> str | None:
    if isinstance(value, dict):
        return str(value["path"]) if "path" in value else None
    return str(value) if str(value).startswith(("file:", "link:", "portal:", "./", "../")) else None


def has_protected_sections(path: str) -> bool:
    return "protect" in _SECTIONS.get(posixpath.basename(path), ())


def _only_grows(path: Sequence[str], old: Manifest, new: Manifest) -> bool:
    """Whether a list of a workspace's packages has all its old entries, and no new exclusion."""
    match [value for one in (old, new) for _, value in _select(one.document, path)]:
        case [list(before), list(after)]:
            was, now = set(map(str, before)), set(map(str, after))
            return was <= now and not any(entry.startswith("!") for entry in now - was)
    return False


def _merge(own: Any, other: Any, paths: Paths) -> Any:
    """Returns `own`, with the values that `other` has at these paths."""
    if not all(paths):
        return other
    tables: list[Any] = [{} if one is _ABSENT else one for one in (own, other)]
    if not paths or not all(isinstance(table, dict) for table in tables):
        return own
    merged = {}
    for key in tables[0] | tables[1]:
        below = [path[1:] for path in paths if fnmatchcase(str(key), path[0])]
        value = _merge(tables[0].get(key, _ABSENT), tables[1].get(key, _ABSENT), below)
        if value is not _ABSENT:
            merged[key] = value
    # A table that held only source comes and goes with it.
    is_gone = own is _ABSENT or (own and other is _ABSENT)
    return _ABSENT if is_gone and not merged else merged


def _select(value: Any, steps: Sequence[str], place: str = "") -> Iterator[tuple[str, Any]]:
    if not steps:
        yield place.removeprefix("."), value
    elif isinstance(value, dict):
        for key in (key for key in value if fnmatchcase(str(key), steps[0])):
            yield from _select(value[key], steps[1:], f"{place}.{key}")


def _is_too_deep(document: Document) -> bool:
    """Comparing or writing a very deep document would overflow the stack."""
    level: list[Any] = [document]
    for _ in range(_MAX_DEPTH):
        nested = (one for one in level if isinstance(one, dict | list))
        level = [v for one in nested for v in (one.values() if isinstance(one, dict) else one)]
    return bool(level)


@lru_cache(maxsize=4)  # several rules read the same two versions
def _parse(name: str, text: str) -> Any:
    suffix = posixpath.splitext(name)[1]
    if len(text) > _MAX_CHARACTERS.get(suffix, _MAX_OTHER_CHARACTERS):
        raise InvalidManifest
    match suffix:
        case ".toml" if text.count(".") <= _MAX_DOTS and not _LONG_KEY.search(text):
            return tomllib.loads(text)
        case ".json":
            return json.loads(text)
        case ".cfg" if not _LONG_SPACE.search(text):
            parser = _ini_parser()
            parser.read_string(text)
            return {section: dict(parser[section]) for section in parser.sections()}
        case ".yaml":
            return _parse_yaml(text)
        case ".mod" | ".work":
            return _parse_go(text)
    raise InvalidManifest


def _write(name: str, document: Document) -> str:
    match posixpath.splitext(name)[1]:
        case ".toml":
            return tomli_w.dumps(document)
        case ".cfg":
            parser, written = _ini_parser(), io.StringIO()
            parser.read_dict(document)
            parser.write(written)
            return written.getvalue()
        case ".mod" | ".work":
            return "".join(f"{verb} {line}\n" for verb, lines in document.items() for line in lines)
        case ".yaml":  # JSON is also YAML, but its escapes for other characters are not
            text = json.dumps(document, indent=2, ensure_ascii=False).replace("\x7f", r"\x7f")
            return text.encode("ascii", "backslashreplace").decode() + "\n"
    return json.dumps(document, indent=2) + "\n"


def _ini_parser() -> configparser.ConfigParser:
    # [DEFAULT] is read as an ordinary section, or its keys would be copied into every other.
    return configparser.ConfigParser(interpolation=None, strict=False, default_section="\n")


def _parse_yaml(text: str) -> Any:
    """Aliases are refused, because a few of them can stand for a huge document."""
    reader, depth = YAML(typ="safe", pure=True), 0
    for event in reader.parse(text):
        depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
        if isinstance(event, AliasEvent) or depth > _MAX_DEPTH:
            raise InvalidManifest
    return reader.load(text)


def _parse_go(text: str) -> Document:
    """Returns the lines of a go.mod or a go.work, by their directive."""
    directives: dict[str, list[str]] = {}
    block = None
    for line in text.split("\n"):
        code, _, comment = line.partition("//")
        words = code.replace("(", " ( ", 1).split()
        indirect = ["// indirect"] if words and comment.strip().startswith("indirect") else []
        if words == [")"]:
            block = None
        elif words[1:] == ["("]:
            block = words[0]
        elif words:
            verb, *arguments = [block, *words] if block else words
            directives.setdefault(verb, []).append(" ".join([*arguments, *indirect]))
    return directives
