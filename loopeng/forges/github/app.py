"""Authenticates as a GitHub App."""

import time
from collections.abc import Mapping
from typing import Any

import httpx
import jwt

from loopeng.domain.errors import ActionRequired
from loopeng.domain.forge import App
from loopeng.domain.text import digest
from loopeng.forges.github.payloads import AccessToken, Installation
from loopeng.forges.http import DENIED, Api, RequestRefused
from loopeng.workspace.deadline import Deadline

TOKEN_SECONDS = 45 * 60  # a token lasts an hour, and one given to git must outlast a long push

_tokens: dict[str, tuple[str, float]] = {}


class _AppApi(Api):
    """The API, called as the App itself, with a JWT."""

    def __init__(self, root: str, app: App, deadline: Deadline, headers: Mapping[str, str]) -> None:
        super().__init__(root, app.key, deadline, headers)
        self._app, self.token_name = app, f"App {app.id} with the key in {app.key}"

    def token(self) -> str:
        key = self._secret().replace("\\n", "\n")  # an env file holds it on one line
        now = int(time.time())
        claims = {"iss": self._app.id, "iat": now - 60, "exp": now + 540}  # clocks may differ
        try:
            return jwt.encode(claims, key, algorithm="RS256")
        except (jwt.PyJWTError, ValueError, TypeError, AttributeError):
            remedy = "set it to the App's .pem text"
            message = f"{self._app.key} holds no RSA private key; {remedy}"
            raise ActionRequired(message, DENIED) from None


class InstallationApi(Api):
    """The API, called with the App's short-lived token for one repository."""

    def __init__(
        self, root: str, app: App, repo: str, deadline: Deadline, headers: Mapping[str, str]
    ) -> None:
        super().__init__(root, app.key, deadline, headers)
        self._app_api = _AppApi(root, app, deadline, headers)
        self._repo, self.token_name = repo, f"App {app.id}"

    def token(self) -> str:
        token, valid_until = _tokens.get(self._cache_key(), ("", 0))
        if time.time() >= valid_until:  # the monotonic clock would stop while a machine sleeps
            path = f"/app/installations/{self.installation().id}/access_tokens"
            scope = {"repositories": [self._repo.partition("/")[2]]}
            token = self._app_api.write("POST", path, scope, AccessToken).token
            _tokens[self._cache_key()] = token, time.time() + TOKEN_SECONDS
        return token

    def installation(self) -> Installation:
        try:
            return self._app_api.get(f"/repos/{self._repo}/installation", Installation)
        except RequestRefused as error:
            if error.status != 404:
                raise
            message = f"{self.token_name} is not installed on {self._repo}; install it there"
            raise ActionRequired(message, DENIED) from None

    def _account(self) -> str:
        """The tokens of one installation share its rate limit."""
        return digest(self.root, self._secret(), self._repo.partition("/")[0].lower())

    def _fetch_login(self) -> str:
        return f"{self._app_api.get('/app', str, 'slug')}[bot]"

    def _send(self, *args: Any, **options: Any) -> httpx.Response:
        """Gets a new token if the cached one is refused."""
        try:
            return super()._send(*args, **options)
        except RequestRefused as error:
            if error.status != 401:
                raise
            _tokens.pop(self._cache_key(), None)
            return super()._send(*args, **options)

    def _cache_key(self) -> str:
        return digest(self.root, self.token_name, self._secret(), self._repo)
