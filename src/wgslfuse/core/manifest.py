"""A Plan as files: `manifest.json` and its shaders."""

import json
from typing import Any

from wgslfuse.core.limits import required_limits
from wgslfuse.core.plan import Buffer, Dispatch, Plan

FORMAT = 1
MANIFEST_FILE = "manifest.json"


def plan_files(plan: Plan) -> dict[str, str]:
    """File name to text, with the manifest last."""
    shaders = {dispatch.file: dispatch.source for dispatch in plan.dispatches}
    return {**shaders, MANIFEST_FILE: _layout(manifest(plan)) + "\n"}


def manifest(plan: Plan) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "spec": plan.case.spec,
        "size": plan.case.size,
        "dtype": plan.case.dtype,
        "target": plan.target,
        "dims": dict(plan.case.dims),
        "required_features": list(plan.required_features),
        "required_limits": required_limits(plan),
        "buffers": [_buffer_entry(buffer) for buffer in plan.buffers],
        "dispatches": [_dispatch_entry(dispatch) for dispatch in plan.dispatches],
    }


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
