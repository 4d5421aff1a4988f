"""A fake model: a server on loopback that answers OpenAI chat requests from a script."""

import contextlib
import json
import threading
import uuid
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Request = dict[str, Any]
# The assistant's message, with optional `usage` or `finish_reason`; or `status`, `headers`,
# `error`.
Answer = dict[str, Any]
Script = Callable[[Request], Answer]
Format = Callable[[Request, Answer], dict[str, Any]]


def tool(name: str, **arguments: str) -> Answer:
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"id": uuid.uuid4().hex, "type": "function", "function": function}]}


@contextlib.contextmanager
def scripted_model(script: Script, in_format: Format | None = None) -> Iterator[str]:
    """Yields the `api_base`. Unless the script gives `usage`, four bytes count as one token."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            answer = dict(script(request))
            status, headers = answer.pop("status", 200), answer.pop("headers", {})
            reply = (in_format or _completion)(request, answer) if status == 200 else answer
            body = json.dumps(reply).encode()
            with contextlib.suppress(ConnectionError):  # the run may have been stopped
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket.listen(1024)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


def _completion(request: Request, answer: Answer) -> dict[str, Any]:
    read, written = len(json.dumps(request)) // 4, len(json.dumps(answer)) // 4
    usage = answer.pop("usage", {"prompt_tokens": read, "completion_tokens": written})
    reason = answer.pop("finish_reason", "tool_calls" if "tool_calls" in answer else "stop")
    message = {"role": "assistant", "content": None, **answer}
    choice = {"index": 0, "finish_reason": reason, "message": message}
    about = {"id": "scripted", "object": "chat.completion", "created": 0, "model": request["model"]}
    return {**about, "choices": [choice], "usage": usage}
