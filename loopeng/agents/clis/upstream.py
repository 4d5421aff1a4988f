"""The model's own endpoint, and the key to it."""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping

import httpx

from loopeng.agents.clis.formats.base import ApiFormat, Json
from loopeng.agents.failures import RequestFailed, retry_after
from loopeng.agents.litellm_loader import litellm
from loopeng.agents.provider import NO_KEY, REQUEST_SECONDS, Provider
from loopeng.domain.text import one_line
from loopeng.workspace.secrets import Secrets

_CONNECT_SECONDS = 30


class Upstream:
    """Found as LiteLLM finds it, so that a CLI and the built-in agent reach the same place."""

    def __init__(self, provider: Provider, api: ApiFormat) -> None:
        given = provider.entry.api_base
        if api.VENDOR == "anthropic":
            base = given or _variable("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL")
            base = (base or "https://api.anthropic.com").rstrip("/").removesuffix(api.PATH)
            base = base.removesuffix("/v1") + "/v1"
            key = provider.key or _variable("ANTHROPIC_API_KEY")
            token = _variable("ANTHROPIC_AUTH_TOKEN")
            self._auth = _bearer(token) if token and not key else {"x-api-key": key or NO_KEY}
        else:
            base = given or _variable("OPENAI_BASE_URL", "OPENAI_API_BASE")
            base = (base or "https://api.openai.com/v1").rstrip("/")
            key, token = provider.key or _variable("OPENAI_API_KEY"), ""
            self._auth = _bearer(key or NO_KEY)
        self._url = base + api.PATH
        self.mask = Secrets({} if key == NO_KEY else {"the key": key or token}).mask

    @contextlib.contextmanager
    def post(self, request: Json, headers: Mapping[str, str]) -> Iterator[httpx.Response]:
        """Raises RequestFailed if the connection fails, at the start or on the way."""
        try:
            with litellm().client_session.stream(
                "POST",
                self._url,
                content=json.dumps(request),
                headers={**headers, **self._auth, "content-type": "application/json"},
                timeout=httpx.Timeout(REQUEST_SECONDS, connect=_CONNECT_SECONDS),
            ) as response:
                yield response
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise RequestFailed(f"no connection: {one_line(str(error))}", None) from None
        except httpx.HTTPError as error:
            why = self.mask(one_line(str(error) or type(error).__name__))
            raise RequestFailed(f"the connection broke: {why}", 502) from None

    def failure(self, response: httpx.Response) -> RequestFailed:
        detail = one_line(self.mask(response.text)) or f"status {response.status_code}"
        return RequestFailed(detail, response.status_code, wait=retry_after(response.headers))


def _variable(*names: str) -> str:
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


def _bearer(token: str) -> dict[str, str]:
    return {"authorization": f"Bearer {token}"}
