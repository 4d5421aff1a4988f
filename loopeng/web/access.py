"""Authentication: by a bearer token, or by a session cookie that was made from one."""

import contextlib
import hmac
import os
import secrets
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

from fastapi import Request

from loopeng.service.context import Service
from loopeng.store import sessions

COOKIE = "loopeng_session"
SESSION_LENGTH = timedelta(days=30)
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
    """Sessions are in the database, so every replica accepts them, and a sign-out ends them all.

    A session's key depends on the token, so changing a token ends its sessions.
    """

    def __init__(self, service: Service, token: str) -> None:
        self._service = service
        self._token = token

    def holder_of(self, given: bytes) -> str | None:
        given = given.strip()
        matches = (who for who, token in self._tokens() if hmac.compare_digest(given, token))
        return next(matches, None)

    def bearer(self, request: Request) -> str | None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        return self.holder_of(given.encode("latin-1")) if scheme.lower() == "bearer" else None

    def sign_in(self, token: bytes) -> str:
        """Starts a session, and returns its cookie."""
        cookie = secrets.token_urlsafe(32)
        with self._service.db.transaction() as db:
            sessions.add(db, _session_key(token.strip(), cookie), SESSION_LENGTH)
        return cookie

    def signed_in(self, request: Request) -> str | None:
        if not (holders := self._possible_sessions(request)):
            return None
        with self._service.db.transaction(read_only=True) as db:
            return holders.get(sessions.live_among(db, holders) or "")

    def sign_out(self, request: Request) -> None:
        keys = self._possible_sessions(request)
        with self._service.db.transaction() as db:
            sessions.end(db, keys)

    def form_key(self, request: Request) -> str:
        """Returns the CSRF key. Another site can make a browser send the cookie, but not this."""
        return self.signature(request, "form")

    def signature(self, request: Request, text: str) -> str:
        """Returns a signature that holds only for this session."""
        return _signature(os.fsencode(self._token), f"{text} {request.cookies.get(COOKIE, '')}")

    def has_signed(self, request: Request, text: str, signature: str) -> bool:
        return _same(signature, self.signature(request, text))

    def may_post(self, request: Request, key: str) -> bool:
        return self.has_signed(request, "form", key) or self.bearer(request) is not None

    def _possible_sessions(self, request: Request) -> dict[str, str]:
        """Returns the holder of each token, by the key that the request's session would have."""
        cookie = request.cookies.get(COOKIE)
        tokens = reversed(list(self._tokens())) if cookie else ()  # the first of equal tokens wins
        return {_session_key(token, str(cookie)): who for who, token in tokens}

    def _tokens(self) -> Iterator[tuple[str, bytes]]:
        """Yields the main token first, so that it works without the database."""
        if self._token:
            yield _MAIN, os.fsencode(self._token)
        with self._service.db.transaction(read_only=True) as db:
            operators = self._service.fleet(db).operators
        for who, variable in operators.items():
            if token := os.environ.get(variable, "").strip():
                yield who, os.fsencode(token)


def _session_key(token: bytes, cookie: str) -> str:
    return _signature(token, f"session {cookie}")


def _signature(token: bytes, text: str) -> str:
    return hmac.digest(token, text.encode(errors="replace"), "sha256").hex()


def _same(given: str, right: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), right.encode())
