"""A scripted model, behind an HTTP server that the real LiteLLM talks to."""

import json

from loopeng.cli.demo.scripted import tool

DONE = {"content": "Done."}
PRICE = {"input": 1, "output": 5}


def bash(command):
    return tool("bash", command=command)


def verdict(passed, reasons="because"):
    return tool("verdict", passed=passed, reasons=reasons)


def failure(status, message="no", fields=None, **headers):
    error = {"message": message, "type": "error", **(fields or {})}
    return {"status": status, "headers": headers, "type": "error", "error": error}


def billed(answer, read, written):
    return {**answer, "usage": {"prompt_tokens": read, "completion_tokens": written}}


def raw_call(name, arguments, key="call_1"):
    function = {"name": name, "arguments": arguments}
    return {"tool_calls": [{"id": key, "type": "function", "function": function}]}


def as_anthropic(request, answer):
    """The same answers in the Messages format, with that API's own rules about a history."""
    _check_pairs(request["messages"])
    content = [{"type": "text", "text": answer["content"]}] if answer.get("content") else []
    content[:0] = answer.get("thinking_blocks", ())
    for call in answer.get("tool_calls", ()):
        given = json.loads(call["function"]["arguments"])
        content += [
            {"type": "tool_use", "id": call["id"], "name": call["function"]["name"], "input": given}
        ]
    content = answer.get("blocks", content)
    stop = "tool_use" if "tool_calls" in answer else "end_turn"
    usage = {"input_tokens": len(json.dumps(request)) // 4, "output_tokens": 20}
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": content,
        "stop_reason": "max_tokens" if answer.get("finish_reason") == "length" else stop,
        "usage": answer.get("usage", usage),
    }


def _check_pairs(messages):
    def ids(message, key):
        return [block[key] for block in message["content"] if key in block]

    assert messages[0]["role"] == messages[-1]["role"] == "user"
    for asked, answered in zip(messages[1::2], messages[2::2], strict=True):
        assert ids(asked, "id") == ids(answered, "tool_use_id")


class Model:
    """Returns its answers in order, and the last one from then on."""

    def __init__(self):
        self.answers = [DONE]
        self.requests = []

    def __call__(self, request):
        self.requests.append(request)
        answer = self.answers[min(len(self.requests), len(self.answers)) - 1]
        return answer(request) if callable(answer) else answer

    def prompt(self, number=-1):
        request = self.requests[number]
        texts = [request.get("system", ""), *(one.get("content") for one in request["messages"])]
        return "\n".join(map(str, texts))
