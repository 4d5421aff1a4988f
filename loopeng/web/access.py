"""Authentication: by a bearer token, or by a session cookie that was made from one."""

import contextlib
import hmac
import os
import secrets
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from fastapi import Request

COOKIE = "loopeng_session"
SESSION_SECONDS = 30 * 86400
_MAIN = "the token's holder"


def stored_token(file: Path) -> str:
    """Returns the token in `file`. At first start, creates it atomically for its owner alone."""
    if not file.exists():
        draft = file.with_name(f"token-{secrets.token_hex(8)}")
        draft.touch(mode=0o600)
        draft.write_text(secrets.token_urlsafe(32) + "\n")
        with contextlib.suppress(FileExistsError):
            file.hardlink_to(draft)
        draft.unlink()
    return file.read_text().strip()


class Access:
    """Has no state, so every replica accepts every session. Changing a token ends its sessions."""

    def __init__(self, token: str, operators: Callable[[], Mapping[str, str]]) -> None:
        """`operators` returns, for each operator, the variable that holds their token."""
        self._token = token
        self._operators = operators

    def holder_of(self, given: bytes) -> str | None:
        given = given.strip()
        matches = (who for who, token in self._tokens() if hmac.compare_digest(given, token))
        return next(matches, None)

    def bearer(self, request: Request) -> str | None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        return self.holder_of(given.encode("latin-1")) if scheme.lower() == "bearer" else None

    def new_session(self, token: bytes) -> str:
        ends = str(int(time.time()) + SESSION_SECONDS)
        return f"{ends}.{_signature(token.strip(), f'session {ends}')}"

    def signed_in(self, request: Request) -> str | None:
        ends, _, signature = request.cookies.get(COOKIE, "").partition(".")
        for who, token in self._tokens() if signature else ():
            if _same(signature, _signature(token, f"session {ends}")) and int(ends) > time.time():
                return who
        return None

    def form_key(self, request: Request) -> str:
        """Returns the CSRF key. Another site can make a browser send the cookie, but not this."""
        return _signature(os.fsencode(self._token), f"form {request.cookies.get(COOKIE, '')}")

    def may_post(self, request: Request, key: str) -> bool:
        return _same(key, self.form_key(request)) or self.bearer(request) is not None

    def _tokens(self) -> Iterator[tuple[str, bytes]]:
        """Yields the main token first, so that it works without the database."""
        if self._token:
            yield _MAIN, os.fsencode(self._token)
        for who, variable in self._operators().items():
            if token := os.environ.get(variable, "").strip():
                yield who, os.fsencode(token)


def _signature(token: bytes, text: str) -> str:
    return hmac.digest(token, text.encode(errors="replace"), "sha256").hex()


def _same(given: str, right: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), right.encode())
