"""Serves the routes."""

import socket

import uvicorn

from loopeng.domain.errors import ActionRequired
from loopeng.service.context import Service
from loopeng.web.access import stored_token
from loopeng.web.app import create_app


class WebServer:
    def __init__(self, service: Service, host: str, port: int) -> None:
        """Binds the port at once, so that a port in use is reported before anything starts."""
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._socket = socket.create_server((host, port), family=family)
        except OSError as error:
            why = str(error.strerror).partition(" (")[0]
            raise ActionRequired(
                f"cannot listen on {host}:{port} ({why}); choose another with --host or --port"
            ) from None
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._socket.getsockname()[1]}"
        self.token_file = None if service.settings.token else service.home / "token"
        self.token = service.settings.token or stored_token(service.home / "token")
        config = uvicorn.Config(create_app(service, self.token), log_config=None, access_log=False)
        self._server = uvicorn.Server(config)

    def serve(self) -> None:
        self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True
