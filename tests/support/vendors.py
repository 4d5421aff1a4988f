"""A fake vendor: it streams scripted answers in three formats, and keeps its own bill."""

import contextlib
import json
import threading
import uuid
from dataclasses import dataclass, field
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODELS = {
    "messages": "anthropic/claude-haiku-4-5",
    "responses": "openai/gpt-5-mini",
    "chat": "openai/gpt-5-mini",
}
# Their list prices for a million tokens: fresh, read from the cache, written to it, and output.
_PRICES = {"claude-haiku-4-5": "1 0.1 1.25 5", "gpt-5-mini": "0.25 0.025 0.25 2"}


@dataclass
class Answer:
    text: str = ""
    tool: str = ""
    arguments: dict = field(default_factory=dict)
    namespace: str = ""
    tokens: int = 50  # the length of the reply, if no limit cuts it
    status: int = 200
    headers: dict = field(default_factory=dict)
    before_usage: object = None  # called before the usage is sent; true breaks the stream
    error_event: dict | None = None  # the whole of a stream with status 200, which is not billed


class Vendor:
    """Returns its answers in order, and the last one from then on. Four bytes are a token."""

    def __init__(self):
        self.answers = [Answer("Done.")]
        self.requests, self.headers = [], []
        self.bill = Decimal(0)
        self._cached = 0
        self._lock = threading.Lock()

    def take(self, request, headers):
        with self._lock:
            self.requests.append(request)
            self.headers.append({name.lower(): value for name, value in headers.items()})
            answer = self.answers[min(len(self.requests), len(self.answers)) - 1]
        return answer(request) if callable(answer) else answer

    def charge(self, request, answer):
        """What the last request held is read from the cache, and Claude writes some of the rest."""
        prompt = [request.get(key) for key in ("system", "tools", "messages", "input")]
        total = len(json.dumps(prompt, ensure_ascii=False).encode()) // 4
        with self._lock:
            read, self._cached = min(self._cached, total), total
            written = (total - read) // 3 * ("claude" in request["model"])
            counts = total - read - written, read, written, min(answer.tokens, cap_of(request))
            prices = map(Decimal, _PRICES.get(request["model"], "1 1 1 5").split())
            self.bill += sum(n * price for n, price in zip(counts, prices, strict=True)) / 10**6
        return counts

    def prompt(self, number=-1):
        return json.dumps(self.requests[number])


def ask(wire, *texts, **keys):
    """A step for `caller.py`: a request in that format."""
    sent = [{"role": "user", "content": text} for text in texts or ["Hello."]]
    body = {"model": "other-model", "input" if wire == "responses" else "messages": sent, **keys}
    return {"path": "/v1/chat/completions" if wire == "chat" else f"/v1/{wire}", "body": body}


def cap_of(request):
    [cap] = [value for key, value in request.items() if key.startswith("max_")]
    return cap


@contextlib.contextmanager
def serving(vendor):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.vendor = vendor
        server.socket.listen(64)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        vendor = self.server.vendor
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer, self.close_connection = vendor.take(request, self.headers), True
        with contextlib.suppress(ConnectionError):
            if answer.status != 200:
                self.whole(answer, {"error": {"type": "error", "message": answer.text}})
                return
            if answer.error_event:
                self.stream(answer, [answer.error_event], [])
                return
            spoken = _FORMATS[self.path.partition("?")[0]](
                request, answer, *vendor.charge(request, answer)
            )
            if request.get("stream"):
                self.stream(answer, *spoken[1:])
            else:
                self.whole(answer, spoken[0])

    def whole(self, answer, reply):
        self.begin(answer, "application/json")
        self.chunk(json.dumps(reply))
        self.chunk("")

    def stream(self, answer, before_the_usage, from_it_on):
        self.begin(answer, "text/event-stream")
        self.events(before_the_usage)
        if not (answer.before_usage and answer.before_usage()):
            self.events(from_it_on)
            self.chunk("")

    def begin(self, answer, kind):
        self.send_response(answer.status)
        own = {"Content-Type": kind, "Transfer-Encoding": "chunked", "Connection": "close"}
        for name, value in (own | answer.headers).items():
            self.send_header(name, value)
        self.end_headers()

    def events(self, events):
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            data = event if event == "[DONE]" else json.dumps(event, ensure_ascii=False)
            self.chunk(f"{name}data: {data}\n\n")

    def chunk(self, text):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(text.encode()), text.encode()))

    def log_message(self, *_):
        pass


def _messages(request, answer, fresh, read, written, output):
    usage = {
        "input_tokens": fresh,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
    }
    if answer.tool:
        start = {"type": "tool_use", "id": _id("toolu"), "name": answer.tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(answer.arguments)}
        block, end = start | {"input": answer.arguments}, {"stop_reason": "tool_use"}
    else:
        start, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": answer.text}
        block, end = start | {"text": answer.text}, {"stop_reason": "end_turn"}
    message = {"id": _id("msg"), "type": "message", "role": "assistant", "model": request["model"]}
    empty = message | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    return (
        message | end | {"content": [block], "usage": usage | {"output_tokens": output}},
        [
            {"type": "message_start", "message": empty},
            {"type": "content_block_start", "index": 0, "content_block": start},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
        ],
        [
            {"type": "message_delta", "delta": end, "usage": {"output_tokens": output}},
            {"type": "message_stop"},
        ],
    )


def _responses(request, answer, fresh, read, _, output):
    if answer.tool:
        item = {"type": "function_call", "id": _id("fc"), "call_id": _id("call")}
        item |= {"name": answer.tool, "arguments": json.dumps(answer.arguments)}
        item |= {"namespace": answer.namespace} if answer.namespace else {}
    else:
        item = {"type": "message", "id": _id("msg"), "role": "assistant"}
        item["content"] = [{"type": "output_text", "text": answer.text, "annotations": []}]
    usage = {
        "input_tokens": fresh + read,
        "input_tokens_details": {"cached_tokens": read},
        "output_tokens": output,
        "total_tokens": fresh + read + output,
    }
    begun = {"id": _id("resp"), "object": "response", "model": request["model"], "usage": None}
    whole = begun | {"status": "completed", "error": None, "output": [item], "usage": usage}
    return (
        whole,
        [
            {"type": "response.created", "response": begun},
            {"type": "response.output_item.done", "output_index": 0, "item": item},
        ],
        [{"type": "response.completed", "response": whole}],
    )


def _chat(request, answer, fresh, read, _, output):
    sent = {"role": "assistant", "content": answer.text or None}
    if answer.tool:
        function = {"name": answer.tool, "arguments": json.dumps(answer.arguments)}
        sent["tool_calls"] = [
            {"index": 0, "id": _id("call"), "type": "function", "function": function}
        ]
    usage = {
        "prompt_tokens": fresh + read,
        "prompt_tokens_details": {"cached_tokens": read},
        "completion_tokens": output,
    }
    about = {"id": _id("chatcmpl"), "created": 0, "model": request["model"]}
    end = {"index": 0, "finish_reason": "tool_calls" if answer.tool else "stop"}
    is_asked = request.get("stream_options", {}).get("include_usage")
    return (
        about | {"choices": [end | {"message": sent}], "usage": usage},
        [
            about | {"choices": [part]}
            for part in ({"index": 0, "delta": sent}, end | {"delta": {}})
        ],
        [*([about | {"choices": [], "usage": usage}] if is_asked else []), "[DONE]"],
    )


def _id(kind):
    return f"{kind}_{uuid.uuid4().hex}"


_FORMATS = {"/v1/messages": _messages, "/v1/responses": _responses, "/v1/chat/completions": _chat}
