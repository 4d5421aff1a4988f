"""Loads LiteLLM, with the settings that a long-running service needs."""

import os
import warnings
from functools import cache
from typing import Any

_HARMLESS = ".* on TypedDict class .* `ReadOnly` qualifier"  # a Pydantic warning about LiteLLM


@cache
def litellm() -> Any:
    """Imports LiteLLM. That takes seconds, so it is delayed until a model is needed."""
    os.environ["LITELLM_MODE"] = "PRODUCTION"  # otherwise it loads any `.env` that it finds
    os.environ.setdefault("LITELLM_OFFLINE_MODE", "true")  # no price or tokenizer downloads
    warnings.filterwarnings("ignore", message=_HARMLESS)
    import httpx
    import litellm

    # The default client allows 100 connections, and a worker may have more runs than that.
    litellm.client_session = httpx.Client(limits=httpx.Limits(max_connections=None))
    litellm.suppress_debug_info = True  # otherwise it prints errors on standard output
    return litellm


@cache
def anthropic_client() -> Any:
    """Returns the shared client for Anthropic calls, for which LiteLLM ignores `client_session`."""
    from litellm.llms.custom_httpx.http_handler import HTTPHandler

    return HTTPHandler(client=litellm().client_session)
