"""A stand-in for GitHub's REST API, over real repositories on disk.

It holds every request and reply to GitHub's OpenAPI description, and a mismatch fails the test when
the stand-in stops. What the description does not say, such as a refusal's words, is our reading.
"""

import re
import secrets
import shutil
import tempfile
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from loopeng.domain.text import digest
from tests.support import github_description
from tests.support.forge_server import BOT, Listener, Reply, error
from tests.support.github_operations import OPERATIONS, Call
from tests.support.github_repository import GitHubRepository, Refusal

PREFIX = "/api/v3"


def rate_limit(seconds):
    """For `fail`: the hour's requests are spent."""
    now = int(time.time())
    headers = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": now + seconds}
    return error(403, "API rate limit exceeded", headers)


class Storage(Listener):
    """The other host, where GitHub keeps logs."""

    def __init__(self, host):
        super().__init__(host)
        self._texts = []

    def keep(self, text):
        self._texts.append(text)
        return f"{self.url}/{len(self._texts) - 1}"

    def answer(self, request):
        return Reply(200, self._texts[int(request.path[1:])].encode())


class GitHub(Listener):
    """Any process can call its API. People act in the process that started it."""

    def __init__(self, host="127.0.0.1", page=100):
        self._operations = github_description.operations(tuple(sorted(OPERATIONS)))
        super().__init__(host)
        self.api, self.page = self.url + PREFIX, page
        self.token = f"ghp_{secrets.token_hex(18)}"
        self.logins = {self.token: BOT}
        self.app = None
        self.mismatches = []
        self.not_modified = 0
        self.counted = []  # what counts against a token's hourly limit: all but the 304s
        self.lock = threading.RLock()
        self.storage = Storage(host)
        self._folder = Path(tempfile.mkdtemp(prefix="loopeng-test-"))
        self._repos = {}
        self._postman = ThreadPoolExecutor(1)

    def __enter__(self):
        self.storage.__enter__()
        return super().__enter__()

    def __exit__(self, *_):
        super().__exit__()
        self.storage.__exit__()
        self._postman.shutdown(cancel_futures=True)
        shutil.rmtree(self._folder)
        assert not self.mismatches, "\n".join(self.mismatches)

    def host(self, local, name=None):
        """A repository with the branches of `local`, which gets it as its `origin`."""
        name = name or f"shop{len(self._repos)}"
        repo = GitHubRepository(self, local, name, self._folder / "acme" / f"{name}.git")
        self._repos[repo.name.lower()] = repo
        return repo

    def add_app(self, number, slug):
        """Returns the App's private key."""
        key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
        self.app = {"id": str(number), "slug": slug, "key": key.public_key(), "is_installed": True}
        form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
        return key.private_bytes(*form, serialization.NoEncryption()).decode()

    def new_app_token(self):
        token = f"ghs_{secrets.token_hex(18)}"
        self.logins[token] = f"{self.app['slug']}[bot]"
        return token

    def deliver(self, webhook):
        """Once, as GitHub does, whether or not anybody listens."""
        webhook.extensions["timeout"] = httpx.Timeout(10).as_dict()
        transport = httpx.HTTPTransport(verify=False)
        self._postman.submit(lambda: transport.handle_request(webhook).close())

    def answer(self, request):
        try:
            with self.lock:
                return self._checked_answer(request)
        except Exception:
            self.mismatches.append(f"{request.method} {request.target}\n{traceback.format_exc()}")
            return error(400, "This does not fit the description")

    def _checked_answer(self, request):
        assert request.path.startswith(PREFIX)
        if request.path == f"{PREFIX}/rate_limit":  # as a server without limits answers
            return error(404, "Rate limiting is not enabled.")
        path, query = request.path.removeprefix(PREFIX), request.query
        matches = (
            (op, re.fullmatch(op.pattern, f"{request.method} {path}")) for op in self._operations
        )
        operation, blanks = next(((op, m) for op, m in matches if m), (None, None))
        assert operation, "there is no such operation, or the stand-in lacks it"
        if not operation.name.startswith("apps/"):  # these are sent as the App, with no token
            self.counted.append(request)
        cursor = query.pop("after", None)  # not described: only a `link` header gives it
        given = operation.arguments(blanks.groupdict() | query) | operation.body(request.body)
        try:
            login = self._login(request, operation.name.startswith("apps/"))
            repo = self._repos.get(f"{given.get('owner')}/{given.get('repo')}".lower())
            if "repo" in given and not repo:
                raise Refusal(404, "Not Found")
            call = Call(self, repo, login, path, query, given, cursor and int(cursor))
            reply = OPERATIONS[operation.name](call)
        except Refusal as refusal:
            reply = refusal.reply
        reply = reply if isinstance(reply, Reply) else Reply(200, reply)
        content = operation.reply(reply.status, reply.content)
        if (request.method, reply.status) != ("GET", 200):
            return Reply(reply.status, content, reply.headers)
        # An ETag holds for one token only. A pull request includes its repository's `pushed_at`.
        pushes = operation.name in ("pulls/get", "pulls/list") and repo.pushes()
        etag = f'"{digest(content, reply.headers, request.headers["authorization"], pushes)}"'
        if request.headers.get("if-none-match") == etag:
            self.not_modified += 1
            self.counted[:] = (one for one in self.counted if one is not request)
            return Reply(304, b"")
        return Reply(200, content, reply.headers | {"etag": etag})

    def _login(self, request, needs_app):
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        if not needs_app:
            if token not in self.logins:
                raise Refusal(401, "Bad credentials")
            return self.logins[token]
        try:
            claims = jwt.decode(token, self.app["key"], ["RS256"], issuer=self.app["id"])
        except jwt.PyJWTError:
            raise Refusal(401, "A JSON web token could not be decoded") from None
        assert claims["iat"] <= time.time() < claims["exp"] <= time.time() + 600
        return None
