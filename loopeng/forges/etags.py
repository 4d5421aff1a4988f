"""Keeps a forge's replies with their ETags. GitHub does not count a 304 against its rate limit."""

import threading
from typing import Any, NamedTuple

_MOST_BYTES, _LARGEST, _OVERHEAD = 64_000_000, 2_000_000, 1000


class Known(NamedTuple):
    etag: str
    value: Any  # as parsed, which is far smaller than the reply. Nobody may change it
    size: int


class EtagCache:
    """Drops the least recently used replies when it is full."""

    def __init__(self, most_bytes: int = _MOST_BYTES) -> None:
        self._known: dict[object, Known] = {}
        self._room = most_bytes
        self._lock = threading.Lock()

    def get(self, key: object) -> Known | None:
        with self._lock:
            if known := self._known.pop(key, None):
                self._known[key] = known
            return known

    def put(self, key: object, etag: str | None, value: object) -> None:
        size = len(repr(value)) + _OVERHEAD
        with self._lock:
            self._drop(key)
            if etag and size <= _LARGEST:
                self._known[key] = Known(etag, value, size)
                self._room -= size
            while self._room < 0:
                self._drop(next(iter(self._known)))

    def _drop(self, key: object) -> None:
        if dropped := self._known.pop(key, None):
            self._room += dropped.size
