"""JSON Schemas for editors. Like the files, they accept shorthands, and one value for a list."""

import json
import sys
import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from loopeng.domain.fleet_file import FleetFile
from loopeng.domain.loop import FrontMatter
from loopeng.domain.schema import Section

FILES: dict[str, type[Section]] = {"loop": FrontMatter, "fleet": FleetFile}
_SCALAR = {"type": ["string", "number", "boolean"]}  # every value is read as it was typed


def print_schema(file: str, as_json: bool) -> None:
    sys.stdout.write(json.dumps(schema_of(file), indent=None if as_json else 2) + "\n")


def schema_of(file: str) -> JsonSchemaValue:
    schema = FILES[file].model_json_schema(schema_generator=_AsTyped)
    return {"$schema": _AsTyped.schema_dialect, **schema, "title": f"loopeng {file} file"}


def meaning_of(section: type[Section], key: str) -> str:
    """A key that the section inherits is described under the class that defines it."""
    described = (_meanings().get(one.__name__, {}) for one in section.__mro__)
    return next(keys[key] for keys in described if key in keys)


@cache
def _meanings() -> dict[str, dict[str, str]]:
    return tomllib.loads((files(__package__) / "keys.toml").read_text(encoding="utf-8"))


def defaults_of(section: type[Section]) -> dict[str, Any]:
    """The scalar defaults, as a person would write them."""
    given = section.model_construct().model_dump(mode="json", exclude_none=True)
    return {key: value for key, value in given.items() if not isinstance(value, dict | list)}


class _AsTyped(GenerateJsonSchema):
    def model_schema(self, schema: Any) -> JsonSchemaValue:
        section, made = schema["cls"], super().model_schema(schema)
        for key, about in made["properties"].items():
            about["description"] = meaning_of(section, key)
        for key, value in defaults_of(section).items():
            made["properties"][key]["default"] = value
        made = {key: made[key] for key in ("type", "properties", "required") if key in made}
        made["additionalProperties"] = False
        bare = made["properties"].get(section.SHORTHAND)
        return {"anyOf": [bare, made]} if bare else made

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    nullable_schema = default_schema

    def tuple_schema(self, schema: Any) -> JsonSchemaValue:
        one = self.generate_inner(schema["items_schema"][0])
        return {"anyOf": [one, {"type": "array", "items": one}]}

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        return dict(_SCALAR)

    def timedelta_schema(self, schema: Any) -> JsonSchemaValue:
        return {"type": "string", "examples": ["90s", "30m", "7d"]}

    def decimal_schema(self, schema: Any) -> JsonSchemaValue:
        return {"type": ["number", "string"]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False
