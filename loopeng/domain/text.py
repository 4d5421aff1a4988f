"""Cleans and shortens untrusted text, so that it can be stored and shown."""

import difflib
import hashlib
import json
import re
from collections.abc import Iterable, Sequence

# Control characters can control a terminal, and the bidirectional ones reorder what a person reads.
_UNPRINTABLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
GAP = "\N{ZERO WIDTH SPACE}"
_ACTIVE = re.compile(
    r"@(?=[\w-])"  # a mention
    r"|[#!](?=\d)|GH-(?=\d)|/(?=(?:issues|pulls?|discussions)/\d)"  # a reference
    r"|<(?=!--)"  # a marker
    r"|Loopeng(?=-Run)|reverts(?= commit)"  # text that loopeng reads to detect merges and reverts
    r"|\[(?=(?:skip|no) (?:ci|actions)\]|(?:ci|actions) skip\])",  # a commit that skips CI
    re.IGNORECASE,
)


def storable(text: str) -> str:
    """Replaces NUL, which PostgreSQL refuses, and lone surrogates, which UTF-8 cannot encode."""
    return text.encode(errors="replace").decode().replace("\0", "\N{REPLACEMENT CHARACTER}")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def excerpt(text: str, limit: int, cut_before: int = 0) -> str:
    """The start and the end of a text. The end is longer, as programs print results there."""
    if len(text) <= limit:
        return text
    head = limit // 4
    left_out = len(text) - limit
    number = left_out + cut_before
    return f"{text[:head]}\n[… {number} characters left out …]\n{text[head + left_out :]}"


def one_line(text: str, limit: int = 300) -> str:
    line = " ".join(text.split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def gist(reason: str, limit: int) -> str:
    """Returns a failure on one line: its start, and its end, where programs print the cause."""
    line = " ".join(re.sub(r"[-=_*~!]{4,}", " ", reason).split())
    head = limit // 3
    return line if len(line) <= limit else f"{line[:head]} … {line[head + 3 - limit :]}"


def fenced(text: str, language: str = "") -> str:
    """A Markdown code block that nothing in the text can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return "\n".join([fence + language, *filter(None, [text.removesuffix("\n")]), fence])


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def some(things: Sequence[str], separator: str = ", ", most: int = 10) -> str:
    more = len(things) - most
    return separator.join(things[:most]) + (f" and {more} more" if more > 0 else "")


def digest(*parts: object) -> str:
    """A short, stable hash of the parts."""
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:24]


def plain(text: str) -> str:
    """Disables mentions and references, for a title or a commit message."""
    return _ACTIVE.sub(rf"\g<0>{GAP}", printable(text))


def plain_between(parts: Sequence[str]) -> str:
    """Joins own words and other text, which come in turn. Only own words keep their references."""
    text, kept = "", set[int]()
    for index, part in enumerate(map(printable, parts)):
        if index % 2 == 0:
            kept |= {len(text) + found.start() for found in _ACTIVE.finditer(part)}
        text += part
    return _ACTIVE.sub(lambda found: found[0] + GAP * (found.start() not in kept), text)


def nearest(word: str, known: Iterable[str]) -> str:
    return difflib.get_close_matches(word.lower(), list(known), n=1, cutoff=0)[0]
