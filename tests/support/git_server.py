"""Git's own HTTP backend, behind a password."""

import base64
import contextlib
import http.server
import os
import subprocess
import threading

LOGIN = "bot:the-git-password"
SILENT = "silent"


@contextlib.contextmanager
def serving_git(folder, login=LOGIN, troubles=None, replies=None):
    """Yields the `host:port` at which the repositories in `folder` are served.

    With no `login` they are public. `troubles` is read at each request. It maps a part of a path
    or a query to a status, or to SILENT, which keeps the connection open while the entry is there.
    `replies` is a list that gets the path and the content of each reply.
    """
    troubles, has_ended = {} if troubles is None else troubles, threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def trouble(self):
            return next((one for part, one in list(troubles.items()) if part in self.path), None)

        def do_GET(self):
            while self.trouble() == SILENT and not has_ended.wait(0.1):
                pass
            if status := self.trouble():
                self.wfile.write(
                    f"HTTP/1.0 {status} No\r\nWWW-Authenticate: Basic\r\n\r\n".encode()
                )
                return
            wanted = login and f"Basic {base64.b64encode(login.encode()).decode()}"
            if wanted and self.headers["Authorization"] != wanted:
                self.wfile.write(b"HTTP/1.0 401 No\r\nWWW-Authenticate: Basic\r\n\r\n")
                return
            path, _, query = self.path.partition("?")
            request = {
                "GIT_PROJECT_ROOT": str(folder),
                "GIT_HTTP_EXPORT_ALL": "1",
                "REMOTE_USER": "bot",
                "REQUEST_METHOD": self.command,
                "PATH_INFO": path,
                "QUERY_STRING": query,
                "CONTENT_TYPE": self.headers.get("Content-Type", ""),
                "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
                "HTTP_GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            }
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            answer = subprocess.check_output(
                ["git", "http-backend"], input=body, env=os.environ | request
            )
            if replies is not None:
                replies.append((self.path, answer))
            self.wfile.write(b"HTTP/1.0 200 OK\r\n" + answer)

        do_POST = do_GET

    class Server(http.server.ThreadingHTTPServer):
        request_queue_size = 256

        def handle_error(self, *_):
            """A client has given up."""

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            has_ended.set()
            server.shutdown()
