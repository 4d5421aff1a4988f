"""The certificate authorities that the worker trusts."""

import os
import re
import ssl
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

# Each names a file of authorities: for OpenSSL and uv, requests, curl, pip, Node, git, cargo, npm.
BUNDLE_VARIABLES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT"),
    *("NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO", "npm_config_cafile"),
)
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")


def trusted_authorities(environ: Mapping[str, str]) -> str:
    """Returns as PEM those that OpenSSL would use, and those that the worker gives other tools.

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
