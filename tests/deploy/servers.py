"""Real servers as a company runs them: with TLS, behind a pooler, or behind an HTTP proxy."""

import contextlib
import select
import shutil
import socket
import socketserver
import ssl
import subprocess
import threading

import psycopg

from tests.support.programs import need
from tests.support.servers import Postgres, Redis, Server, unprivileged


def make_certificate(folder):
    """Writes `server.key`, and `server.crt` for the name localhost, which is its own authority."""
    key, certificate = folder / "server.key", folder / "server.crt"
    request = "req -x509 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
    names = ["-addext", "subjectAltName=DNS:localhost"]
    argv = ["openssl", *request.split(), *names, "-keyout", key, "-out", certificate]
    subprocess.run(argv, check=True, capture_output=True)
    shutil.chown(key, folder.stat().st_uid)
    return certificate


class TlsPostgres(Postgres):
    """Refuses a connection without TLS."""

    def __init__(self):
        super().__init__()
        self.certificate = make_certificate(self.folder / "data")
        (self.folder / "data/pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 trust\n")

    def argv(self):
        return [*super().argv(), "--ssl=on"]


class TlsRedis(Redis):
    def __init__(self):
        super().__init__()
        self.certificate = make_certificate(self.folder)
        self.url = f"rediss://localhost:{self.port}/0?ssl_ca_certs={self.certificate}"

    def argv(self):
        tls = f"--port 0 --tls-port {self.port} --tls-auth-clients no"
        files = "--tls-cert-file server.crt --tls-key-file server.key"
        return [*super().argv(), *tls.split(), *files.split()]


class PgBouncer(Server):
    """Pools by transaction, and gives its sessions out in turn, so that a client meets them all."""

    def __init__(self, postgres):
        self._program = need("pgbouncer")
        super().__init__()
        (self.folder / "users").write_text('"loopeng" ""\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host={postgres.host} port={postgres.port}\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = trust\nauth_file = users\n"
            "pool_mode = transaction\ndefault_pool_size = 4\nserver_round_robin = 1\n"
        )

    def argv(self):
        return unprivileged(self._program, "pgbouncer.ini")

    def answers(self):
        with psycopg.connect(self.url("postgres")):
            return True

    def url(self, name):
        return f"postgresql://loopeng@127.0.0.1:{self.port}/{name}"


class Tinyproxy(Server):
    LOGIN = "worker:the-proxy-password"

    def __init__(self):
        self._program = need("tinyproxy")
        super().__init__()
        self.url = f"http://{self.LOGIN}@127.0.0.1:{self.port}"
        (self.folder / "settings").write_text(
            f"Listen 127.0.0.1\nPort {self.port}\nTimeout 60\nMaxClients 50\nLogLevel Connect\n"
            f"BasicAuth {self.LOGIN.replace(':', ' ')}\n"
        )

    def argv(self):
        return [self._program, "-d", "-c", "settings"]

    def answers(self):
        with socket.create_connection(("127.0.0.1", self.port)):
            return True

    @property
    def log(self):
        return (self.folder / "log").read_text()


@contextlib.contextmanager
def behind_tls(address, certificate):
    """Yields the `host:port` at which the plain server at `address` answers over TLS."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_suffix(".key"))
    host, _, port = address.rpartition(":")

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with (
                contextlib.suppress(OSError),
                context.wrap_socket(self.request, server_side=True) as client,
                socket.create_connection((host, int(port))) as server,
            ):
                other = {client: server, server: client}
                while data := (ready := select.select(list(other), [], [])[0][0]).recv(2**16):
                    other[ready].sendall(data)
                client.unwrap()

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as front:
        front.daemon_threads = True
        threading.Thread(target=front.serve_forever, daemon=True).start()
        try:
            yield f"localhost:{front.server_address[1]}"
        finally:
            front.shutdown()
