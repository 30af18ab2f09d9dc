"""The pieces that the schemas are made of."""

from collections.abc import Iterable, Mapping
from typing import Any

Schema = dict[str, Any]

# The newest draft that every common editor and validator knows.
_DRAFT = "http://json-schema.org/draft-07/schema#"

TEXT: Schema = {"type": "string"}
FLAG: Schema = {"type": "boolean"}
COUNT: Schema = {"type": "integer", "minimum": 0}
EXTENT: Schema = {"type": "integer", "minimum": 1}
AMOUNT: Schema = {"type": "number", "minimum": 0}
NULL: Schema = {"type": "null"}


def document(title: str, root: Schema, definitions: Mapping[str, Schema]) -> Schema:
    return {"$schema": _DRAFT, "title": title, **root, "definitions": dict(definitions)}


def ref(definition: str) -> Schema:
    return {"$ref": f"#/definitions/{definition}"}


def told(description: str, schema: Schema) -> Schema:
    """With a description. Beside a `$ref` it would be ignored, so that is wrapped."""
    return {"description": description, **({"allOf": [schema]} if "$ref" in schema else schema)}


def one_of(choices: Iterable[str]) -> Schema:
    return {"enum": list(map(str, choices))}


def either(*schemas: Schema) -> Schema:
    return {"anyOf": list(schemas)}


def list_of(item: Schema, least: int = 0, most: int | None = None) -> Schema:
    bounds = {"minItems": least, "maxItems": most}
    return {"type": "array", "items": item, **{k: count for k, count in bounds.items() if count}}


def by_name(value: Schema) -> Schema:
    return {"type": "object", "additionalProperties": value}


def record(required: Mapping[str, Schema], optional: Mapping[str, Schema] | None = None) -> Schema:
    """Other keys are allowed, since a later version may add them."""
    properties = {**required, **(optional or {})}
    return {"type": "object", "properties": properties, "required": list(required)}


def closed(schema: Schema) -> Schema:
    return {**schema, "additionalProperties": False}


def requires(key: str, values: Iterable[str], *needed: str) -> Schema:
    """For a record: where `key` is one of `values`, the `needed` keys must be there."""
    return {"if": {"properties": {key: one_of(values)}}, "then": {"required": list(needed)}}
