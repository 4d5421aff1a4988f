"""A stand-in for model vendors. It refuses what they refuse, and keeps its own bill."""

import contextlib
import json
import re
import threading
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.vendors import chat, gemini, messages, responses
from tests.support.vendors.script import Answer, Refused, Tokens

MODELS = {
    "messages": "anthropic/claude-haiku-4-5",
    "responses": "openai/gpt-5-mini",
    "chat": "openai/gpt-5-mini",
}
FORMATS = {
    "messages": messages,
    "responses": responses,
    "completions": chat,
    "generateContent": gemini,
}
# For a million tokens: fresh, read from the cache, written to it, and output.
_PRICES = {
    "claude-haiku-4-5": "1 0.1 1.25 5",
    "claude-sonnet-5": "2 0.2 2.5 10",
    "gpt-5-mini": "0.25 0.025 0 2",
    "gpt-5.4": "2.5 0.25 0 15",
    "gemini-3.8-flash": "0.75 0.075 0 3.75",
}
_PROMPT = ("system", "system_instruction", "instructions", "tools", "messages", "input", "contents")


class Vendor:
    """Returns its answers in order, and the last one from then on. Four bytes are a token."""

    def __init__(self):
        self.answers = [Answer("Done.")]
        self.requests, self.headers, self.replies, self.refusals = [], [], [], []
        self.bill = Decimal(0)
        self.is_strict = True
        self.issued = {}  # the reasoning that it gave out, which must come back unchanged
        self._cached = 0
        self._lock = threading.Lock()

    def take(self, api, request, headers):
        """Returns the next answer. Raises `Refused` if the request breaks a rule."""
        with self._lock:
            self.requests.append(request)
            self.headers.append({name.lower(): value for name, value in headers.items()})
            if self.is_strict:
                api.check(request, self.headers[-1], self.issued)
            number = len(self.requests) - len(self.refusals)
            answer = self.answers[min(number, len(self.answers)) - 1]
        return answer(request) if callable(answer) else answer

    def charge(self, request, answer):
        """What the last request held is read from the cache, and Claude writes some of the rest."""
        total = (
            len(json.dumps([request.get(key) for key in _PROMPT], ensure_ascii=False).encode()) // 4
        )
        with self._lock:
            read, self._cached = min(self._cached, total), total
            written = (total - read) // 3 * ("claude" in request["model"])
            tokens = Tokens(
                total - read - written, read, written, min(answer.tokens, cap_of(request))
            )
            prices = map(Decimal, _PRICES.get(request["model"], "1 1 1 5").split())
            self.bill += sum(n * price for n, price in zip(tokens, prices, strict=True)) / 10**6
        return tokens

    def prompt(self, number=-1):
        return json.dumps(self.requests[number])


def ask(wire, *texts, **keys):
    """A step for `caller.py`: a request in that format."""
    sent = [{"role": "user", "content": text} for text in texts or ["Hello."]]
    body = {"model": "other-model", "input" if wire == "responses" else "messages": sent, **keys}
    return {"path": "/v1/chat/completions" if wire == "chat" else f"/v1/{wire}", "body": body}


def cap_of(request):
    if "contents" in request:
        return gemini.cap_of(request)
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
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        *_, model, method = re.split("[/:]", self.path.partition("?")[0])
        self.close_connection = True
        with contextlib.suppress(ConnectionError):
            self.answer(self.server.vendor, FORMATS[method], {"model": model} | request)

    def answer(self, vendor, api, request):
        try:
            answer = vendor.take(api, request, self.headers)
        except Refused as rule:
            vendor.refusals.append(str(rule))
            self.whole(Answer(status=400), api.invalid(str(rule)))
            return
        if answer.error:
            status, body = api.ERRORS[answer.error]
            self.whole(Answer(status=status), body)
        elif answer.status != 200:
            self.whole(answer, {"error": {"type": "error", "message": answer.text}})
        elif answer.error_event:
            self.stream(answer, [answer.error_event], [])
        else:
            reply = api.reply(request, answer, vendor.charge(request, answer), vendor.issued)
            vendor.replies.append(reply.whole)
            self.stream(answer, *reply[1:]) if request.get("stream") else self.whole(
                answer, reply.whole
            )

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
