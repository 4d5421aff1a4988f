"""Finds out who asks: by a bearer token, or by a session that a token or a sign-on began."""

import contextlib
import hmac
import os
import secrets
from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import NamedTuple

import structlog
from fastapi import Request

from loopeng.domain.audit import FLEET, Action
from loopeng.domain.fleet import Fleet
from loopeng.domain.roles import ALL_TEAMS, Person, Role
from loopeng.domain.run import Actor, Via
from loopeng.domain.teams import SignOn, person_with, sharing_a_token
from loopeng.domain.text import some
from loopeng.service.context import Service
from loopeng.store import audit, sessions
from loopeng.store.sessions import Session
from loopeng.web.attempts import Attempts

log = structlog.get_logger()

COOKIE = "loopeng_session"
_TOKEN_SESSION, _SIGN_ON_SESSION = timedelta(days=30), timedelta(hours=12)
_MAIN = Person("the token's holder", ((Role.ADMIN, ALL_TEAMS),))


class Cookie(NamedTuple):
    value: str
    length: timedelta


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

    A session's key depends on the token or the client secret, so changing that ends its sessions.
    Roles are read from the fleet for each request.
    """

    def __init__(self, service: Service, token: str) -> None:
        self._service = service
        self._token = token
        self.attempts = Attempts()

    def fleet(self) -> Fleet:
        with self._service.db.transaction(read_only=True) as db:
            return self._service.fleet(db)

    def bearer(self, request: Request) -> Person | None:
        if not (given := _bearer_token(request)):
            return None
        self.attempts.check(request, "bearer")
        if not (person := self._holder_of(given)):
            self.attempts.record_wrong_bearer(request, given)
        return person

    def may_scrape(self, request: Request) -> bool:
        if not (token := self._service.settings.metrics_token):
            return True
        self.attempts.check(request, "bearer")
        if hmac.compare_digest(_bearer_token(request), os.fsencode(token)):
            return True
        person = self.bearer(request)
        return bool(person and person.teams_as(Role.VIEWER).is_all)

    def sign_in(self, request: Request, token: bytes) -> Cookie | None:
        """Starts a session. Returns None if the token is wrong."""
        self.attempts.check(request, "token")
        if person := self._holder_of(token := token.strip()):
            return self._start(person, token, _TOKEN_SESSION)
        self.attempts.record_failure(request, "token", "the token is wrong")
        return None

    def sign_on(self, sso: SignOn, person: Person, groups: Sequence[str], subject: str) -> Cookie:
        """Starts a session for someone whom the provider has named."""
        about = f"as {subject} of {sso.issuer}"
        return self._start(person, _secret_of(sso), _SIGN_ON_SESSION, list(groups), about)

    def signed_in(self, request: Request) -> Person | None:
        if not (holders := self._possible_sessions(request)):
            return None
        with self._service.db.transaction(read_only=True) as db:
            session, sso = sessions.live_among(db, holders), self._service.fleet(db).sso
        if session and session.who and sso:
            return sso.person(session.who, session.groups or ())
        return holders[session.key] if session else None

    def sign_out(self, request: Request, actor: Actor) -> None:
        keys = self._possible_sessions(request)
        with self._service.db.transaction() as db:
            sessions.end(db, keys)
            audit.record(db, actor, Action.SIGN_OUT, FLEET)

    def form_key(self, request: Request) -> str:
        """Returns the CSRF key. Another site can make a browser send the cookie, but not this."""
        return self.signature(request, "form")

    def signature(self, request: Request, text: str) -> str:
        """Returns a signature that holds only for this session."""
        return _signature(os.fsencode(self._token), f"{text} {request.cookies.get(COOKIE, '')}")

    def has_signed(self, request: Request, text: str, signature: str) -> bool:
        return _same(signature, self.signature(request, text))

    def may_post(self, request: Request, key: str) -> bool:
        return request.state.via is Via.API or self.has_signed(request, "form", key)

    def _start(
        self,
        person: Person,
        secret: bytes,
        length: timedelta,
        groups: list[str] | None = None,
        about: str = "with a token",
    ) -> Cookie:
        cookie = secrets.token_urlsafe(32)
        session = Session(_session_key(secret, cookie), person.name if groups else None, groups)
        with self._service.db.transaction() as db:
            sessions.add(db, session, length)
            actor = Actor(person.name, via=Via.PAGE)
            audit.record(db, actor, Action.SIGN_IN, FLEET, details=[about, person.roles_in_words])
        return Cookie(cookie, length)

    def _holder_of(self, given: bytes) -> Person | None:
        matches = (who for who, token in self._tokens() if hmac.compare_digest(given, token))
        return next(matches, None)

    def _possible_sessions(self, request: Request) -> dict[str, Person | None]:
        """Returns each key that the request's session could have, with its token's holder."""
        if not (cookie := request.cookies.get(COOKIE)):
            return {}
        tokens = reversed(list(self._tokens()))  # the first of equal tokens wins
        holders: dict[str, Person | None] = {_session_key(t, cookie): who for who, t in tokens}
        if sso := self.fleet().sso:
            holders[_session_key(_secret_of(sso), cookie)] = None
        return holders

    def _tokens(self) -> Iterator[tuple[Person, bytes]]:
        """Yields the main token first, so that it works without the database."""
        if self._token:
            yield _MAIN, os.fsencode(self._token)
        operators = self.fleet().operators
        tokens = {name: os.environ.get(one.token, "").strip() for name, one in operators.items()}
        tokens = {name: token for name, token in tokens.items() if token}
        if unclear := sharing_a_token(operators, tokens):
            _warn_once(some(unclear))
        for name in (name for name in tokens if name not in unclear):
            yield person_with(name, [operators[name]]), os.fsencode(tokens[name])


@cache
def _warn_once(names: str) -> None:
    log.warning("operators with different rights have one token, so it is refused", who=names)


def _bearer_token(request: Request) -> bytes:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    return given.encode("latin-1").strip() if scheme.lower() == "bearer" else b""


def _secret_of(sso: SignOn) -> bytes:
    return os.fsencode(f"{sso.issuer} {sso.client_id} {os.environ.get(sso.client_secret)}")


def _session_key(token: bytes, cookie: str) -> str:
    return _signature(token, f"session {cookie}")


def _signature(token: bytes, text: str) -> str:
    return hmac.digest(token, text.encode(errors="replace"), "sha256").hex()


def _same(given: str, right: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), right.encode())
