"""Who loopeng is on a forge: the owner of a token, or a GitHub App."""

import os
import re
import time
from collections.abc import Mapping
from typing import Any

from loopeng.domain.errors import ActionRequired
from loopeng.domain.forge import App
from loopeng.domain.text import digest
from loopeng.forges.http import Api, RequestRefused
from loopeng.workspace.deadline import Deadline

_GIT_TOKEN = "LOOPENG_GIT_TOKEN"
_HELPER = f'!f() {{ echo username=x-access-token; echo "password=${_GIT_TOKEN}"; }}; f'
APP_TOKEN_SECONDS = 45 * 60  # it lasts an hour, and one that git is given must outlast a long push

_names: dict[str, str] = {}
_app_tokens: dict[str, tuple[str, float]] = {}


class TokenLogin:
    def __init__(self, root: str, variable: str, deadline: Deadline) -> None:
        self._variable = variable
        self.api = Api(root, self._token, f"the token in {variable}", deadline)

    def name(self) -> str:
        account = digest(self.api.root, self._token())
        if account not in _names:
            _names[account] = self.api.get("/user")["login"]
        return _names[account]

    def _token(self) -> str:
        token = _secret(self._variable)
        if not re.fullmatch(r"[!-~]+", token):
            raise ActionRequired(
                f"{self._variable} holds more than a token; set it to the token alone"
            )
        return token


class AppLogin:
    def __init__(self, root: str, app: App, repo: str, deadline: Deadline) -> None:
        self._app, self._repo = app, repo
        self._as_app = Api(root, self._proof, f"App {app.id} with the key in {app.key}", deadline)
        self.api = Api(root, self._token, f"App {app.id}", deadline, self._forget)

    def name(self) -> str:
        account = digest(self.api.root, self._app.id)
        if account not in _names:
            _names[account] = f"{self._as_app.get('/app')['slug']}[bot]"
        return _names[account]

    def may_push(self) -> bool:
        return bool(self._installation()["permissions"].get("contents") == "write")

    @property
    def _cache_key(self) -> str:
        return digest(self.api.root, self._app.id, _secret(self._app.key), self._repo)

    def _token(self) -> str:
        token, good_until = _app_tokens.get(self._cache_key, ("", 0))
        if time.time() < good_until:  # not the monotonic clock, which stops while a machine sleeps
            return token
        path = f"/app/installations/{self._installation()['id']}/access_tokens"
        made = self._as_app.write("POST", path, {"repositories": [self._repo.partition("/")[2]]})
        _app_tokens[self._cache_key] = made["token"], time.time() + APP_TOKEN_SECONDS
        return str(made["token"])

    def _installation(self) -> Any:
        try:
            return self._as_app.get(f"/repos/{self._repo}/installation")
        except RequestRefused as error:
            if error.status != 404:
                raise
            message = f"App {self._app.id} is not installed on {self._repo}; install it there"
            raise ActionRequired(message) from None

    def _forget(self) -> None:
        _app_tokens.pop(self._cache_key, None)

    def _proof(self) -> str:
        import jwt

        key = _secret(self._app.key).replace("\\n", "\n")  # an env file holds it on one line
        now = int(time.time())
        claims = {"iss": self._app.id, "iat": now - 60, "exp": now + 540}  # clocks drift
        try:
            return jwt.encode(claims, key, algorithm="RS256")
        except (jwt.PyJWTError, ValueError, TypeError, AttributeError):
            raise ActionRequired(
                f"{self._app.key} holds no RSA private key; set it to the App's .pem text"
            ) from None


def for_git(url: str, api: Api) -> Mapping[str, str]:
    """A credential helper for that URL alone. Unlike a header, it does not follow a redirect."""
    if not re.match("https?://", url):
        return {}
    count = os.environ.get("GIT_CONFIG_COUNT", "")
    first = int(count) if count.isdigit() else 0
    helpers = ["", _HELPER]  # the empty one drops the operator's, which might save the token
    variables = {_GIT_TOKEN: api.token(), "GIT_CONFIG_COUNT": str(first + len(helpers))}
    for index, helper in enumerate(helpers, first):
        variables[f"GIT_CONFIG_KEY_{index}"] = f"credential.{url.rstrip('/')}.helper"
        variables[f"GIT_CONFIG_VALUE_{index}"] = helper
    return variables


def _secret(variable: str) -> str:
    if value := os.environ.get(variable, "").strip():
        return value
    raise ActionRequired(
        f"{variable} is not set; give it to every loopeng process, as `forge` names it"
    )
