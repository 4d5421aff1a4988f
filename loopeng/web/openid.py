"""Talks to an OpenID Connect provider, through Authlib: the code flow, with PKCE."""

import contextlib
import os
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import MismatchingStateError
from authlib.integrations.starlette_client import OAuth, StarletteOAuth2App
from fastapi import Request, Response

from loopeng.domain.errors import LoopengError, Unavailable
from loopeng.domain.teams import SignOn
from loopeng.domain.text import one_line

_TIMEOUT_SECONDS = 10


class Refused(LoopengError):
    """The provider's answer names nobody that we can trust."""


class NotWorking(Unavailable):
    """The provider does not answer, or loopeng is not set up for it."""


class Identity(NamedTuple):
    subject: str
    name: str
    groups: list[str]


def check(sso: SignOn) -> str:
    """Reads the provider's settings, which takes no secret."""
    with _explained(sso):
        reply = httpx2.get(_settings_url(sso.issuer), timeout=_TIMEOUT_SECONDS)
        for key in ("authorization_endpoint", "token_endpoint", "jwks_uri"):
            if key not in reply.raise_for_status().text:
                raise ValueError(f"its settings have no {key}")
    return f"{sso.issuer} answers"


async def redirect(request: Request, sso: SignOn, callback: str) -> Response:
    client = _client(sso)
    with _explained(sso):
        # Some providers send the claim only for this scope, and others refuse an unknown scope.
        offered = (await client.load_server_metadata()).get("scopes_supported", ())
        scope = "openid profile email" + (" groups" if "groups" in offered else "")
        return await client.authorize_redirect(request, callback, scope=scope)


async def identity(request: Request, sso: SignOn) -> Identity:
    """Checks the state, then the ID token's signature, issuer, audience, nonce and expiry."""
    client = _client(sso)
    with _explained(sso):
        token = await client.authorize_access_token(
            request, claims_options={"aud": {"essential": True, "value": sso.client_id}}
        )
        if not (claims := token.get("userinfo")):
            raise Refused("the provider sent no ID token")
        if "groups" not in claims and "userinfo_endpoint" in client.server_metadata:
            claims = {**await client.userinfo(token=token), **claims}
    groups = claims.get("groups") or []
    subject, name = str(claims["sub"]), claims.get("email")
    if not name or claims.get("email_verified") is False:  # a person may choose any other name
        name = f"{claims.get('preferred_username') or name or 'someone'} ({subject})"
    return Identity(
        subject,
        one_line(str(name)),
        list(map(str, groups if isinstance(groups, list) else [groups])),
    )


def _client(sso: SignOn) -> StarletteOAuth2App:
    if not (secret := os.environ.get(sso.client_secret, "").strip()):
        raise NotWorking(f"{sso.client_secret} is not set on the web server; set it there")
    return _registered(sso.issuer, sso.client_id, secret)


@lru_cache(maxsize=1)
def _registered(issuer: str, client_id: str, secret: str) -> StarletteOAuth2App:
    """It is kept, because it holds the provider's addresses and keys."""
    client: StarletteOAuth2App = OAuth().register(
        "sso",
        client_id=client_id,
        client_secret=secret,
        server_metadata_url=_settings_url(issuer),
        client_kwargs={"code_challenge_method": "S256", "timeout": _TIMEOUT_SECONDS},
    )
    return client


def _settings_url(issuer: str) -> str:
    return f"{issuer.rstrip('/')}/.well-known/openid-configuration"


@contextlib.contextmanager
def _explained(sso: SignOn) -> Iterator[None]:
    try:
        yield
    except MismatchingStateError:
        why = "it was not started in this browser and at this address, or took over ten minutes"
        raise Refused(why) from None
    except AuthlibBaseError as error:
        raise Refused(one_line(str(error).removesuffix(": "), 200)) from None
    except (httpx2.HTTPError, ValueError, RuntimeError) as error:  # the last two: a wrong document
        why = one_line(str(error).partition("\n")[0] or type(error).__name__, 200)
        raise NotWorking(f"{sso.issuer} does not answer as a sign-on provider ({why})") from None
