"""GitHub's OpenAPI description and webhook examples, fetched once and never committed."""

import json
import re
import tempfile
from functools import cache
from pathlib import Path

from jsonschema import Draft4Validator, FormatChecker, validators

from loopeng.domain.text import digest
from tests.support.programs import TOOLS, npm_file

DESCRIPTION = "@octokit/openapi@24.0.0", "package/generated/api.github.com.json"
EXAMPLES = "@octokit/webhooks-examples@7.6.1", "package/api.github.com/index.json"
_ANYWHERE = (401, 403, 404)  # GitHub gives these for any operation, and lists them for few
_BLANKS = {"integer": 1, "number": 1, "boolean": False, "array": [], "string": "x"}
_FORMATS = {"date-time": "2020-01-01T00:00:00Z", "uri": "https://example.com/"}


def webhook_examples():
    """Pairs of an event's name and a payload."""
    events = _fetched(*EXAMPLES, purpose="all", reduce=lambda whole: whole)
    return [(event["name"], example) for event in events for example in event["examples"]]


@cache
def operations(names):
    """Those with these ids. One with fewer blanks in its path comes first, to match first."""
    part = _fetched(*DESCRIPTION, purpose=names, reduce=lambda whole: _reduced(whole, names))
    found = [Operation(**_linked(each, part["shared"], {})) for each in part["operations"]]
    assert {each.name for each in found} == set(names)
    return sorted(found, key=lambda each: each.pattern.count("(?P<"))


def _fetched(package, member, purpose, reduce):
    kept = TOOLS / "github" / f"{digest(package, purpose)}.json"
    if not kept.exists():
        kept.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=kept.parent) as folder:
            whole = json.loads(npm_file(package, member).read_bytes())
            Path(folder, "reduced").write_text(json.dumps(reduce(whole)))
            Path(folder, "reduced").replace(kept)  # at once, as other test processes look too
    return json.loads(kept.read_text())


def _reduced(whole, names):
    shared = {}

    def keep(node):
        if isinstance(node, list):
            return [keep(each) for each in node]
        if not isinstance(node, dict):
            return node
        if (ref := node.get("$ref")) and ref not in shared:
            _, _, kind, name = ref.split("/")
            shared[ref] = None
            shared[ref] = keep(whole["components"][kind][name])
        return {key: keep(each) for key, each in node.items() if key not in ("example", "examples")}

    chosen = [
        {"method": method.upper(), "path": path, "spec": keep(spec)}
        for path, methods in whole["paths"].items()
        for method, spec in methods.items()
        if spec["operationId"] in names
    ]
    return {"operations": chosen, "shared": shared}


def _linked(node, shared, done):
    """With each reference replaced by what it names."""
    if isinstance(node, list):
        return [_linked(each, shared, done) for each in node]
    if not isinstance(node, dict):
        return node
    if ref := node.get("$ref"):
        if ref not in done:
            done[ref] = {}
            done[ref].update(_linked(shared[ref], shared, done))
        return done[ref]
    return {key: _linked(each, shared, done) for key, each in node.items()}


class Operation:
    def __init__(self, method, path, spec):
        self.name, self._spec = spec["operationId"], spec
        self._parameters = {each["name"]: each for each in spec.get("parameters", ())}
        self.pattern = f"{method} " + re.sub(r"\{(\w+)\}", self._blank, path)

    def _blank(self, name):
        parameter = self._parameters[name[1]]
        shape = ".+" if parameter.get("x-multi-segment") else "[^/]+"
        return f"(?P<{name[1]}>{shape})"

    def arguments(self, values):
        """The parameters of the path and the query, checked and of their types."""
        typed = {}
        for name, text in values.items():
            assert name in self._parameters, f"there is no parameter {name}"
            schema = self._parameters[name]["schema"]
            typed[name] = int(text) if schema.get("type") == "integer" else text
            _check(typed[name], schema)
        return typed

    def body(self, data):
        described = self._spec.get("requestBody", {})
        if not data:
            assert not described.get("required"), "a body is required"
            return {}
        body, schema = json.loads(data), described["content"]["application/json"]["schema"]
        _check(body, schema)
        assert not (unknown := body.keys() - _fields(schema).keys()), f"there is no field {unknown}"
        return body

    def reply(self, status, content):
        """`content`, checked, with a blank value for each required field that it leaves out."""
        described = self._spec["responses"].get(str(status))
        assert described or status in _ANYWHERE, f"there is no reply {status}"
        if not described or "content" not in described:
            return content
        schema = described["content"]["application/json"]["schema"]
        content = _filled(content, schema)
        _check(content, schema)
        return content


def _parts(schema):
    return [part for key in ("allOf", "oneOf", "anyOf") for part in schema.get(key, ())]


def _fields(schema):
    if "properties" in schema and not schema.keys() & {"allOf", "oneOf", "anyOf"}:
        return schema["properties"]
    inherited = {name: field for part in _parts(schema) for name, field in _fields(part).items()}
    return inherited | schema.get("properties", {})


def _filled(value, schema):
    if isinstance(value, list):
        return [_filled(each, schema["items"]) for each in value]
    if not isinstance(value, dict):
        return value
    if choices := schema.get("oneOf") or schema.get("anyOf"):
        objects = (each for each in choices if value.keys() <= _fields(each).keys())
        if "type" in value:  # a rule, which is told from the others by this field
            objects = (each for each in objects if _is_valid(value["type"], _fields(each)["type"]))
        return _filled(value, next(objects))
    fields = _fields(schema)
    assert not (unknown := value.keys() - fields.keys()), f"a reply has no field {unknown}"
    return _blanks(schema) | {name: _filled(each, fields[name]) for name, each in value.items()}


_known_blanks = {}


def _blanks(schema):
    if id(schema) not in _known_blanks:
        required = [name for part in (schema, *_parts(schema)) for name in part.get("required", ())]
        fields = _fields(schema)  # a few that are required are not described
        _known_blanks[id(schema)] = {
            n: _blank(fields[n]) if n in fields else None for n in required
        }
    return _known_blanks[id(schema)]


def _blank(schema):
    if schema.get("nullable"):
        return None
    if "enum" in schema:
        return schema["enum"][0]
    if choices := schema.get("oneOf") or schema.get("anyOf"):
        return _blank(choices[0])
    if schema.get("type", "object") == "object":
        return _blanks(schema)
    return _FORMATS.get(schema.get("format"), _BLANKS[schema["type"]])


_passed = set()


def _properties(validator, fields, instance, schema):
    """With OpenAPI's `nullable`. What has passed is not checked again: a long list is slow."""
    for name, value in instance.items() if isinstance(instance, dict) else ():
        field = fields.get(name)
        if field is None or (value is None and field.get("nullable")):
            continue
        if (case := (id(field), repr(value))) not in _passed:
            errors = list(validator.descend(value, field, path=name, schema_path=name))
            yield from errors
            if not errors:
                _passed.add(case)


_Validator = validators.extend(Draft4Validator, {"properties": _properties})
_formats = FormatChecker(formats=())
_formats.checks("date-time")(
    lambda text: not isinstance(text, str) or re.fullmatch(r"[\d-]{10}T[\d:]{8}Z", text)
)


def _is_valid(value, schema):
    return _Validator(schema).is_valid(value)


def _check(value, schema):
    for fault in _Validator(schema, format_checker=_formats).iter_errors(value):
        raise AssertionError(f"{fault.json_path}: {fault.message[:300]}")
