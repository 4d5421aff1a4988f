"""The worker's own network settings: its upstream proxy, and the CAs that it trusts."""

import base64
import ipaddress
import os
import re
import ssl
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote_to_bytes

from loopeng.domain.hosts import HTTP_PORT, parse, split

_NAMES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_URL = re.compile(r"(?s)(?:(?P<scheme>[\w+]+)://)?(?:(?P<login>.*)@)?(?P<host>[^/]*).*")
# Each names a CA file: for OpenSSL and uv, requests, curl, pip, Node, git, cargo and npm.
BUNDLE_VARIABLES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT"),
    *("NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO", "npm_config_cafile"),
)
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")


@dataclass(frozen=True)
class UpstreamProxy:
    name: str
    port: int
    headers: list[tuple[bytes, bytes]] = field(repr=False)  # the login header for each request


def workers_proxy_variables(environ: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """Returns the worker's proxy variables: those with no password, and those that hold one."""
    found = {name: environ[name] for name in (*_NAMES, *map(str.upper, _NAMES)) if name in environ}
    secret = {name: value for name, value in found.items() if password_in(value)}
    return {name: value for name, value in found.items() if name not in secret}, secret


def password_in(url: str) -> str:
    """Returns the password in a proxy's URL as it is written, or "". The scheme is optional."""
    return _parts(url)["login"].partition(":")[2]


def proxy_for(
    environ: Mapping[str, str], name: str, port: int, *, is_tls: bool
) -> UpstreamProxy | None:
    """Returns the proxy that the worker uses for this host. ValueError if it cannot be used."""

    def value(variable: str) -> str:
        return environ.get(variable, environ.get(variable.upper(), "")).strip()

    variable = next(filter(value, ("https_proxy" if is_tls else "http_proxy", "all_proxy")), None)
    exceptions = value("no_proxy").lower().replace(",", " ").split()
    if not variable or any(_is_exception(entry, name, port) for entry in exceptions):
        return None
    url = _parts(value(variable))
    host = parse(url["host"], HTTP_PORT)
    if not host or url["scheme"].lower() not in ("", "http"):
        raise ValueError(f"the worker's {variable.upper()} must have the form http://HOST:PORT")
    user, _, password = url["login"].encode(errors="surrogateescape").partition(b":")
    login = base64.b64encode(unquote_to_bytes(user + b":" + password))
    return UpstreamProxy(*host, [(b"Proxy-Authorization", b"Basic " + login)] if user else [])


def _parts(url: str) -> dict[str, str]:
    found = _URL.fullmatch(url.strip())
    assert found  # every part is optional
    return found.groupdict("")


def _is_exception(entry: str, name: str, port: int) -> bool:
    """Whether an entry of NO_PROXY covers this host: `*`, an address or range, or a domain."""
    try:
        network = ipaddress.ip_network(entry, strict=False)
    except ValueError:
        domain, own_port = split(entry.lstrip("*."))
        is_within = f".{name}".endswith(f".{domain.removesuffix('.')}")
        return entry == "*" or (is_within and own_port in (None, port))
    try:
        return ipaddress.ip_address(name) in network
    except ValueError:
        return False


def trusted_authorities(environ: Mapping[str, str]) -> str:
    """Returns, as PEM, the CAs that OpenSSL uses and those in the worker's `BUNDLE_VARIABLES`.

    Only certificates are copied, because such a file may also hold a private key.
    """
    default = ssl.get_default_verify_paths()
    named = {"SSL_CERT_FILE": default.openssl_cafile, **environ}
    files = [Path(named[name]) for name in BUNDLE_VARIABLES if named.get(name)]
    for folder in filter(None, named.get("SSL_CERT_DIR", default.openssl_capath).split(os.pathsep)):
        with suppress(OSError):
            files += sorted(Path(folder).glob("????????.[0-9]"))  # OpenSSL reads only these names
    found: list[str] = []
    for file in dict.fromkeys(files):
        with suppress(OSError):
            found += _CERTIFICATE.findall(file.read_text("ascii", errors="replace"))
    return "".join(f"{certificate}\n" for certificate in dict.fromkeys(found))


@lru_cache(maxsize=1)  # parsing a system's authorities is slow, and each sandbox has a proxy
def client_context(authorities: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if authorities:
        context.load_verify_locations(cadata=authorities)
    return context
