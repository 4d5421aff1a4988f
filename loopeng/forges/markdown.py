"""A maker's or a check's words, made harmless on a forge.

Markdown alone is not enough: a forge also reads titles and commit messages, which have none, and
may make a pull request's raw body into a commit message. So whatever would act is split by a space
of no width, which a reader does not see.
"""

import re

from loopeng.domain.text import GAP, digest, excerpt, fenced, one_line, plain

MAX_TITLE = 240  # Gitea keeps 255, with its prefix for a draft
MAX_BODY = 65_000  # in bytes, which are never fewer than the 65,536 characters that GitHub counts

# These are found in the rendered text, where a backslash has already gone.
_LINKING = re.compile(r"\[(?=\[)|:(?=[\w+/-])|www(?=\.)", re.IGNORECASE)
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&$]|^[-+=#:]|(?<=\d)[.)](?= |$)")
_MARKER = re.compile(r"<!-- loopeng:\w+ -->")


def inline(text: str, limit: int = 300) -> str:
    """For a place in a sentence, a list or a table's cell."""
    line = _LINKING.sub(rf"\g<0>{GAP}", plain(one_line(text, limit)))
    return _MARKUP.sub(r"\\\g<0>", line)


def quoted(text: str, limit: int = 10_000) -> str:
    """A block, to be put on lines of its own and not indented."""
    content = plain(excerpt(text, limit)).strip("\n")
    # A long run is split as well, since some renderers count a fence's length in one byte.
    content = re.sub(r"`{9}(?=`)", rf"\g<0>{GAP}", content)
    return fenced(content, "text")


def as_title(text: str) -> str:
    return one_line(plain(one_line(text, MAX_TITLE)), MAX_TITLE)


def as_body(text: str, key: str | None = None) -> str:
    """Cut to what a forge accepts. A key's marker goes first, where nothing quoted can stand."""
    data = (f"{marker(key)}\n\n{text}" if key is not None else text).encode(errors="replace")
    if len(data) <= MAX_BODY:
        return data.decode()
    kept = data[:MAX_BODY].decode(errors="ignore").rstrip("0123456789#")  # or #123 becomes #12
    return f"{kept}\n\n[… the rest is left out …]"


def marker(key: str) -> str:
    return f"<!-- loopeng:{digest(key)} -->"


def is_marked(body: str) -> bool:
    return bool(_MARKER.match(body))
