"""An MCP server that offers the loop's tools to an agent CLI. The worker makes the real calls."""

import threading

from loopeng.agents.clis.formats.base import Json
from loopeng.agents.toolbox import Toolbox
from loopeng.workspace.deadline import Deadline

_VERSIONS = ("2025-03-26", "2025-06-18", "2025-11-25")
_NO_SUCH_METHOD, _BAD_PARAMETERS = -32601, -32602


class McpBridge:
    def __init__(self, toolbox: Toolbox, deadline: Deadline) -> None:
        self._deadline = deadline
        self._toolbox = toolbox
        self._tools = [
            {"name": name, "description": spec.description, "inputSchema": spec.parameters}
            for name, spec in toolbox.tools.items()
        ]
        self._one_at_a_time = threading.Lock()

    def answer(self, message: Json) -> Json | None:
        """Returns the JSON-RPC response, or None if the message is a notification."""
        if "id" not in message:
            return None
        result = self._result(message)
        kind = "error" if "code" in result else "result"
        return {"jsonrpc": "2.0", "id": message["id"], kind: result}

    def _result(self, message: Json) -> Json:
        """Returns the method's result, or an error, which has a `code`."""
        match message:
            case {"method": "initialize", "params": {"protocolVersion": asked}}:
                return {
                    "protocolVersion": asked if asked in _VERSIONS else _VERSIONS[-1],
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "loopeng", "version": "1"},
                }
            case {"method": "ping"}:
                return {}
            case {"method": "tools/list"}:
                return {"tools": self._tools}
            case {"method": "tools/call", "params": {"name": str(name)} as given}:
                arguments = given.get("arguments") or {}
                if name not in self._toolbox.tools or not isinstance(arguments, dict):
                    return {"code": _BAD_PARAMETERS, "message": "unknown tool or invalid arguments"}
                with self._one_at_a_time:
                    self._deadline.check()  # the attempt may have ended while this one waited
                    text = self._toolbox.call(name, arguments)
                return {"content": [{"type": "text", "text": text}]}
        return {"code": _NO_SUCH_METHOD, "message": "this server has only tools"}
