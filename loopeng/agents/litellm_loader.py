"""Loads LiteLLM, with the settings that a long-running service needs."""

import contextlib
import gc
import json
import os
import warnings
from collections.abc import Iterator
from contextvars import ContextVar
from functools import cache
from typing import Any

_HARMLESS = ".* on TypedDict class .* `ReadOnly` qualifier"  # a Pydantic warning about LiteLLM
_body: ContextVar[dict[str, Any]] = ContextVar("body")


@cache
def litellm() -> Any:
    """Imports LiteLLM. That takes seconds, so it is delayed until a model is needed."""
    os.environ["LITELLM_MODE"] = "PRODUCTION"  # otherwise it loads any `.env` that it finds
    os.environ.setdefault("LITELLM_OFFLINE_MODE", "true")  # no price or tokenizer downloads
    warnings.filterwarnings("ignore", message=_HARMLESS)
    with _never_collected():
        import httpx
        import litellm
        from litellm.integrations.custom_logger import CustomLogger

    # The default client allows 100 connections, and a worker may have more runs than that.
    litellm.client_session = httpx.Client(limits=httpx.Limits(max_connections=None))
    litellm.suppress_debug_info = True  # otherwise it prints errors on standard output

    class BodyReader(CustomLogger):  # type: ignore[misc]
        def log_post_api_call(self, kwargs: Any, *_: Any, **__: Any) -> None:
            with contextlib.suppress(LookupError, ValueError, TypeError, RecursionError):
                _body.get().update(json.loads(kwargs["original_response"]))

    litellm.input_callback.append(BodyReader())
    return litellm


@contextlib.contextmanager
def _never_collected() -> Iterator[None]:
    """Hides all objects that exist at the end of the block from the garbage collector.

    LiteLLM's modules stay until the process exits. Searching them for cycles would take seconds.
    """
    gc.disable()
    try:
        yield
        gc.freeze()
    finally:
        gc.enable()


@contextlib.contextmanager
def last_body() -> Iterator[dict[str, Any]]:
    """Yields a dict that gets the JSON of the reply to this thread's call, as it was sent."""
    token = _body.set({})
    try:
        yield _body.get()
    finally:
        _body.reset(token)


@cache
def own_client() -> Any:
    """Returns the shared client in the form for vendors where LiteLLM ignores `client_session`."""
    from litellm.llms.custom_httpx.http_handler import HTTPHandler

    return HTTPHandler(client=litellm().client_session)
