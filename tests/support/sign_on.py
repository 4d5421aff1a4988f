"""An OpenID Connect provider on loopback, in a process and an environment of its own."""

import contextlib
import subprocess
import sys
from pathlib import Path

import httpx

# Its last release for Python 3.11 does not work with the Authlib that loopeng needs.
_PACKAGES = "--with", "oidc-provider-mock==0.3.4", "--with", "authlib==1.6.12"

GROUPS = {
    "platform": {"role": "admin"},
    "staff": "viewer",
    "pay-devs": {"role": "reviewer", "teams": ["payments"]},
}


class Provider:
    def __init__(self, url):
        self.url = url
        self.entry = {
            "issuer": url,
            "client_id": "loopeng",
            "client_secret": "SSO_SECRET",
            "groups": GROUPS,
        }

    def set_user(self, name, **claims):
        """The claims also replace the ID token's own, such as `aud`."""
        claims = {"email": f"{name}@acme.example", **claims}
        httpx.put(f"{self.url}/users/{name}", json=claims).raise_for_status()


@contextlib.contextmanager
def provider():
    script = Path(__file__).with_name("sign_on_server.py")
    uv = Path(sys.executable).with_name("uv"), "run", "--quiet", "--isolated", "--no-project"
    command = [*uv, "--python", sys.executable, *_PACKAGES, "python", "-P", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield Provider(f"http://127.0.0.1:{int(server.stdout.readline())}")
        finally:
            server.terminate()
