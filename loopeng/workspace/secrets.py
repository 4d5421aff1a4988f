"""Finds the worker's secrets in text and files, so that none is stored, shown or delivered."""

import base64
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from mmap import mmap
from urllib.parse import quote, unquote

from loopeng.domain.errors import ActionRequired
from loopeng.workspace.egress.upstream import password_in, workers_proxy_variables

_SECRET_ENDINGS = ("KEY", "TOKEN", "SECRET", "PASSWORD")
_LOGIN = re.compile(r"[\w+]+://[^/:@]*:([^/@]+)@")
_MIN_NAMED_LENGTH, _MIN_GUESSED_LENGTH = 4, 12  # a shorter value could be an ordinary word


class Secrets:
    def __init__(self, values: Mapping[str, str]) -> None:
        self._forms = {
            name: [form for part in _parts(value.strip()) for form in _forms(part)]
            for name, value in values.items()
            if len(value.strip()) >= _MIN_NAMED_LENGTH
        }

    @classmethod
    def of_worker(
        cls, named: Iterable[str] = (), environ: Mapping[str, str] = os.environ
    ) -> "Secrets":
        """Returns the `named` variables, those with names like secrets, and passwords in URLs."""
        values = {name: environ[name] for name in named if name in environ}
        for name, url in workers_proxy_variables(environ)[1].items():
            values.setdefault(name, _in_url(password_in(url)))
        for name, value in environ.items():
            if name.rpartition("_")[2] in _SECRET_ENDINGS and not value.startswith("/"):
                values |= {name: value} if len(value) >= _MIN_GUESSED_LENGTH else {}
            elif login := _LOGIN.match(value):
                values.setdefault(name, _in_url(login[1]))
        return cls(values)

    def __bool__(self) -> bool:
        return bool(self._forms)

    def mask(self, text: str) -> str:
        for name, forms in self._forms.items():
            for form in forms:
                text = text.replace(os.fsdecode(form), f"[{name}]")
        return text

    def found_in(self, data: bytes | mmap) -> set[str]:
        return {
            name
            for name, forms in self._forms.items()
            if any(data.find(form) >= 0 for form in forms)
        }


def read_secrets(names: Iterable[str]) -> dict[str, str]:
    """Returns the values of the secrets that the fleet file gives to `setup` and `prepare`."""
    if missing := [name for name in names if name not in os.environ]:
        raise ActionRequired(f"the secret {missing[0]} is not set; set it on the worker")
    return {name: os.environ[name] for name in names}


def _in_url(password: str) -> str:
    """Returns the text to look for. A short password matches only inside a URL."""
    return password if len(password) >= _MIN_GUESSED_LENGTH else f":{password}@"


def _parts(secret: str) -> list[str]:
    """Returns the secret, then the secrets within it: a header's token, and a decoded password."""
    parts = [secret, unquote(secret)]
    if header := re.fullmatch(r"(?i)(basic|bearer|token) +(\S+)", secret):
        parts.append(header[2])
        if header[1].lower() == "basic":
            with suppress(ValueError):
                login = os.fsdecode(base64.b64decode(header[2] + "=="))
                user, _, password = login.partition(":")
                parts += [login, password or user]  # some indexes take a token as the user
    return [part for part in dict.fromkeys(parts) if len(part.strip()) >= _MIN_NAMED_LENGTH]


def _forms(secret: str) -> list[bytes]:
    """Returns the forms in which tools save a secret: plain, URL-quoted or inside base64."""
    plain = os.fsencode(secret.strip())
    aligned = (plain[start:][: (len(plain) - start) // 3 * 3] for start in range(3))
    encoded = [base64.b64encode(part) for part in aligned if len(part) >= 6]
    # `base64` wraps long lines, so the start of an encoded form also counts.
    return [plain, quote(plain, safe="").encode(), *encoded, *(form[:32] for form in encoded)]
