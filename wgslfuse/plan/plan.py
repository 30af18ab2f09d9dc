"""A Plan is buffers, and dispatches of WGSL text. Whatever is built, run or timed is a Plan."""

import builtins
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Literal

from wgslfuse.plan.dtypes import WORD_BYTES, DType
from wgslfuse.plan.members import Member, pack_members
from wgslfuse.plan.target import SubgroupMatrix
from wgslfuse.plan.uniforms import Field, packed, with_values
from wgslfuse.symbolic.conditions import Condition
from wgslfuse.symbolic.dynamic import Extent, is_dynamic, nominal, rule_for
from wgslfuse.symbolic.rules import Rule, evaluate
from wgslfuse.symbolic.shapes import Shape, StaticShape, nominal_shape, round_up

Role = Literal["input", "output", "state", "weight", "temp", "uniform", "constant"]
Access = Literal["read", "read_write", "uniform"]
Extent3 = tuple[int, int, int]
Slot = tuple[int, int]
"""A bind group's number, and a binding's in it."""

GIVEN_ROLES: tuple[Role, ...] = ("input", "state", "weight")
"""Of the buffers that hold data when a run starts."""
UNIFORM_BUFFER = "uniform.0"
OUTPUT_SUFFIX = ".out"


@dataclass(frozen=True)
class Case:
    """One spec at one size and one dtype."""

    spec: str
    size: str
    dtype: DType
    dims: Mapping[str, int] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.spec}/{self.size}/{self.dtype}"

    def to_json(self) -> dict[str, str]:
        return {"spec": self.spec, "size": self.size, "dtype": self.dtype}


@dataclass(frozen=True)
class Buffer:
    name: str
    role: Role
    dtype: DType
    shape: StaticShape
    shape_rule: tuple[Rule, ...] = ()
    """If the shape varies."""
    bytes_rule: Rule | None = None
    fields: tuple[Field, ...] = ()
    """Of the uniform buffer."""
    quantized: DType | None = None
    """If it holds the codes of a tensor of this dtype. Another buffer holds their scales."""

    # The rest is for hand-written shaders.
    members: tuple[Member, ...] = ()
    offset: int = 0
    """The bytes of members that come before the tensor."""
    min_bytes: int = 0
    """If the shader takes more room than the tensor does."""
    zeroed: bool = False
    copy_of: str | None = None
    """Each run must find zeros in it, or this input."""

    @classmethod
    def of(cls, name: str, role: Role, dtype: DType, shape: Shape) -> "Buffer":
        """For a shape that may be dynamic."""
        if not is_dynamic(*shape):
            return cls(name, role, dtype, nominal_shape(shape))
        bytes_rule = rule_for(_padded_bytes(shape, dtype))
        return cls(name, role, dtype, nominal_shape(shape), rules_for(shape), bytes_rule)

    @property
    def bytes(self) -> int:
        return round_up(max(self.offset + self.tensor_bytes, self.min_bytes), WORD_BYTES)

    @property
    def tensor_bytes(self) -> int:
        """With no padding."""
        return nominal(self.dtype.bytes_for(self.count))

    @property
    def count(self) -> int:
        return prod(self.shape)

    def at(self, dims: Mapping[str, int]) -> "Buffer":
        """At these values of the dynamic dims."""
        shape = tuple(evaluate(rule, dims) for rule in self.shape_rule)
        return replace(self, shape=shape) if shape and shape != self.shape else self

    @property
    def preset(self) -> builtins.bytes:
        """What it holds from its start that is no tensor: fields or members."""
        if self.fields:
            return packed(self.fields)
        return pack_members(self.members, self.offset or (self.bytes if self.members else 0))

    @property
    def is_reset(self) -> bool:
        """Whether a run may change something in it that the next run needs."""
        is_written = self.role in ("output", "temp")
        return is_written and bool(self.zeroed or self.copy_of or self.offset or self.members)

    @property
    def tensor(self) -> str:
        """The name in the spec. An output that shares it with an input is the buffer `name.out`."""
        return self.name.removesuffix(OUTPUT_SUFFIX)


@dataclass(frozen=True)
class Binding:
    buffer: str
    access: Access
    slot: Slot | None = None
    """By default, the dispatch's bindings are those of group 0, in order."""
    size: int | None = None
    """If less than the whole buffer is bound, for the sake of `arrayLength`."""


@dataclass(frozen=True)
class Dispatch:
    file: str
    source: str
    workgroups: Extent3
    workgroup_size: Extent3
    bindings: tuple[Binding, ...]
    bytes_moved: int
    workgroup_bytes: int = 0
    entry_point: str = "main"
    workgroups_rule: tuple[Rule, ...] = ()
    """If the grid varies."""
    overrides: tuple[tuple[str, float], ...] = ()
    """Each by its name, or by its `@id` if it has one."""

    @property
    def slots(self) -> list[Slot]:
        return [binding.slot or (0, position) for position, binding in enumerate(self.bindings)]

    @property
    def groups(self) -> list[dict[int, Binding]]:
        """The bindings of each bind group, by number. A group that is passed over is empty."""
        groups: list[dict[int, Binding]] = [{} for _ in range(max(self.slots)[0] + 1)]
        for (group, number), binding in zip(self.slots, self.bindings, strict=True):
            groups[group][number] = binding
        return groups


@dataclass(frozen=True)
class WeightsFile:
    file: str
    """From the manifest's folder."""
    layout: str


@dataclass(frozen=True)
class Plan:
    case: Case
    target: str
    buffers: tuple[Buffer, ...]
    dispatches: tuple[Dispatch, ...]
    required_features: tuple[str, ...] = ()
    subgroup_matrix: SubgroupMatrix | None = None
    conditions: tuple[Condition, ...] = ()
    weights: WeightsFile | None = None
    """Of a model that is built, at any but a test size."""

    @property
    def bytes_moved(self) -> int:
        return sum(dispatch.bytes_moved for dispatch in self.dispatches)

    @property
    def shaders(self) -> dict[str, Dispatch]:
        """Each file, and the first dispatch that runs it."""
        first: dict[str, Dispatch] = {}
        for dispatch in self.dispatches:
            first.setdefault(dispatch.file, dispatch)
        return first

    def with_role(self, *roles: Role) -> list[Buffer]:
        return [buffer for buffer in self.buffers if buffer.role in roles]

    @property
    def results(self) -> list[Buffer]:
        """What a run leaves for its caller."""
        return [*self.with_role("output"), *self.with_role("state")]

    @property
    def fields(self) -> tuple[Field, ...]:
        return tuple(field for buffer in self.buffers for field in buffer.fields)

    def at(self, values: Mapping[str, object]) -> "Plan":
        """The same shaders, with these values of dynamic dims and params."""
        plan = self._at(values)
        for condition in self.conditions:
            condition.check(plan.case.dims)
        return plan

    def at_largest(self) -> "Plan":
        """For its needs. Its conditions may forbid running it so."""
        return self._at({field.name: field.largest for field in self.fields if field.is_dim})

    def _at(self, values: Mapping[str, object]) -> "Plan":
        if not values:
            return self
        fields = with_values(self.fields, values)
        dims = {**self.case.dims, **{f.name: int(f.value) for f in fields if f.is_dim}}

        def resized(buffer: Buffer) -> Buffer:
            return replace(buffer, fields=fields) if buffer.fields else buffer.at(dims)

        def relaunched(dispatch: Dispatch) -> Dispatch:
            grid = [evaluate(rule, dims) for rule in dispatch.workgroups_rule]
            return replace(dispatch, workgroups=(grid[0], grid[1], grid[2])) if grid else dispatch

        return replace(
            self,
            case=replace(self.case, dims=dims),
            buffers=tuple(map(resized, self.buffers)),
            dispatches=tuple(map(relaunched, self.dispatches)),
        )


def output_buffer_name(output: str, inputs: Container[str]) -> str:
    return output + OUTPUT_SUFFIX if output in inputs else output


def uniform_buffer(fields: Sequence[Field]) -> Buffer:
    return Buffer(UNIFORM_BUFFER, "uniform", DType.F32, (len(fields),), fields=tuple(fields))


def rules_for(extents: Sequence[Extent]) -> tuple[Rule, ...]:
    return tuple(map(rule_for, extents)) if is_dynamic(*extents) else ()


def _padded_bytes(shape: Shape, dtype: DType) -> Extent:
    return round_up(dtype.bytes_for(prod(shape)), WORD_BYTES)
