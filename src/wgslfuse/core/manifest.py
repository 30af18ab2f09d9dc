"""A Plan as data to store: `manifest.json` and its shaders, or an entry in saved results."""

import json
from collections.abc import Collection
from dataclasses import replace
from typing import Any, get_args

from wgslfuse.core.dtypes import DType
from wgslfuse.core.errors import InputError
from wgslfuse.core.limits import required_limits
from wgslfuse.core.plan import Access, Binding, Buffer, Case, Dispatch, Extent3, Plan, Role
from wgslfuse.core.stored_json import Stored
from wgslfuse.core.wgsl import code_key

FORMAT = 1
MANIFEST_FILE = "manifest.json"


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
    buffers = tuple(
        Buffer(
            entry["name"].source(),
            entry["role"].one_of(get_args(Role)),
            entry["dtype"].one_of(DType),
            entry["shape"].counts(),
        )
        for entry in stored["buffers"].items()
    )
    names = dict.fromkeys(buffer.name for buffer in buffers)
    if len(names) < len(buffers):
        raise stored["buffers"].damaged("repeats a name")
    dispatches = tuple(_read_dispatch(e, shaders, names) for e in stored["dispatches"].items())
    if not dispatches:
        raise stored["dispatches"].damaged("is empty")
    features = tuple(item.text() for item in stored["required_features"].items())
    return Plan(case, stored["target"].text(), buffers, dispatches, features)


def _read_dispatch(stored: Stored, shaders: Stored, buffers: Collection[str]) -> Dispatch:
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
    )


def _buffer_entry(buffer: Buffer) -> dict[str, Any]:
    return {
        "name": buffer.name,
        **({"tensor": buffer.tensor} if buffer.tensor != buffer.name else {}),
        "role": buffer.role,
        "dtype": buffer.dtype,
        "shape": list(buffer.shape),
        "bytes": buffer.bytes,
    }


def _dispatch_entry(dispatch: Dispatch) -> dict[str, Any]:
    return {
        "file": dispatch.file,
        "entry_point": dispatch.entry_point,
        "workgroups": list(dispatch.workgroups),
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
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)
