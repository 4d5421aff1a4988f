"""Parses and formats durations, dollars, sizes and times."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal

_UNITS = {
    1: ("s", "sec", "secs", "second", "seconds"),
    60: ("m", "min", "mins", "minute", "minutes"),
    3600: ("h", "hr", "hrs", "hour", "hours"),
    86400: ("d", "day", "days"),
}
_SECONDS = {word: seconds for seconds, words in _UNITS.items() for word in words}
_TERM = r"(\d{1,9}(?:\.\d{1,9})?) *([a-z]+) *"
_NUMBER = r"(?<![\w.-])-?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?(?:[eE][-+]?\d{1,3})?"
_SIZES = (("GB", 10**9), ("MB", 10**6), ("kB", 1000))
LONGEST = timedelta(days=366)
MAX_DOLLARS = Decimal(1_000_000)


def parse_duration(text: str) -> timedelta:
    written = text.strip().lower()
    terms = re.findall(_TERM, written) if re.fullmatch(f"(?:{_TERM})+", written) else []
    if not terms or any(unit not in _SECONDS for _, unit in terms):
        raise ValueError(f"{text!r} is not a duration; give a number and a unit, as in 90s or 30m")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in terms)
    if not 0.001 <= seconds <= LONGEST.total_seconds():
        raise ValueError(f"{text!r} is out of range; give more than zero and at most 366d")
    return timedelta(seconds=seconds)


def show_duration(duration: timedelta) -> str:
    seconds = duration.total_seconds()
    size = max((size for size in _UNITS if seconds % size == 0), default=1)
    return f"{seconds / size:.12g}{_UNITS[size][0]}"


def show_span(seconds: float) -> str:
    """Returns a measured time, rounded."""
    units = (("d", 86400), ("h", 3600), ("min", 60))
    unit, size = next(((unit, size) for unit, size in units if seconds >= 2 * size), ("s", 1))
    return f"{seconds / size:.{1 if seconds < 10 else 0}f} {unit}"


def parse_dollars(text: str) -> Decimal:
    amount = re.fullmatch(r"\$? *((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?)", text.strip())
    if not amount or Decimal(amount[1]) > MAX_DOLLARS:
        raise ValueError(f"{text!r} is not US dollars from 0 to {MAX_DOLLARS}; write it as in 2.50")
    return Decimal(amount[1])


def show_cost(total: float, estimated: float) -> str:
    """A cost, with the part that is not known from a bill."""
    if not estimated:
        return show_dollars(total)
    return f"{show_dollars(total)}, of which {show_dollars(estimated)} is a worst-case estimate"


def show_dollars(amount: Decimal | float) -> str:
    return f"${amount:.2f}" if amount == round(amount, 2) else f"${amount:.4f}"


def show_instant(instant: datetime) -> str:
    precision = "milliseconds" if instant.microsecond else "seconds"
    return instant.astimezone(UTC).isoformat(timespec=precision).replace("+00:00", "Z")


def parse_size(text: str) -> int:
    size = re.fullmatch(r"(\d{1,16}(?:\.\d{1,6})?) *([kmgt])(i?)b?", text.strip().lower())
    if not size or not 0 < float(size[1]) * 1000 ** " kmgt".index(size[2]) <= 1e15:
        raise ValueError(f"{text!r} is not a size; give a number and a unit, as in 500MB or 4GB")
    return int(Decimal(size[1]) * (1024 if size[3] else 1000) ** " kmgt".index(size[2]))


def show_size(size: int) -> str:
    unit, factor = next((pair for pair in _SIZES if size >= pair[1]), _SIZES[-1])
    return f"{size / factor:.6g}{unit}"


def last_number(text: str) -> Decimal | None:
    """The last number in a tool's output: 12, -3.5, 1,204 or 87%, but not the 8 of utf-8."""
    found = re.findall(_NUMBER, re.sub(r"\x1b\[[\d;]*m", "", text))
    return Decimal(found[-1].replace(",", "")) if found else None


def show_free_space(size: int) -> str:
    """Returns a measured size, rounded."""
    return show_size(round(size, -8 if size >= 10**9 else -5))
