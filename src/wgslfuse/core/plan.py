"""The Plan: buffers, dispatches and WGSL text. All that is built, run or timed is one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import prod
from typing import Literal

from wgslfuse.core.dtypes import WORD_BYTES, DType
from wgslfuse.core.shapes import Shape, round_up

Role = Literal["input", "output", "temp"]
Access = Literal["read", "read_write"]
Extent3 = tuple[int, int, int]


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
    shape: Shape

    @property
    def bytes(self) -> int:
        return round_up(prod(self.shape) * self.dtype.itemsize, WORD_BYTES)

    @property
    def tensor(self) -> str:
        """The name in the spec. An output that shares it with an input is the buffer `name.out`."""
        return self.name.removesuffix(".out")


@dataclass(frozen=True)
class Binding:
    buffer: str
    access: Access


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


@dataclass(frozen=True)
class Plan:
    case: Case
    target: str
    buffers: tuple[Buffer, ...]
    dispatches: tuple[Dispatch, ...]
    required_features: tuple[str, ...] = ()

    @property
    def bytes_moved(self) -> int:
        return sum(dispatch.bytes_moved for dispatch in self.dispatches)

    def with_role(self, role: Role) -> list[Buffer]:
        return [buffer for buffer in self.buffers if buffer.role == role]
