"""Sends an agent CLI's request to its model's real endpoint, with the real key."""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping

import httpx

from loopeng.agents.clis.formats.base import ApiFormat, Json
from loopeng.agents.failures import Kind, RequestFailed
from loopeng.agents.litellm_loader import litellm
from loopeng.agents.provider import NO_KEY, Provider
from loopeng.domain.text import one_line
from loopeng.workspace.secrets import Secrets

_CONNECT_SECONDS = 30


class Upstream:
    """The model's real endpoint and key, chosen as LiteLLM does for the built-in agent."""

    def __init__(self, provider: Provider, api: ApiFormat) -> None:
        given = provider.entry.api_base
        if api.VENDOR == "anthropic":
            base = given or _variable("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL")
            base = (base or "https://api.anthropic.com").rstrip("/").removesuffix(api.PATH)
            base = base.removesuffix("/v1") + "/v1"
            key = provider.key or _variable("ANTHROPIC_API_KEY")
            token = _variable("ANTHROPIC_AUTH_TOKEN")
            bearer = {"authorization": f"Bearer {token}"}
            self._auth = bearer if token and not key else {"x-api-key": key or NO_KEY}
        else:
            base = given or _variable("OPENAI_BASE_URL", "OPENAI_API_BASE")
            base = (base or "https://api.openai.com/v1").rstrip("/")
            key, token = provider.key or _variable("OPENAI_API_KEY"), ""
            self._auth = {"authorization": f"Bearer {key or NO_KEY}"}
        self._url = base + api.PATH
        self._timeout = httpx.Timeout(
            provider.timeout, connect=min(provider.timeout, _CONNECT_SECONDS)
        )
        self._headers = provider.entry.typed_params.get("extra_headers", {})
        self.mask = Secrets({} if key == NO_KEY else {"the key": key or token}).mask

    @contextlib.contextmanager
    def post(self, request: Json, headers: Mapping[str, str]) -> Iterator[httpx.Response]:
        """Sends the request. Raises `RequestFailed` if the connection fails at any point."""
        try:
            with litellm().client_session.stream(
                "POST",
                self._url,
                content=json.dumps(request),
                headers={
                    **headers,
                    **self._headers,
                    **self._auth,
                    "content-type": "application/json",
                },
                timeout=self._timeout,
            ) as response:
                yield response
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise RequestFailed(f"no connection: {error}", Kind.NO_CONNECTION) from None
        except httpx.HTTPError as error:
            why = self.mask(one_line(str(error) or type(error).__name__))
            kind = Kind.SILENT if isinstance(error, httpx.TimeoutException) else Kind.BROKEN
            raise RequestFailed(f"the connection broke: {why}", kind) from None


def _variable(*names: str) -> str:
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")
