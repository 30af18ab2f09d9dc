"""A Plan as data to store: `manifest.json` and its shaders, or an entry in saved results."""

import json
import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any, get_args

from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.limits import required_limits
from wgslfuse.plan.plan import Access, Binding, Buffer, Case, Dispatch, Extent3, Plan, Role
from wgslfuse.plan.source import code_key
from wgslfuse.plan.uniforms import FIELD_BYTES, Field, fits_f32
from wgslfuse.support.errors import InputError
from wgslfuse.support.stored_json import Stored
from wgslfuse.symbolic.rules import OPERATIONS, Operation, Rule, rule_to_json

FORMAT = 1
MANIFEST_FILE = "manifest.json"

_INFINITIES = {"Infinity": math.inf, "-Infinity": -math.inf}
"""JSON has no such numbers. JavaScript and Python both convert these strings."""


def plan_files(plan: Plan) -> dict[str, str]:
    """File name to text, with the manifest last."""
    shaders = {dispatch.file: dispatch.source for dispatch in plan.dispatches}
    return {**shaders, MANIFEST_FILE: _layout(manifest(plan)) + "\n"}


def manifest(plan: Plan) -> dict[str, Any]:
    return {
        "format": FORMAT,
        **plan.case.to_json(),
        "target": plan.target,
        "dims": dict(plan.case.dims),
        "required_features": list(plan.required_features),
        "required_limits": required_limits(plan),
        "buffers": [_buffer_entry(buffer) for buffer in plan.buffers],
        "dispatches": [_dispatch_entry(dispatch) for dispatch in plan.dispatches],
    }


def stored_plan(plan: Plan, shaders: dict[str, str]) -> dict[str, Any]:
    """The manifest, with each dispatch naming its entry in `shaders`, which is added if new."""
    document = manifest(plan)
    for entry, dispatch in zip(document["dispatches"], plan.dispatches, strict=True):
        entry["shader"] = code_key(dispatch.source)
        shaders.setdefault(entry["shader"], dispatch.source)
    return document


def read_case(stored: Stored) -> Case:
    """Its name alone, without dims."""
    return Case(stored["spec"].text(), stored["size"].text(), stored["dtype"].one_of(DType))


def read_plan(stored: Stored, shaders: Stored) -> Plan:
    if stored["format"].count(1) > FORMAT:
        raise InputError(
            f"{stored.file} holds a plan from a newer wgslfuse", hint="upgrade wgslfuse"
        )
    dims = {name: value.count() for name, value in stored["dims"].fields.items()}
    case = replace(read_case(stored), dims=dims)
    buffers = tuple(_read_buffer(entry, dims) for entry in stored["buffers"].items())
    names = dict.fromkeys(buffer.name for buffer in buffers)
    if len(names) < len(buffers):
        raise stored["buffers"].damaged("repeats a name")
    dispatches = tuple(
        _read_dispatch(entry, shaders, names, dims) for entry in stored["dispatches"].items()
    )
    if not dispatches:
        raise stored["dispatches"].damaged("is empty")
    features = tuple(item.text() for item in stored["required_features"].items())
    return Plan(case, stored["target"].text(), buffers, dispatches, features)


def _read_buffer(stored: Stored, dims: Collection[str]) -> Buffer:
    shape, keys = stored["shape"].counts(), stored.fields
    fields = keys["fields"].items() if "fields" in keys else []
    if (fields or stored["role"].value == "uniform") and shape != (len(fields),):
        raise stored["shape"].damaged("must count the fields")
    return Buffer(
        stored["name"].source(),
        stored["role"].one_of(get_args(Role)),
        stored["dtype"].one_of(DType),
        shape,
        _read_rules(stored, "shape_rule", len(shape), dims),
        _read_rule(keys["bytes_rule"], dims) if "bytes_rule" in keys else None,
        tuple(_read_field(entry, slot) for slot, entry in enumerate(fields)),
    )


def _read_field(stored: Stored, slot: int) -> Field:
    name, value = stored["name"].source(), stored["value"]
    if stored["type"].one_of(["u32", "f32"]) == "u32":
        if not value.count(1) <= stored["max"].count(1) < 1 << 32:
            raise value.damaged("is out of range")
        return Field(name, slot, value.count(), stored["max"].count())
    number = _INFINITIES.get(str(value.value), value.value)
    if not isinstance(number, int | float) or not fits_f32(number):
        raise value.damaged("must be an f32 number")
    return Field(name, slot, float(number))


def _read_rules(stored: Stored, key: str, count: int, dims: Collection[str]) -> tuple[Rule, ...]:
    if key not in stored.fields:
        return ()
    if len(entries := stored[key].items()) != count:
        raise stored[key].damaged(f"must hold {count} rules")
    return tuple(_read_rule(entry, dims) for entry in entries)


def _read_rule(stored: Stored, dims: Collection[str]) -> Rule:
    if not isinstance(stored.value, dict):
        return stored.one_of(dims) if isinstance(stored.value, str) else stored.count()
    if len(args := stored["args"].items()) != 2:
        raise stored["args"].damaged("must hold 2 rules")
    a, b = (_read_rule(arg, dims) for arg in args)
    return Operation(stored["op"].one_of(OPERATIONS), (a, b))


def _read_dispatch(
    stored: Stored, shaders: Stored, buffers: Collection[str], dims: Collection[str]
) -> Dispatch:
    def extent(key: str) -> Extent3:
        if len(counts := stored[key].counts()) != 3:
            raise stored[key].damaged("must hold three numbers")
        return counts[0], counts[1], counts[2]

    return Dispatch(
        file=stored["file"].text(),
        source=shaders[stored["shader"].source()].source(),
        workgroups=extent("workgroups"),
        workgroup_size=extent("workgroup_size"),
        bindings=tuple(
            Binding(entry["buffer"].one_of(buffers), entry["access"].one_of(get_args(Access)))
            for entry in stored["bindings"].items()
        ),
        bytes_moved=stored["bytes_moved"].count(),
        workgroup_bytes=stored["workgroup_bytes"].count(),
        entry_point=stored["entry_point"].text(),
        workgroups_rule=_read_rules(stored, "workgroups_rule", 3, dims),
    )


def _buffer_entry(buffer: Buffer) -> dict[str, Any]:
    entry: dict[str, Any] = {
        "name": buffer.name,
        **({"tensor": buffer.tensor} if buffer.tensor != buffer.name else {}),
        "role": buffer.role,
        "dtype": buffer.dtype,
        "shape": list(buffer.shape),
        "bytes": buffer.bytes,
    }
    if buffer.bytes_rule is not None:
        entry["shape_rule"] = list(map(rule_to_json, buffer.shape_rule))
        entry["bytes_rule"] = rule_to_json(buffer.bytes_rule)
    if buffer.fields:
        entry["fields"] = list(map(_field_entry, buffer.fields))
    return entry


def _field_entry(field: Field) -> dict[str, Any]:
    words = {number: word for word, number in _INFINITIES.items()}
    return {
        "name": field.name,
        "type": field.type,
        "offset": field.slot * FIELD_BYTES,
        "value": words.get(field.value, field.value),
        **({"min": 1, "max": field.largest} if field.is_dim else {}),
    }


def _dispatch_entry(dispatch: Dispatch) -> dict[str, Any]:
    rules = list(map(rule_to_json, dispatch.workgroups_rule))
    return {
        "file": dispatch.file,
        "entry_point": dispatch.entry_point,
        "workgroups": list(dispatch.workgroups),
        **({"workgroups_rule": rules} if rules else {}),
        "workgroup_size": list(dispatch.workgroup_size),
        "workgroup_bytes": dispatch.workgroup_bytes,
        "bytes_moved": dispatch.bytes_moved,
        "bindings": [{"buffer": b.buffer, "access": b.access} for b in dispatch.bindings],
    }


def _layout(value: Any, indent: str = "") -> str:
    """JSON with a line for each buffer and binding, so that a diff of it reads well."""
    inner = indent + "  "
    if _is_table(value):
        return "[\n" + ",\n".join(inner + _layout(row, inner) for row in value) + f"\n{indent}]"
    if isinstance(value, dict) and any(map(_is_table, value.values())):
        lines = (f'{inner}"{key}": {_layout(item, inner)}' for key, item in value.items())
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    return json.dumps(value, ensure_ascii=False)


def _is_table(value: Any) -> bool:
    """Whether it is a list of records. The operations of a rule stay on one line."""
    return isinstance(value, list) and any(isinstance(v, dict) and "op" not in v for v in value)
