"""The manifest: a Plan as data to store, in `manifest.json` or in saved results."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, to_builtins
from msgspec.structs import asdict

from wgslfuse.plan.dtypes import CASE_DTYPES, WORD_BYTES, WRITTEN_DTYPES, DType
from wgslfuse.plan.limits import required_limits
from wgslfuse.plan.members import Member, ScalarType, holds
from wgslfuse.plan.plan import UNIFORM_BUFFER, Access, Binding, Buffer, Case, Dispatch, Plan, Role
from wgslfuse.plan.quantization import SCHEMES
from wgslfuse.plan.source import code_key
from wgslfuse.plan.target import SubgroupMatrix
from wgslfuse.plan.uniforms import FIELD_BYTES, Field, fits_f32
from wgslfuse.support.models import Count, PositiveCount, Record, about, requires
from wgslfuse.symbolic.conditions import Condition
from wgslfuse.symbolic.rules import Rule, dims_in

FORMAT = 2
"""The newest. A manifest has the oldest format whose readers run it rightly."""
MANIFEST_FILE = "manifest.json"

SpecName = Annotated[str, about("The spec's name.")]
SizeLabel = Annotated[str, about("The size's label.")]
CaseDType = Annotated[DType, about("How tensors are stored, unless pinned.", enum=[*CASE_DTYPES])]
TargetName = Annotated[
    str, about("Code for any WebGPU device, or for one adapter.", enum=["web", "native"])
]

_Infinity = Literal["Infinity", "-Infinity"]
"""JSON has no such numbers. JavaScript and Python both convert these strings."""
_INFINITIES: Mapping[float, _Infinity] = {math.inf: "Infinity", -math.inf: "-Infinity"}

_XYZ = tuple[PositiveCount, PositiveCount, PositiveCount]
_NOT_EMPTY = Meta(min_length=1)


class FieldEntry(Record, frozen=True):
    """A dynamic dim or a param, in the uniform buffer."""

    name: str
    type: Annotated[Literal["u32", "f32"], about("u32 for a dynamic dim, and f32 for a param.")]
    offset: Annotated[Count, about("In bytes.", multipleOf=FIELD_BYTES)]
    value: Annotated[
        int | float | _Infinity, about("The dim at this size, or the param's default.")
    ]
    min: Annotated[Count | None, about("A dim's bound, for the host to check.")] = None
    max: Annotated[Count | None, about("A dim's bound, for the host to check.")] = None

    def __post_init__(self) -> None:
        if self.type == "u32":
            most = self.max or 0
            if not (isinstance(self.value, int) and self._least <= self.value <= most < 1 << 32):
                raise ValueError("A dim's `value` must be from its `min` to its `max`, a u32")
        elif not (isinstance(self.value, str) or fits_f32(self.value)):
            raise ValueError("A param's `value` must be an f32 number")

    @property
    def _least(self) -> int:
        return 1 if self.min is None else self.min

    @classmethod
    def of(cls, field: Field) -> "FieldEntry":
        offset, value = field.slot * FIELD_BYTES, _INFINITIES.get(field.value, field.value)
        if field.is_dim:
            return cls(field.name, "u32", offset, value, min=field.least, max=field.largest)
        return cls(field.name, "f32", offset, value)

    def to_field(self, slot: int) -> Field:
        if self.type == "u32":
            return Field(self.name, slot, int(self.value), self.max, self._least)
        return Field(self.name, slot, float(self.value))


class MemberEntry(Record, frozen=True):
    """One number of a hand-written shader's own struct or value."""

    name: Annotated[str, about("Its path in the shader, for information.")]
    type: ScalarType
    offset: Annotated[Count, about("In bytes.")]
    value: int | float | _Infinity
    param: Annotated[str | None, about("The param that it holds, which a host may set.")] = None

    def __post_init__(self) -> None:
        if not holds(self.type, self.to_member().value):
            raise ValueError("A member's `value` must be of its `type`")

    @classmethod
    def of(cls, member: Member) -> "MemberEntry":
        value = _INFINITIES.get(member.value, member.value)
        return cls(member.name, member.type, member.offset, value, member.param)

    def to_member(self) -> Member:
        value = float(self.value) if isinstance(self.value, str) else self.value
        return Member(self.name, self.type, self.offset, value, self.param)


class BufferEntry(Record, frozen=True, kw_only=True):
    name: Annotated[str, about("Unique in this manifest.")]
    tensor: Annotated[str | None, about("The name in the spec, where that differs.")] = None
    role: Annotated[
        Role,
        about("A `state` starts as zeros, a `weight` is loaded once, and both last. Format 2."),
    ]
    dtype: Annotated[DType, about("Any but f32 and f16 is format 2.", enum=[*WRITTEN_DTYPES])]
    quantized: Annotated[
        DType | None,
        about("If it holds codes, whose scales are the buffer `<name>.scales`.", enum=[*SCHEMES]),
    ] = None
    shape: Annotated[tuple[PositiveCount, ...], about("At this size. Data is dense and row-major.")]
    bytes: Annotated[PositiveCount, about("At this size, with padding.", multipleOf=WORD_BYTES)]
    shape_rule: Annotated[
        tuple[Rule, ...], about("Each axis at other values of dynamic dims.")
    ] = ()
    bytes_rule: Annotated[Rule | None, about("The bytes at other values of dynamic dims.")] = None
    fields: Annotated[
        tuple[Annotated[FieldEntry, requires("type", ["u32"], "min", "max")], ...],
        about("Of the uniform buffer: dims, then params."),
        _NOT_EMPTY,
    ] = ()
    offset: Annotated[
        Count, about("Where the tensor starts, after `members`. Format 2.", multipleOf=4)
    ] = 0
    start: Annotated[Literal["zeros"] | None, about("What each run must find. Format 2.")] = None
    copy_of: Annotated[str | None, about("The input that each run must find. Format 2.")] = None
    members: Annotated[
        tuple[MemberEntry, ...], about("What each run must find, with zeros between. Format 2.")
    ] = ()

    def __post_init__(self) -> None:
        if self.dtype not in WRITTEN_DTYPES or self.quantized not in (None, *SCHEMES):
            raise ValueError("A quantised dtype goes in `quantized`, and no other does")
        if self.offset % 4:
            raise ValueError("`offset` must be a multiple of 4")
        if any(entry.to_member().end > (self.offset or self.bytes) for entry in self.members):
            raise ValueError("`members` must lie within the buffer, and before its tensor")
        if (self.fields or self.role == "uniform") and self.shape != (len(self.fields),):
            raise ValueError("`shape` must count the `fields`")
        if self.shape_rule and len(self.shape_rule) != len(self.shape):
            raise ValueError("`shape_rule` must hold a rule for each axis")

    @classmethod
    def of(cls, buffer: Buffer) -> "BufferEntry":
        return cls(
            name=buffer.name,
            tensor=None if buffer.tensor == buffer.name else buffer.tensor,
            role=buffer.role,
            dtype=buffer.dtype,
            quantized=buffer.quantized,
            shape=buffer.shape,
            bytes=buffer.bytes,
            shape_rule=buffer.shape_rule,
            bytes_rule=buffer.bytes_rule,
            fields=tuple(map(FieldEntry.of, buffer.fields)),
            offset=buffer.offset,
            start="zeros" if buffer.zeroed else None,
            copy_of=buffer.copy_of,
            members=tuple(map(MemberEntry.of, buffer.members)),
        )

    def to_buffer(self) -> Buffer:
        buffer = Buffer(
            self.name,
            self.role,
            self.dtype,
            self.shape,
            self.shape_rule,
            self.bytes_rule,
            fields=tuple(entry.to_field(slot) for slot, entry in enumerate(self.fields)),
            quantized=self.quantized,
            members=tuple(entry.to_member() for entry in self.members),
            offset=self.offset,
            zeroed=self.start == "zeros",
            copy_of=self.copy_of,
        )
        return replace(buffer, min_bytes=self.bytes) if self.bytes > buffer.bytes else buffer


_Buffer = Annotated[
    BufferEntry,
    requires("role", ["uniform"], "fields"),
    about(
        "One to allocate.",
        dependencies={"shape_rule": ["bytes_rule"], "bytes_rule": ["shape_rule"]},
    ),
]


class BindingEntry(Record, frozen=True):
    buffer: Annotated[str, about("A buffer's name.")]
    access: Access
    group: Annotated[Count | None, about("With `binding`, where it goes. Format 2.")] = None
    binding: Count | None = None
    size: Annotated[
        PositiveCount | None, about("The bytes to bind, if not all. Format 2.", multipleOf=4)
    ] = None

    @classmethod
    def of(cls, binding: Binding) -> "BindingEntry":
        group, number = binding.slot or (None, None)
        return cls(binding.buffer, binding.access, group, number, binding.size)

    def to_binding(self) -> Binding:
        slot = None if self.binding is None else (self.group or 0, self.binding)
        return Binding(self.buffer, self.access, slot, self.size)


class DispatchEntry(Record, frozen=True, kw_only=True):
    file: Annotated[str, about("The shader, beside the manifest. Dispatches may share one.")]
    entry_point: str
    workgroups: Annotated[_XYZ, about("The counts in x, y and z, at this size.")]
    workgroups_rule: Annotated[
        tuple[Rule, ...],
        about("The counts at other values of dynamic dims."),
        Meta(min_length=3, max_length=3),
    ] = ()
    workgroup_size: Annotated[_XYZ, about("The threads of a workgroup.")]
    workgroup_bytes: Annotated[Count, about("The shared memory of a workgroup.")]
    bytes_moved: Annotated[Count, about("The bytes read and written at this size.")]
    overrides: Annotated[
        dict[str, int | float], about("The pipeline's `constants`, by name or @id. Format 2.")
    ] = msgspec.field(default_factory=dict)
    bindings: Annotated[
        tuple[BindingEntry, ...],
        about("The i-th is binding i of group 0, unless it says otherwise."),
        _NOT_EMPTY,
    ]

    @classmethod
    def of(cls, dispatch: Dispatch) -> "DispatchEntry":
        return cls(
            file=dispatch.file,
            entry_point=dispatch.entry_point,
            workgroups=dispatch.workgroups,
            workgroups_rule=dispatch.workgroups_rule,
            workgroup_size=dispatch.workgroup_size,
            workgroup_bytes=dispatch.workgroup_bytes,
            bytes_moved=dispatch.bytes_moved,
            overrides=dict(dispatch.overrides),
            bindings=tuple(map(BindingEntry.of, dispatch.bindings)),
        )

    def to_dispatch(self, source: str) -> Dispatch:
        return Dispatch(
            file=self.file,
            source=source,
            entry_point=self.entry_point,
            workgroups=self.workgroups,
            workgroups_rule=self.workgroups_rule,
            workgroup_size=self.workgroup_size,
            workgroup_bytes=self.workgroup_bytes,
            bytes_moved=self.bytes_moved,
            overrides=tuple(self.overrides.items()),
            bindings=tuple(entry.to_binding() for entry in self.bindings),
        )


class MatrixEntry(Record, frozen=True):
    """Subgroup matrices: m by k and k by n in f16, summed in f32."""

    m: PositiveCount
    n: PositiveCount
    k: PositiveCount
    subgroup_size: Annotated[PositiveCount, about("The threads that every subgroup must have.")]


class WeightsEntry(Record, frozen=True):
    """A safetensors file with a tensor for each `weight`, of its name and with its bytes."""

    file: Annotated[str, about("From the manifest's folder. A build with a checkpoint writes it.")]
    layout: Annotated[str, about("It fits only if its metadata has this as `wgslfuse_layout`.")]


class Manifest(Record, frozen=True, kw_only=True):
    """All that a host program needs to run a case, besides its shaders."""

    format: Annotated[PositiveCount, about("Refuse one that you do not know.", enum=[1, FORMAT])]
    spec: SpecName
    size: SizeLabel
    dtype: CaseDType
    target: TargetName
    dims: Annotated[dict[str, Annotated[int, Meta(ge=0)]], about("Every dim's value at this size.")]
    required_features: Annotated[
        tuple[str, ...], about("To ask the device for, by WebGPU's names.")
    ]
    subgroup_matrix: Annotated[
        MatrixEntry | None, about("What the device must have, if the code uses them. Format 2.")
    ] = None
    required_limits: Annotated[
        dict[str, PositiveCount],
        about("Those above WebGPU's defaults, for the largest values of dynamic dims."),
    ]
    conditions: Annotated[
        tuple[Condition, ...], about("What must hold between dynamic dims. Format 2.")
    ] = ()
    weights: Annotated[
        WeightsEntry | None, about("Of a model, at any but a test size. Format 2.")
    ] = None
    buffers: Annotated[tuple[_Buffer, ...], _NOT_EMPTY]
    dispatches: Annotated[tuple[DispatchEntry, ...], about("What to run, in order."), _NOT_EMPTY]

    def __post_init__(self) -> None:
        if self.dtype not in CASE_DTYPES:
            raise ValueError("A case's `dtype` must be f32 or f16")
        names = {buffer.name for buffer in self.buffers}
        if len(names) < len(self.buffers):
            raise ValueError("`buffers` repeats a name")
        inputs = {buffer.name for buffer in self.buffers if buffer.role == "input"}
        if any(buffer.copy_of not in (None, *inputs) for buffer in self.buffers):
            raise ValueError("A buffer's `copy_of` names no input")
        for i, dispatch in enumerate(self.dispatches):
            for j, binding in enumerate(dispatch.bindings):
                if binding.buffer not in names:
                    raise ValueError(f"`dispatches[{i}].bindings[{j}].buffer` is not in `buffers`")
        for place, rules in self._rules():
            if unknown := dims_in(*rules) - self.dims.keys():
                raise ValueError(f"A rule of `{place}` names '{min(unknown)}', not one of `dims`")

    def _rules(self) -> Iterator[tuple[str, tuple[Rule, ...]]]:
        for i, buffer in enumerate(self.buffers):
            yield f"buffers[{i}]", (*buffer.shape_rule, buffer.bytes_rule or 0)
        for i, dispatch in enumerate(self.dispatches):
            yield f"dispatches[{i}]", dispatch.workgroups_rule
        for i, condition in enumerate(self.conditions):
            yield f"conditions[{i}]", (condition.value, condition.at_most)

    @classmethod
    def of(cls, plan: Plan) -> "Manifest":
        matrix = plan.subgroup_matrix
        return cls(
            format=1 if _suits_format_1(plan) else 2,
            spec=plan.case.spec,
            size=plan.case.size,
            dtype=plan.case.dtype,
            target=plan.target,
            dims=dict(plan.case.dims),
            required_features=plan.required_features,
            subgroup_matrix=MatrixEntry(**vars(matrix)) if matrix else None,
            required_limits=required_limits(plan),
            conditions=plan.conditions,
            weights=WeightsEntry(**vars(plan.weights)) if plan.weights else None,
            buffers=tuple(map(BufferEntry.of, plan.buffers)),
            dispatches=tuple(map(DispatchEntry.of, plan.dispatches)),
        )


def _suits_format_1(plan: Plan) -> bool:
    bindings = [binding for dispatch in plan.dispatches for binding in dispatch.bindings]
    return not (
        plan.subgroup_matrix
        or plan.conditions
        or any(b.role in ("state", "weight") or b.dtype not in CASE_DTYPES for b in plan.buffers)
        or any(field.least != 1 for field in plan.fields)
        or any(dispatch.overrides for dispatch in plan.dispatches)
        or any(b.slot or b.size for b in bindings)
        or any(b.access == "uniform" and b.buffer != UNIFORM_BUFFER for b in bindings)
        or any(b.role == "constant" or b.offset or b.is_reset for b in plan.buffers)
    )


class SavedDispatch(DispatchEntry, frozen=True, kw_only=True):
    shader: Annotated[str, about("A key of the document's `shaders`.")]


class SavedPlan(Manifest, frozen=True, kw_only=True):
    """A manifest whose shaders are in the same document."""

    dispatches: Annotated[tuple[SavedDispatch, ...], about("What to run, in order."), _NOT_EMPTY]

    def to_plan(self, shaders: Mapping[str, str]) -> Plan:
        return Plan(
            Case(self.spec, self.size, self.dtype, self.dims),
            self.target,
            tuple(entry.to_buffer() for entry in self.buffers),
            tuple(entry.to_dispatch(shaders[entry.shader]) for entry in self.dispatches),
            self.required_features,
            SubgroupMatrix(**asdict(self.subgroup_matrix)) if self.subgroup_matrix else None,
            self.conditions,
        )


def saved_plan(plan: Plan, shaders: dict[str, str]) -> SavedPlan:
    """Adds to `shaders` the code that is new to it."""
    manifest, dispatches = Manifest.of(plan), []
    for entry, dispatch in zip(manifest.dispatches, plan.dispatches, strict=True):
        shaders.setdefault(key := code_key(dispatch.source), dispatch.source)
        dispatches.append(SavedDispatch(**asdict(entry), shader=key))
    keys: dict[str, Any] = asdict(manifest) | {"dispatches": tuple(dispatches)}
    return SavedPlan(**keys)


def plan_files(plan: Plan) -> dict[str, str]:
    """File name to text, with the manifest last."""
    shaders = {file: dispatch.source for file, dispatch in plan.shaders.items()}
    return {**shaders, MANIFEST_FILE: _layout(to_builtins(Manifest.of(plan))) + "\n"}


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
    return isinstance(value, list | tuple) and any(
        isinstance(v, dict) and "op" not in v for v in value
    )
