"""Escapes the text of makers and checks, so that it triggers nothing on a forge.

Markdown escapes are not enough. A forge also reads titles and commit messages, and may use a pull
request's raw body as a commit message. So mentions and references are split by a zero-width space.
"""

import re

from loopeng.domain.text import GAP, digest, excerpt, fenced, one_line, plain

MAX_TITLE = 240  # Gitea keeps 255, with its prefix for a draft
MAX_BODY = 65_000  # in bytes, which are never fewer than the 65,536 characters that GitHub counts

# A forge looks for these in the rendered text, where backslashes are already removed.
_LINKING = re.compile(r"\[(?=\[)|:(?=[\w+/-])|www(?=\.)", re.IGNORECASE)
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&$]|^[-+=#:]|(?<=\d)[.)](?= |$)")
_MARKER = re.compile(r"<!-- loopeng:\w+ -->")


def inline(text: str, limit: int = 300) -> str:
    """Escapes text for use in a sentence, a list or a table cell."""
    line = _LINKING.sub(rf"\g<0>{GAP}", plain(one_line(text, limit)))
    return _MARKUP.sub(r"\\\g<0>", line)


def quoted(text: str, limit: int = 10_000) -> str:
    """Returns a code block. Put it on lines of its own, with no indentation."""
    content = plain(excerpt(text, limit)).strip("\n")
    # Long runs of backticks are split too: some renderers keep a fence's length in one byte.
    content = re.sub(r"`{9}(?=`)", rf"\g<0>{GAP}", content)
    return fenced(content, "text")


def as_title(text: str) -> str:
    """Cuts a title to size. Text from a maker or an issue must have been through `plain`."""
    return one_line(text, MAX_TITLE)


def as_body(text: str, key: str | None = None) -> str:
    """Cuts text to the size that a forge accepts. A key's marker goes before any quoted text."""
    data = (f"{marker(key)}\n\n{text}" if key is not None else text).encode(errors="replace")
    if len(data) <= MAX_BODY:
        return data.decode()
    kept = data[:MAX_BODY].decode(errors="ignore").rstrip("0123456789#")  # or #123 becomes #12
    return f"{kept}\n\n[… the rest is left out …]"


def marker(key: str) -> str:
    return f"<!-- loopeng:{digest(key)} -->"


def is_marked(body: str) -> bool:
    return bool(_MARKER.match(body))
