"""A repository's `forge` in the fleet file, and the defaults that come from its URL."""

import re
from collections.abc import Iterator
from typing import Annotated, Literal, get_args

from loopeng.domain.errors import ActionRequired
from loopeng.domain.schema import Error, Section
from loopeng.domain.values import Text, Variable, matching, parsed

# Every kind but `git` has a folder of the same name in `forges/`.
ForgeKind = Literal["github", "gitea", "git"]
HOSTED_KINDS = tuple(kind for kind in get_args(ForgeKind) if kind != "git")

_NAME = r"(?!\.+/)[\w.-]+/(?!\.+$)[\w.-]+"
_ADDRESS = re.compile(
    r"(?P<scheme>[\w+]+)://([^/]*@)?(?P<host>\[[^]]*\]|[^/:]*)(?P<port>:\d+)?(?P<path>/.*)"
    r"|([^/:]*@)?(?P<scp_host>[^/:]+):.*"
)


class App(Section):
    """A GitHub App."""

    EXAMPLE = "app: {id: 123456, key: GITHUB_APP_KEY}"

    id: Annotated[str, matching(r"[\w.]+", "give the App's ID or its client ID"), parsed(str)]
    key: Variable


class ForgeEntry(Section):
    EXAMPLE = "forge: {kind: github, token: GITHUB_TOKEN, webhook_secret: SHOP_HOOK}"

    kind: ForgeKind
    token: Variable | None = None
    app: App | None = None
    webhook_secret: Variable | None = None
    api: Annotated[Text, matching(r"https?://[^\s@?#]+", "give an http(s) URL")] | None = None
    repo: Annotated[Text, matching(_NAME, "write it as OWNER/NAME")] | None = None

    def conflicts(self) -> Iterator[Error]:
        if self.kind == "git":
            for key in self.model_fields_set & {"token", "app", "api"}:
                yield (key,), "plain git has no API; remove this key, or change `kind`"
        elif self.app and self.kind != "github":
            yield ("app",), "only GitHub has Apps; give `token` instead"
        elif self.app and self.token:
            yield ("app",), "give either `token` or `app`, not both"
        elif not self.app and not self.token:
            yield ("kind",), "add `token`, with the name of the variable that holds one"

    @property
    def variables(self) -> tuple[str, ...]:
        """The names of the variables that hold its secrets."""
        key = self.app.key if self.app else None
        return tuple(filter(None, [self.token, key, self.webhook_secret]))

    def repo_at(self, url: str) -> str:
        """Returns the repository's OWNER/NAME."""
        path = re.sub(r"^[\w+]+://[^/]*|^[^/:]+:", "", url)
        name = self.repo or "/".join(re.sub(r"/*(\.git)?/*$", "", path).split("/")[-2:])
        if not re.fullmatch(_NAME, name):
            raise ActionRequired(f"{url} does not end in OWNER/NAME; set `repo` under `forge`")
        return name


def site_of(url: str) -> tuple[str, str]:
    """Returns the host of a git URL, and the address of the forge's web site."""
    address = _ADDRESS.fullmatch(url)
    host = address and (address["host"] or address["scp_host"] or "").lower()
    if not address or not host:
        raise ActionRequired(f"{url} names no host; give the API's address as `api` under `forge`")
    if address["scheme"] not in ("http", "https"):
        return host, f"https://{host}"  # the SSH port is not the API's port
    prefix = "/".join(address["path"].rstrip("/").split("/")[:-2])
    return host, f"{address['scheme']}://{host}{address['port'] or ''}{prefix}"
