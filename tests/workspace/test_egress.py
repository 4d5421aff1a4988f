import base64
import contextlib
import hashlib
import random
import socket
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from loopeng.domain.errors import ActionRequired
from loopeng.domain.hosts import HostRules
from loopeng.workspace.egress.proxy import EgressProxy
from tests.support.sites import Site, company_proxy, names_on_loopback, sites_authority
from tests.support.waiting import eventually

TOKEN = "Bearer not-a-real-token"
either_scheme = pytest.mark.parametrize("tls", [False, True], ids=["http", "https"])


class Served:
    """A proxy on a port of the loopback, served as a sandbox serves it."""

    def __init__(self, proxy, folder):
        self.proxy, self.callers, self.answers = proxy, [], []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._threads = ThreadPoolExecutor(64)
        self.port = self._listener.getsockname()[1]
        self._threads.submit(self._accept)

        def give(name, text):
            (folder / name).write_text(text)
            return folder / name

        self.variables = proxy.variables(self.port, give)
        self.trust = ssl.create_default_context(
            cafile=self.variables.get("SSL_CERT_FILE", folder / "sites.pem")
        )
        self.trust.verify_flags |= ssl.VERIFY_X509_STRICT
        self.client = httpx.Client(
            proxy=self.variables["HTTPS_PROXY"], verify=self.trust, trust_env=False, timeout=60
        )

    def _accept(self):
        while True:
            self.callers.append(caller := self._listener.accept()[0])
            self.answers.append(self._threads.submit(self._answer, caller))

    def _answer(self, caller):
        with caller, contextlib.suppress(OSError):
            self.proxy.answer(caller)

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=60)

    def tunnel(self, host, tls):
        connection = self.connect()
        connection.sendall(f"CONNECT {host} HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
        assert connection.recv(1000).startswith(b"HTTP/1.1 200 ")
        name = host.partition(":")[0]
        return self.trust.wrap_socket(connection, server_hostname=name) if tls else connection

    def send(self, text, connection=None):
        """Returns all that comes back until the proxy closes the connection."""
        with connection or self.connect() as connection:
            connection.sendall(text.encode("latin-1"))
            return connection.makefile("rb").read().decode()

    def end(self):
        for caller in self.callers:
            with contextlib.suppress(OSError):
                caller.shutdown(socket.SHUT_RDWR)
        for answer in self.answers:
            answer.result(20)  # less than any timeout that a test leaves the proxy waiting for

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self.end()
        self.client.close()
        self._listener.close()


@pytest.fixture(autouse=True)
def lookups(monkeypatch):
    return names_on_loopback(monkeypatch, "index.test", "other.test", "uncertified.test")


@pytest.fixture
def running():
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def site(running):
    return lambda *args, name="index.test", **keys: running(Site(*args, name=name, **keys))


@pytest.fixture
def serve(running, tmp_path):
    """Serves a proxy for `hosts`, listed as by a fleet file. `login` gets the credential."""
    (tmp_path / "sites.pem").write_text(sites_authority().certificate)
    worker = {"SSL_CERT_FILE": str(tmp_path / "sites.pem"), "SSL_CERT_DIR": "", "AUTH": TOKEN}

    def serve(*hosts, login=None, rules=None, **environ):
        listed = (*hosts, *([login] if login else []))
        rules = rules or HostRules(None, listed, listed, {login: "AUTH"} if login else {})
        return running(contextlib.closing(Served(EgressProxy(rules, worker | environ), tmp_path)))

    return serve


def get(url, host, *more):
    return "\r\n".join([f"GET {url} HTTP/1.1", f"Host: {host}", *more, "", ""])


@either_scheme
def test_a_listed_host_is_reached_and_gets_nothing_meant_for_the_proxy(site, serve, tls):
    index = site(tls=tls)
    served = serve(index.host)
    headers = {} if tls else {"Proxy-Authorization": "x", "Connection": "x-hop", "X-Hop": "1"}
    reply = served.client.get(f"{index.url}/a%20b?c=d", headers=headers | {"Authorization": "own"})
    [seen] = index.seen
    assert (reply.text, seen.path, seen.authorization) == ("hello", "/a%20b?c=d", ["own"])
    assert not {"Proxy-Authorization", "X-Hop"} & set(seen.headers)
    assert served.proxy.refused == {}


@pytest.mark.parametrize("line", ["GET http://{}/", "CONNECT {}"])
def test_an_unlisted_host_is_refused_by_name_and_not_even_looked_up(site, serve, lookups, line):
    other = site(name="other.test")
    served = serve("index.test")
    reply = served.send(f"{line.format(other.host)} HTTP/1.1\r\nHost: {other.host}\r\n\r\n")
    why = "it is not under `hosts` in the fleet file"
    assert reply.startswith(f"HTTP/1.1 403 loopeng refused {other.host}: {why}\r\n")
    assert reply.endswith(f"\r\n\r\nloopeng refused {other.host}: {why}\n")
    assert served.proxy.refused == {other.host: why}
    assert "other.test" not in lookups


@pytest.mark.parametrize("name", ["index.test", "localhost", "127.0.0.1", "[::ffff:7f00:1]"])
@pytest.mark.parametrize("line", ["GET http://{}/", "CONNECT {}"])
def test_a_loop_file_alone_cannot_open_the_workers_loopback(site, serve, name, line):
    index = site(name=name)
    served = serve(rules=HostRules())
    reply = served.send(f"{line.format(index.host)} HTTP/1.1\r\nHost: {index.host}\r\n\r\n")
    assert reply.startswith("HTTP/1.1 403 ")
    assert "is not public" in reply
    assert index.seen == []


def test_a_name_is_resolved_once_in_its_standard_spelling(site, serve, lookups):
    index = site()
    host = f"INDEX.Test.:{index.server_port}"
    reply = serve(login=index.host).send(get(f"http://{host}", host, "Connection: close"))
    assert reply.endswith("hello")
    assert (index.seen[0].headers["Host"], index.seen[0].authorization) == (index.host, [TOKEN])
    assert lookups.count("index.test") == 1


def test_what_a_command_calls_a_host_is_recorded_as_short_printable_text(serve):
    served = serve("index.test")
    odd = ["2130706433", "0x7f.1", "a%0d%0aX:1", "x" * 5000, "index.test:0", "[::1%25lo]", "a\\b"]
    for name in [*odd, *(f"host{number}.test" for number in range(30))]:
        assert served.send(get(f"http://{name}/", "x")).startswith("HTTP/1.1 403 ")
    refused = served.proxy.refused
    assert list(refused.values())[: len(odd)] == ["it is not a valid host name or address"] * 7
    assert len(refused) == 20
    assert all(len(host) <= 300 and host.isprintable() for host in refused)


@pytest.mark.parametrize(
    "text",
    [
        "\x16\x03\x01 no HTTP\r\n\r\n",
        "GET http://\xff\x1b[2J/ HTTP/1.1\r\nHost: x\r\n\r\n",
        get("/only-a-path", "HOST"),
        get("ftp://HOST/", "HOST"),
        get("http://HOST/", "HOST", "Host: other.test"),
        get("http://HOST/", "HOST", "Content-Length: 1", "Content-Length: 2"),
        get("http://HOST/", "HOST", "Content-Length: 5", "Transfer-Encoding: chunked"),
    ],
)
def test_a_malformed_or_ambiguous_request_is_not_forwarded(site, serve, text):
    index = site()
    reply = serve(login=index.host).send(text.replace("HOST", index.host))
    assert reply.startswith("HTTP/1.1 400 ")
    assert index.seen == []


@either_scheme
def test_only_get_and_head_carry_the_credential_on_one_connection(site, serve, tls):
    index = site(tls=tls)
    served = serve(login=index.host)
    methods = ["GET", "DELETE", "HEAD", "POST", "PUT", "TRACE", "OPTIONS", "GET"]
    for method in methods:
        served.client.request(method, index.url, headers={"Authorization": "own"})
    assert [seen.authorization for seen in index.seen] == [
        [TOKEN if method in ("GET", "HEAD") else "own"] for method in methods
    ]
    assert len(served.callers) == len({seen.connection for seen in index.seen}) == 1


def test_a_credential_cannot_be_turned_into_a_write(site, serve):
    index = site(lambda request: request.reply(headers={"Set-Cookie": "session=1"}), tls=True)
    reply = serve(login=index.host).client.get(index.url, headers={"X-HTTP-Method-Override": "PUT"})
    assert "X-HTTP-Method-Override" not in index.seen[0].headers
    assert "Set-Cookie" not in reply.headers


def test_a_body_that_the_host_ignores_cannot_capture_the_next_requests_credential(site, serve):
    index = site(lambda request: request.reply(), tls=True)
    served = serve(login=index.host)
    served.client.request("GET", index.url, content=b"PUT /upload HTTP/1.1\r\nX-Rest: ")
    served.client.get(f"{index.url}/next")
    assert [(seen.method, seen.path) for seen in index.seen if seen.authorization] == [
        ("GET", "/next")
    ]


@either_scheme
@pytest.mark.parametrize(
    ("url", "host", "status"), [("/", "other.test", 403), ("https://other.test/", None, 400)]
)
def test_each_request_in_a_tunnel_must_name_the_tunnels_host(site, serve, tls, url, host, status):
    index = site(tls=tls)
    served = serve(login=index.host)
    requests = get("/first", index.host) + get(url, host or index.host)
    reply = served.send(requests, served.tunnel(index.host, tls))
    assert f"helloHTTP/1.1 {status} " in reply
    assert [(seen.path, seen.authorization) for seen in index.seen] == [("/first", [TOKEN])]


@either_scheme
def test_a_redirect_to_another_host_does_not_carry_the_credential(site, serve, tls):
    other = site(tls=tls, name="other.test")
    index = site(lambda request: request.reply(302, b"", {"Location": other.url}), tls=tls)
    reply = serve(other.host, login=index.host).client.get(index.url, follow_redirects=True)
    assert reply.text == "hello"
    assert (index.seen[0].authorization, other.seen[0].authorization) == ([TOKEN], [])


@pytest.mark.parametrize(
    ("name", "environ"), [("uncertified.test", {}), ("index.test", {"SSL_CERT_FILE": "/missing"})]
)
def test_a_host_whose_certificate_is_not_verified_gets_no_request(site, serve, name, environ):
    index = site(tls=True, name=name)
    served = serve(login=index.host, **environ)
    served.proxy.try_credentials()
    assert served.client.get(index.url).status_code == 502
    assert "its certificate was not verified" in served.proxy.refused[index.host]
    assert index.seen == []


def test_a_host_that_is_down_unknown_or_not_http_is_recorded_with_the_reason(site, serve, running):
    unused = running(socket.socket())
    unused.bind(("127.0.0.1", 0))
    down = f"index.test:{unused.getsockname()[1]}"
    babbling = site(lambda request: request.wfile.write(b"220 ready\r\n\r\n"))
    served = serve(down, "unknown.test", babbling.host)
    for host in (down, "unknown.test", babbling.host):
        assert served.client.head(f"http://{host}").status_code == 502
    assert {host: why.partition(" (")[0] for host, why in served.proxy.refused.items()} == {
        down: "the connection failed",
        "unknown.test:80": "its name was not resolved",
        babbling.host: "it sent no valid HTTP response",
    }


@pytest.mark.parametrize("way", ["plain", "tunnel", "read"])
@pytest.mark.parametrize("chunked", [False, True])
def test_large_bodies_pass_both_ways_unchanged(site, serve, way, chunked):
    index = site(tls=way != "plain")
    served = serve(login=index.host) if way == "read" else serve(index.host)
    body = random.Random(1).randbytes(12_000_000)
    reply = served.client.post(index.url, content=iter([body[:9], body[9:]]) if chunked else body)
    assert hashlib.sha256(reply.content).digest() == hashlib.sha256(body).digest()


@either_scheme
@pytest.mark.parametrize("is_complete", [True, False])
def test_a_response_streams_and_one_that_breaks_off_is_seen_to(site, serve, tls, is_complete):
    has_first = threading.Event()

    def respond(request):
        request.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n")
        has_first.wait()
        request.wfile.write(b"1\r\nb\r\n" + b"0\r\n\r\n" * is_complete)
        request.close_connection = True

    index = site(respond, tls=tls)
    with serve(login=index.host).client.stream("GET", index.url) as reply:
        parts = reply.iter_raw()
        assert next(parts) == b"a"
        has_first.set()
        with contextlib.nullcontext() if is_complete else pytest.raises(httpx.RemoteProtocolError):
            assert list(parts) == [b"b"]


def test_a_client_that_expects_100_continue_is_told_to_go_on(site, serve):
    index = site()
    served = serve(index.host)
    connection = served.connect()
    head = get(index.url, index.host, "Content-Length: 2", "Expect: 100-continue")
    connection.sendall(head.replace("GET", "PUT").encode())
    assert connection.recv(1000).startswith(b"HTTP/1.1 100 ")
    reply = served.send("ab" + get(index.url, index.host, "Connection: close"), connection)
    assert "\r\n\r\nabHTTP/1.1 200 " in reply


def test_a_connection_that_the_host_closed_while_idle_is_opened_again(site, serve):
    closed = threading.Semaphore(0)

    def respond(request):
        request.reply()
        request.connection.shutdown(socket.SHUT_RDWR)
        closed.release()

    index = site(respond)
    served = serve(index.host)
    for _ in range(2):
        assert served.client.get(index.url).text == "hello"
        closed.acquire()
    assert len(served.callers) == 1


def test_a_tunnel_keeps_bytes_sent_early_and_passes_on_a_half_close(serve, running):
    listener = running(socket.create_server(("127.0.0.1", 0)))
    host = f"index.test:{listener.getsockname()[1]}"
    connection = running(serve(host).connect())
    connection.sendall(f"CONNECT {host} HTTP/1.0\r\n\r\nearly".encode())
    connection.shutdown(socket.SHUT_WR)
    with listener.accept()[0] as remote:
        remote.sendall(remote.makefile("rb").read().upper())
    assert connection.makefile("rb").read().endswith(b"\r\n\r\nEARLY")


@pytest.mark.parametrize("line", ["GET http://{}/", "GET https://{}/", "CONNECT {}"])
def test_ending_the_sandbox_closes_a_connection_to_a_silent_host(serve, running, line):
    listener = running(socket.create_server(("127.0.0.1", 0)))
    host = f"index.test:{listener.getsockname()[1]}"
    served = serve(host)
    request = f"{line.format(host)} HTTP/1.1\r\nHost: {host}\r\n\r\nx"
    running(served.connect()).sendall(request.encode())
    remote = running(listener.accept()[0])
    assert remote.recv(1)
    eventually(lambda: served.answers)
    served.end()
    remote.settimeout(60)
    remote.makefile("rb").read()  # returns only when the proxy has closed its end
    assert served.proxy.refused == {}


def test_ending_the_sandbox_does_not_wait_for_a_name_server(serve, running, monkeypatch):
    served = serve("index.test")
    connection, asked, answered = running(served.connect()), threading.Event(), threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: (asked.set(), answered.wait()))
    try:
        connection.sendall(get("http://index.test/", "index.test").encode())
        asked.wait()
        eventually(lambda: served.answers)
        served.end()
    finally:
        answered.set()
    assert served.proxy.refused == {}


@either_scheme
@pytest.mark.parametrize("status", [200, 401, 403, 404])
def test_only_a_401_marks_a_credential_as_rejected(site, serve, tls, status):
    index = site(lambda request: request.reply(status), tls=tls)
    tried, used = serve(login=index.host), serve(login=index.host)
    tried.proxy.try_credentials()
    assert [(seen.path, seen.authorization) for seen in index.seen] == [("/", [TOKEN])]
    used.client.post(index.url)
    assert used.proxy.rejected == {}
    used.client.get(index.url)
    expected = {index.host: "AUTH"} if status == 401 else {}
    assert tried.proxy.rejected == used.proxy.rejected == expected


def test_a_credential_does_not_open_a_host_that_the_loop_does_not_allow(site, serve):
    index = site(tls=True)
    served = serve(rules=HostRules((), None, (index.host,), {index.host: "AUTH"}))
    served.proxy.try_credentials()
    assert served.proxy.refused == {}
    with pytest.raises(httpx.ProxyError, match=r"403 .* not under `allow\.hosts`"):
        served.client.get(index.url)
    assert index.seen == []


@pytest.mark.parametrize("value", [None, " ", "Bearer abc\r\nX: 1", "Bearer abc\xe9"])
def test_a_missing_or_invalid_credential_is_refused_without_showing_it(value):
    with pytest.raises(
        ActionRequired, match=r"AUTH, the credential for index\.test, is not"
    ) as error:
        EgressProxy(HostRules(credentials={"index.test": "AUTH"}), {"AUTH": value} if value else {})
    assert "abc" not in str(error.value)


@pytest.mark.parametrize("way", ["plain", "tunnel", "read"])
def test_the_workers_proxy_is_the_way_out_even_for_names_only_it_resolves(
    site, serve, running, monkeypatch, way
):
    names_on_loopback(monkeypatch)
    company = running(company_proxy("Basic " + base64.b64encode(b"me:p@ss").decode()))
    index = site(tls=way != "plain")
    variable = {"http_proxy" if way == "plain" else "HTTPS_PROXY": f"me:p%40ss@{company.host}"}
    served = serve(index.host, login=index.host if way == "read" else None, **variable)
    assert served.client.get(index.url).text == "hello"
    assert [seen.path for seen in company.seen] == [index.host if index._tls else f"{index.url}/"]
    assert index.seen[0].authorization == [TOKEN] * (way == "read")
    assert "Proxy-Authorization" not in index.seen[0].headers


def test_no_proxy_and_the_address_rule_apply_before_the_workers_proxy(site, serve, running):
    company, index, other = running(company_proxy()), site(), site(name="other.test")
    rules = HostRules(private=(index.host,))
    served = serve(rules=rules, ALL_PROXY=company.url, NO_PROXY="index.test")
    assert [served.client.get(one.url).status_code for one in (index, other)] == [200, 403]
    assert company.seen == other.seen == []


@pytest.mark.parametrize("line", ["GET http://{}/", "CONNECT {}"])
@pytest.mark.parametrize(
    ("scheme", "why"), [("http", "proxy answered 407"), ("socks5", "must have the form http://")]
)
def test_a_workers_proxy_that_cannot_be_used_is_named(site, serve, running, line, scheme, why):
    company, index = running(company_proxy("Basic other")), site()
    served = serve(index.host, all_proxy=f"{scheme}://me:hunter2@{company.host}")
    reply = served.send(f"{line.format(index.host)} HTTP/1.1\r\nHost: {index.host}\r\n\r\n")
    assert reply.startswith("HTTP/1.1 502 ")
    assert why in served.proxy.refused[index.host]
    assert "hunter2" not in reply


def test_the_sandboxs_own_loopback_bypasses_the_proxy_unless_it_is_listed(serve):
    assert serve("index.test").variables["NO_PROXY"] == "localhost,127.0.0.1,::1"
    assert serve("localhost:8443", "[::1]").variables["no_proxy"] == "127.0.0.1"


def test_the_bundle_holds_every_authority_of_the_worker_and_no_key(serve, tmp_path):
    extra = serve(login="index.test").proxy._authority.certificate
    key = "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n"
    (tmp_path / "extra.pem").write_text(key + extra)
    served = serve(login="index.test", NODE_EXTRA_CA_CERTS=str(tmp_path / "extra.pem"))
    bundle = (tmp_path / "authorities.pem").read_text()
    assert served.variables["NODE_EXTRA_CA_CERTS"] == str(tmp_path / "authorities.pem")
    assert bundle.endswith(sites_authority().certificate + extra)
    assert bundle.count("-----BEGIN") == 3


def test_without_credentials_no_file_is_written_and_cryptography_is_not_imported():
    program = """
import sys
from loopeng.domain.hosts import HostRules
from loopeng.workspace.egress.proxy import EgressProxy
EgressProxy(HostRules()).variables(1, None)
assert "cryptography" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
