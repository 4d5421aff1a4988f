"""Downloads LFS objects anonymously through a proxy, with the batch API of Git LFS.

This is used for untrusted servers. The git-lfs program bypasses its proxy for loopback addresses,
so such a server could redirect it to the worker's own ports.
"""

import os
from collections.abc import Mapping
from pathlib import Path

import httpx
from pydantic import BaseModel, ValidationError

from loopeng.domain.origins import Origin
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.egress.upstream import client_context, trusted_authorities
from loopeng.workspace.fetcher import failure

_MEDIA_TYPE = "application/vnd.git-lfs+json"
_BATCH = 100
_MAX_REPLY_BYTES = 4 * 1024 * 1024
_READ_TIMEOUT_SECONDS = 30


class _Action(BaseModel):
    href: str
    header: dict[str, str] | None = None


class _Object(BaseModel):
    oid: str
    actions: dict[str, _Action] | None = None


class _Reply(BaseModel):
    objects: list[_Object]


def download(
    sizes: Mapping[str, int],
    origin: Origin,
    endpoint: str,
    proxy: str,
    folder: Path,
    deadline: Deadline,
) -> None:
    """Writes each object that the server has to `folder`, named by its id. It checks no hash."""
    client = httpx.Client(
        proxy=proxy,
        verify=client_context(trusted_authorities(os.environ)),
        trust_env=False,
        follow_redirects=True,
        timeout=_READ_TIMEOUT_SECONDS,
    )

    def save(request: httpx.Request, name: str, largest: int) -> Path:
        response = deadline.wait_for(lambda: client.send(request, stream=True))
        with (folder / name).open("wb") as file:
            if not response.is_success:
                raise failure(origin, f"it answered {response.status_code}")
            for chunk in response.iter_bytes():
                deadline.check()
                if file.tell() + len(chunk) > largest:
                    break
                file.write(chunk)
        response.close()
        return folder / name

    wanted = [{"oid": oid, "size": size} for oid, size in sizes.items()]
    headers = {"Accept": _MEDIA_TYPE, "Content-Type": _MEDIA_TYPE}
    try:
        for start in range(0, len(wanted), _BATCH):
            body = {"operation": "download", "objects": wanted[start : start + _BATCH]}
            url = f"{endpoint}/objects/batch"
            request = client.build_request("POST", url, json=body, headers=headers)
            reply = save(request, "reply", _MAX_REPLY_BYTES).read_bytes()
            for one in _Reply.model_validate_json(reply).objects:
                if one.oid in sizes and (action := (one.actions or {}).get("download")):
                    request = client.build_request("GET", action.href, headers=action.header)
                    save(request, one.oid, sizes[one.oid])
    except (ValidationError, httpx.InvalidURL, UnicodeError):
        raise failure(origin, "its reply is not valid for Git LFS") from None
    except httpx.HTTPError as error:
        raise failure(origin, str(error) or type(error).__name__) from None
    finally:
        client.close()
