"""A client for one MCP server. It connects on first use, and reconnects after a failure."""

import contextlib
import os
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import IO, TYPE_CHECKING, Any, TypeVar

from loopeng.domain.errors import ActionRequired, Unavailable
from loopeng.domain.fleet import McpServer
from loopeng.domain.text import one_line
from loopeng.domain.units import show_duration
from loopeng.workspace.deadline import POLL_SECONDS, Deadline
from loopeng.workspace.sandbox.interface import supervised
from loopeng.workspace.secrets import Secrets

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import Tool

T = TypeVar("T")


class ServerFailed(Unavailable):
    pass


class Connection:
    def __init__(self, name: str, server: McpServer, deadline: Deadline) -> None:
        for variable in server.variables:
            if not os.environ.get(variable):
                raise ActionRequired(
                    f"the MCP server {name!r} needs {variable}, which is not set here; export it"
                )
        self._name = name
        self._server = server
        self._deadline = deadline
        self._mask = Secrets.of_worker(server.variables).mask
        self._session: _Session | None = None

    def tools(self) -> list["Tool"]:
        async def every_page(client: "Client") -> list["Tool"]:
            pages = [await client.list_tools()]
            while cursor := pages[-1].next_cursor:
                pages.append(await client.list_tools(cursor=cursor))
            return [tool for page in pages for tool in page.tools]

        return self._request(every_page)

    def call(self, tool: str, arguments: Mapping[str, Any]) -> tuple[str, bool]:
        """Returns the tool's output, and whether it reports an error."""

        async def answer(client: "Client") -> tuple[str, bool]:
            from mcp.shared.exceptions import MCPError
            from mcp.types import INVALID_PARAMS

            try:
                result = await client.call_tool(tool, dict(arguments))
            except MCPError as error:
                if error.code != INVALID_PARAMS:
                    raise
                return str(error), True  # stay connected: the server works, and may have state
            text = "\n".join(map(_as_text, result.content))
            return text or str(result.structured_content or "Done."), bool(result.is_error)

        text, is_error = self._request(answer)
        return self._mask(f"Error: {text}" if is_error else text), is_error

    def close(self) -> None:
        if self._session:
            self._session.close()
            self._session = None

    def _request(self, request: Callable[["Client"], Awaitable[T]]) -> T:
        session = self._session = self._session or _Session(self._server)
        try:
            client = self._await(session, session.client)
            return self._await(session, session.portal.start_task_soon(request, client))
        except ServerFailed:
            self.close()
            raise

    def _await(self, session: "_Session", answer: Future[T]) -> T:
        until = time.monotonic() + self._server.timeout.total_seconds()
        either: list[Future[Any]] = [answer, session.task]
        while not wait(either, POLL_SECONDS, FIRST_COMPLETED).done:
            self._deadline.check()
            if time.monotonic() > until:
                raise self._failure(f"no answer in {show_duration(self._server.timeout)}")
        error = (answer if answer.done() else session.task).exception()
        if answer.done() and not error:
            return answer.result()
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        raise self._failure(f"{str(error) or type(error).__name__} {session.last_error_line()}")

    def _failure(self, why: str) -> ServerFailed:
        return ServerFailed(f"the MCP server {self._name!r} failed ({one_line(self._mask(why))})")


class _Session:
    """One connection. It runs in its own thread, because the MCP SDK is asynchronous."""

    def __init__(self, server: McpServer) -> None:
        from anyio.from_thread import start_blocking_portal

        self._resources = contextlib.ExitStack()
        self._errors = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115 (closed below)
        self._resources.callback(self._errors.close)
        self.portal = self._resources.enter_context(start_blocking_portal())
        self.client: Future[Client] = Future()
        self.task = self.portal.start_task_soon(self._connect, server)

    def last_error_line(self) -> str:
        self._errors.seek(max(0, os.fstat(self._errors.fileno()).st_size - 2000))
        return "".join(self._errors.read().splitlines()[-1:])

    def close(self) -> None:
        self.portal.call(self.portal.stop, True)
        self._resources.close()

    async def _connect(self, server: McpServer) -> None:
        import anyio
        from mcp import Client

        async with Client(_transport(server, self._errors)) as client:
            self.client.set_result(client)
            await anyio.sleep_forever()


@contextlib.asynccontextmanager
async def _transport(server: McpServer, errors: IO[str]) -> AsyncIterator[Any]:
    import httpx2
    from mcp.client.stdio import StdioServerParameters, stdio_client
    from mcp.client.streamable_http import streamable_http_client

    if server.url:
        token = server.token and os.environ[server.token].strip()
        login = {"Authorization": f"Bearer {token}"} if server.token else {}
        async with (
            httpx2.AsyncClient(headers=login, timeout=None) as http,
            streamable_http_client(server.url, http_client=http) as streams,
        ):
            yield streams
    else:
        # The SDK passes on PATH, HOME and a few more. The supervisor kills leftover processes.
        shell = ["/bin/sh", "-c", str(server.command)]
        program, *arguments = supervised("watch", shell, worker=os.getpid())
        keys = {name: os.environ[name] for name in server.variables}
        start = StdioServerParameters(command=program, args=arguments, env=keys)
        async with stdio_client(start, errors) as streams:  # type: ignore[arg-type]  # it is text
            yield streams


def _as_text(block: Any) -> str:
    text = getattr(getattr(block, "resource", block), "text", None)
    return str(text if text is not None else getattr(block, "uri", f"[{block.type}, not shown]"))
