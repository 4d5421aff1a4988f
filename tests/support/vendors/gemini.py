"""Gemini's generateContent. It takes each key in camel case and in snake case."""

import base64
import json
import re
from itertools import pairwise

from tests.support.vendors.script import Reply, new_id, require, require_known

_KEYS = "model contents systemInstruction tools toolConfig generationConfig safetySettings"
_ENDINGS = {"cut": "MAX_TOKENS", "filter": "SAFETY", "refusal": "PROHIBITED_CONTENT"}
# For a call that another model made.
_SKIP = base64.b64encode(b"skip_thought_signature_validator").decode()


def error(code, status, message, **detail):
    return code, {
        "error": {"code": code, "message": message, "status": status, "details": [detail]}
    }


def invalid(message):
    return error(400, "INVALID_ARGUMENT", message)[1]


_QUOTA = "You exceeded your current quota, please check your plan and billing details."
_TOO_LONG = (
    "The input token count (1200293) exceeds the maximum number of tokens allowed (1048576)."
)
ERRORS = {
    "busy": error(503, "UNAVAILABLE", "The model is overloaded. Please try again later."),
    "limited": error(429, "RESOURCE_EXHAUSTED", _QUOTA, retryDelay="0s"),
    "denied": error(400, "INVALID_ARGUMENT", "API key not valid.", reason="API_KEY_INVALID"),
    "no_credit": error(429, "RESOURCE_EXHAUSTED", "Your prepayment credits are depleted."),
    "too_long": error(400, "INVALID_ARGUMENT", _TOO_LONG),
}


def _camel(given):
    return {re.sub(r"_(.)", lambda m: m[1].upper(), key): value for key, value in given.items()}


def cap_of(request):
    return _camel(_camel(request)["generationConfig"])["maxOutputTokens"]


def check(request, _, issued):
    require_known(request := _camel(request), _KEYS.split())
    thinking = _camel(_camel(request["generationConfig"]).get("thinkingConfig", {}))
    require(not {"thinkingLevel", "thinkingBudget"} <= thinking.keys(), "give a level or a budget")
    for tool in map(_camel, request.get("tools", ())):
        schemas = json.dumps([one.get("parameters") for one in tool["functionDeclarations"]])
        require(not re.search(r'"(additionalProperties|\$schema)"', schemas), "unknown name")
    turns = [list(map(_camel, turn["parts"])) for turn in request["contents"]]
    for asked, answered in pairwise([[], *turns, []]):
        calls = [part for part in asked if "functionCall" in part]
        results = [part for part in answered if "functionResponse" in part]
        require(len(calls) == len(results), "the numbers of calls and of responses must be equal")
        if calls:
            signature = calls[0].get("thoughtSignature")
            require(signature, "Function call is missing a thought_signature")
            require(signature in {*issued, _SKIP}, "Corrupted thought signature.")
    require(all(turns), "contents.parts must not be empty")


def reply(request, answer, tokens, issued):
    signature = base64.b64encode(f"{new_id('sig')}\xff\xfe?".encode()).decode()
    parts = [{"text": "Hm.", "thought": True}] * answer.thinks
    parts += [{"text": answer.text}] * bool(answer.text)
    for number, arguments in enumerate(answer.calls):
        call = {"functionCall": {"name": answer.tool, "args": arguments}}
        parts += [call if number else call | {"thoughtSignature": signature}]
    issued[signature] = True
    hidden = tokens.output // 2 * answer.thinks
    usage = {
        "promptTokenCount": tokens.fresh + tokens.read,
        "cachedContentTokenCount": tokens.read,
        "candidatesTokenCount": tokens.output - hidden,
        "thoughtsTokenCount": hidden,
        "totalTokenCount": sum(tokens),
    }
    whole = {"usageMetadata": usage, "modelVersion": request["model"]}
    if answer.ending == "refusal":  # the prompt is blocked, so there is no candidate
        return Reply(whole | {"promptFeedback": {"blockReason": _ENDINGS["refusal"]}})
    candidate = {"index": 0, "finishReason": _ENDINGS.get(answer.ending, answer.ending or "STOP")}
    content = {"content": {"role": "model", "parts": parts}} if parts else {}
    return Reply(whole | {"candidates": [candidate | content]})
