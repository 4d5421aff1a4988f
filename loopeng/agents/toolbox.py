"""The MCP tools that a loop may use: only those that the fleet file lists.

The worker makes each call itself, outside the sandbox, so a maker never has a server's key.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from loopeng.agents.mcp_client import Connection, ServerFailed
from loopeng.agents.recorder import Recorder
from loopeng.domain.errors import Invalid
from loopeng.domain.fleet import McpServer
from loopeng.domain.text import excerpt
from loopeng.workspace.deadline import Deadline

_MAX_OUTPUT_CHARACTERS = 16_000
_NEEDS_APPROVAL = "A person must approve each call, so you will not see its result. "


@dataclass(frozen=True)
class McpTool:
    server: str
    tool: str
    description: str
    parameters: Mapping[str, Any]

    @property
    def name(self) -> str:
        """The tool's name, in a form that every provider accepts."""
        return re.sub(r"[^A-Za-z0-9_-]", "_", f"{self.server}__{self.tool}")[:64]


def find_servers(wanted: Sequence[str], defined: Mapping[str, McpServer]) -> dict[str, McpServer]:
    if unknown := [name for name in wanted if name not in defined]:
        raise Invalid(f"the fleet file has no MCP server {unknown[0]!r}; define it under `mcp`")
    return {name: defined[name] for name in wanted}


def require_tools(name: str, server: McpServer, known: Collection[str]) -> None:
    if missing := [tool for tool in (*server.tools, *server.confirm) if tool not in known]:
        raise Invalid(
            f"the MCP server {name!r} has no tool {missing[0]!r}, only {', '.join(known)}; "
            "fix the fleet file"
        )


@dataclass
class Toolbox:
    wanted: Sequence[str]
    defined: Mapping[str, McpServer]
    records: Recorder
    deadline: Deadline

    def __post_init__(self) -> None:
        servers = find_servers(self.wanted, self.defined).items()
        self._connections = {name: Connection(name, one, self.deadline) for name, one in servers}

    @cached_property
    def tools(self) -> dict[str, McpTool]:
        allowed = (spec for server in self._connections for spec in self._allowed_tools(server))
        return {spec.name: spec for spec in allowed}

    def call(self, name: str, arguments: Mapping[str, Any]) -> str:
        """Returns the tool's output. A server failure is returned as text, and not raised."""
        spec = self.tools[name]
        if spec.tool in self.defined[spec.server].confirm:
            return self.records.request_approval(spec.server, spec.tool, arguments)
        try:
            output, _ = self._connections[spec.server].call(spec.tool, arguments)
        except ServerFailed as failure:
            return f"Error: {failure}."
        return excerpt(output, _MAX_OUTPUT_CHARACTERS)

    def close(self) -> None:
        for connection in self._connections.values():
            connection.close()

    def _allowed_tools(self, name: str) -> Iterator[McpTool]:
        server = self.defined[name]
        try:
            known = {tool.name: tool for tool in self._connections[name].tools()}
        except ServerFailed as failure:  # it may work again when a tool is called
            self.records.add_message("loopeng", str(failure))
            known = {}
        else:
            require_tools(name, server, known)
        for tool in dict.fromkeys((*server.tools, *server.confirm)):
            warning = _NEEDS_APPROVAL * (tool in server.confirm)
            if tool in known:
                about = warning + (known[tool].description or "")[:1000]
                yield McpTool(name, tool, about, known[tool].input_schema)
            else:
                about = f"{warning}The server did not describe this tool."
                yield McpTool(name, tool, about, {"type": "object", "properties": {}})
