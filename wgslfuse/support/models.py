"""What the models of stored files are made of, and the JSON Schema of a model."""

import json
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

Schema = dict[str, Any]

DRAFT_7 = "http://json-schema.org/draft-07/schema#"
"""The newest draft that every common editor and validator knows."""

# Bounded, so that no product or ratio of a file's numbers overflows a float.
Count = Annotated[int, Meta(ge=0, le=10**18)]
PositiveCount = Annotated[int, Meta(ge=1, le=10**18)]
Positive = Annotated[float, Meta(ge=1e-18, le=1e18)]
Amount = Annotated[float, Meta(ge=0)]


class Record(Struct, frozen=True, omit_defaults=True):
    """A JSON object. A field at its default is not written, and unknown keys are ignored."""


def about(description: str, **keywords: object) -> Meta:
    """`keywords` go into the schema as they are. Reading does not check them."""
    return Meta(description=description, extra_json_schema=keywords)


def requires(key: str, values: list[str], *needed: str) -> Meta:
    """For a record's schema: where `key` is one of `values`, the `needed` keys must be there."""
    rule = {"if": {"properties": {key: {"enum": values}}}, "then": {"required": list(needed)}}
    return Meta(extra_json_schema={"allOf": [rule]})


def json_schema(model: object, title: str) -> Schema:
    [root], definitions = msgspec.json.schema_components(
        [model], ref_template="#/definitions/{name}"
    )
    root = definitions.pop(root["$ref"].rpartition("/")[2])
    schema = {"$schema": DRAFT_7, **root, "title": title, "definitions": definitions}
    return dict(json.loads(json.dumps(schema), object_hook=_as_draft_7))


def _as_draft_7(part: Schema) -> Schema:
    """From msgspec's draft 2020-12. A default stands for a missing key, so it is no value."""
    if part.pop("default", ...) is None:
        part["anyOf"].remove({"type": "null"})
        if len(part["anyOf"]) == 1:
            part |= part.pop("anyOf")[0]
    if "prefixItems" in part:
        part["items"] = part.pop("prefixItems")
    if "$ref" in part and len(part) > 1:  # Draft 7 ignores whatever stands beside a $ref.
        part["allOf"] = [{"$ref": part.pop("$ref")}, *part.get("allOf", [])]
    return part
