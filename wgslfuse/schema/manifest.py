"""The schema of `manifest.json`."""

from typing import get_args

from wgslfuse.plan.dtypes import WORD_BYTES, DType
from wgslfuse.plan.manifest import FORMAT
from wgslfuse.plan.plan import Access, Role
from wgslfuse.plan.uniforms import FIELD_BYTES
from wgslfuse.schema.parts import (
    COUNT,
    EXTENT,
    TEXT,
    Schema,
    by_name,
    document,
    either,
    list_of,
    one_of,
    record,
    ref,
    requires,
    told,
)
from wgslfuse.symbolic.rules import OPERATIONS

CASE = {
    "spec": told("The spec's name.", TEXT),
    "size": told("The size's label.", TEXT),
    "dtype": told("How tensors are stored, unless pinned.", one_of(DType)),
}
TARGET = told("Code for any WebGPU device, or for one adapter.", one_of(["web", "native"]))


def manifest_schema() -> Schema:
    return document("wgslfuse manifest", manifest({}), {"rule": rule()})


def manifest(more_in_a_dispatch: dict[str, Schema]) -> Schema:
    """It refers to the definition `rule`."""
    return record(
        {
            "format": {"const": FORMAT},
            **CASE,
            "target": TARGET,
            "dims": told("Every dim's value at this size.", by_name(EXTENT)),
            "required_features": told("To ask the device for, by WebGPU's names.", list_of(TEXT)),
            "required_limits": told(
                "Those above WebGPU's defaults, for the largest values of dynamic dims.",
                by_name(EXTENT),
            ),
            "buffers": told("What to allocate.", list_of(_buffer(), 1)),
            "dispatches": told("What to run, in order.", list_of(_dispatch(more_in_a_dispatch), 1)),
        }
    )


def rule() -> Schema:
    operation = record({"op": one_of(OPERATIONS), "args": list_of(ref("rule"), 2, 2)})
    return told(
        "A whole number, a dynamic dim's name, or an operation on two rules. div rounds down.",
        either(COUNT, TEXT, operation),
    )


def _buffer() -> Schema:
    required = {
        "name": told("Unique in this manifest.", TEXT),
        "role": one_of(get_args(Role)),
        "dtype": one_of(DType),
        "shape": told("At this size. Data is dense and row-major.", list_of(EXTENT)),
        "bytes": told("At this size, with padding.", {**EXTENT, "multipleOf": WORD_BYTES}),
    }
    optional = {
        "tensor": told("The name in the spec, where that differs.", TEXT),
        "shape_rule": told("Each axis at other values of dynamic dims.", list_of(ref("rule"))),
        "bytes_rule": told("The bytes at other values of dynamic dims.", ref("rule")),
        "fields": told("Of the uniform buffer: dims, then params.", list_of(_field(), 1)),
    }
    return {
        **record(required, optional),
        **requires("role", ["uniform"], "fields"),
        "dependencies": {"shape_rule": ["bytes_rule"], "bytes_rule": ["shape_rule"]},
    }


def _field() -> Schema:
    required = {
        "name": TEXT,
        "type": told("u32 for a dynamic dim, and f32 for a param.", one_of(["u32", "f32"])),
        "offset": told("In bytes.", {**COUNT, "multipleOf": FIELD_BYTES}),
        "value": told(
            "The dim at this size, or the param's default.",
            either({"type": "number"}, one_of(["Infinity", "-Infinity"])),
        ),
    }
    bounds = dict.fromkeys(("min", "max"), told("A dim's bound, for the host to check.", EXTENT))
    return {**record(required, bounds), **requires("type", ["u32"], *bounds)}


def _dispatch(more: dict[str, Schema]) -> Schema:
    binding = record({"buffer": told("A buffer's name.", TEXT), "access": one_of(get_args(Access))})
    required = {
        "file": told("The shader, beside the manifest.", TEXT),
        "entry_point": TEXT,
        "workgroups": told("The counts in x, y and z, at this size.", list_of(EXTENT, 3, 3)),
        "bindings": told("Binding i of group 0 is the i-th entry.", list_of(binding, 1)),
        **more,
    }
    optional = {
        "workgroups_rule": told(
            "The counts at other values of dynamic dims.", list_of(ref("rule"), 3, 3)
        ),
        "workgroup_size": told("The threads of a workgroup.", list_of(EXTENT, 3, 3)),
        "workgroup_bytes": told("The shared memory of a workgroup.", COUNT),
        "bytes_moved": told("The bytes read and written at this size.", COUNT),
    }
    return record(required, optional)
