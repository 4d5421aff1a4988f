"""Explains why an `edit` did not match, so that the model need not read the file again."""

import difflib

from loopeng.domain.text import excerpt, fenced, some

_COMPARED_CHARACTERS = 120  # of a line
_COMPARED_LINES = 20_000
_SHOWN_CHARACTERS = 3000


def where_found(text: str, old: str) -> str:
    """Names the first lines at which a text that occurs more than once begins."""
    *before, _ = text.split(old, 6)
    numbers, line = [], 1
    for part in before:
        numbers.append(str(line := line + part.count("\n")))
        line += old.count("\n")
    return f"It begins at the lines {some(numbers[:5])}; add some of the text around it"


def nearest_match(text: str, old: str) -> str:
    """Quotes the lines that are most like `old`. Empty if none is."""
    lines, wanted = text.split("\n"), old.strip("\n").split("\n")
    keys = [_key(line) for line in lines[:_COMPARED_LINES]]
    wanted_keys = list(map(_key, wanted))
    longest = max(wanted_keys, key=len)
    alike = set(difflib.get_close_matches(longest, set(keys), n=3)) if longest else set()
    offset, known = wanted_keys.index(longest), set(wanted_keys)
    starts = [max(0, index - offset) for index, key in enumerate(keys) if key in alike][:100]
    if not starts:
        return ""

    def likeness(start: int) -> tuple[int, float]:
        window = keys[start : start + len(wanted)]
        anchor = window[min(offset, len(window) - 1)]
        return len(known.intersection(window)), difflib.SequenceMatcher(
            None, anchor, longest
        ).ratio()

    start = max(starts, key=likeness)
    quoted = excerpt("\n".join(lines[start : start + len(wanted)]), _SHOWN_CHARACTERS)
    return f"The nearest match begins at line {start + 1}:\n{fenced(quoted)}"


def _key(line: str) -> str:
    return " ".join(line.split())[:_COMPARED_CHARACTERS]
