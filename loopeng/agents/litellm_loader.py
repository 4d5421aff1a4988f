"""LiteLLM, loaded so that it does nothing behind our back."""

import os
import warnings
from functools import cache
from typing import Any

_HARMLESS = ".* on TypedDict class .* `ReadOnly` qualifier"  # Pydantic says it of LiteLLM's types


@cache
def litellm() -> Any:
    """The import takes seconds, so only a run that calls a model pays for it."""
    os.environ["LITELLM_MODE"] = "PRODUCTION"  # or it loads whatever `.env` it finds
    os.environ.setdefault("LITELLM_OFFLINE_MODE", "true")  # or it fetches prices and tokenizers
    warnings.filterwarnings("ignore", message=_HARMLESS)
    import httpx
    import litellm

    # The usual client holds 100 calls at most, and a worker may have more runs waiting.
    litellm.client_session = httpx.Client(limits=httpx.Limits(max_connections=None))
    litellm.suppress_debug_info = True  # or errors print on standard output
    return litellm


@cache
def anthropic_client() -> Any:
    """That path takes no notice of `client_session`."""
    from litellm.llms.custom_httpx.http_handler import HTTPHandler

    return HTTPHandler(client=litellm().client_session)
