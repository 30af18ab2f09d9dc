"""The fields of the uniform buffer: dims and params that are set at run time."""

import math
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real

from wgslfuse.plan.dtypes import F32_MAX
from wgslfuse.support.errors import InputError, suggest
from wgslfuse.symbolic.dynamic import Dim

FIELD_BYTES = 4
MAX_FIELDS = 1000


@dataclass(frozen=True)
class Field:
    name: str
    slot: int
    value: float
    largest: int | None = None
    least: int = 1
    """A dim lies between these. A param has no bounds."""

    @property
    def is_dim(self) -> bool:
        return self.largest is not None

    @property
    def type(self) -> str:
        return "u32" if self.is_dim else "f32"

    @property
    def dim(self) -> Dim:
        assert self.largest is not None
        return Dim(self.name, self.slot, int(self.value), self.largest, self.least)

    @property
    def member(self) -> str:
        """Its name in WGSL."""
        return self.dim.member if self.is_dim else f"param{self.slot}"

    def set_to(self, value: object) -> "Field":
        if self.largest is not None:
            if not isinstance(value, Integral) or not self.least <= int(value) <= self.largest:
                raise InputError(
                    f"the dim '{self.name}' is {value}, "
                    f"and must be from {self.least:,} to {self.largest:,}",
                    hint="its bounds are under `dynamic`, or else its largest is under `sizes`",
                )
            return replace(self, value=int(value))
        if not isinstance(value, Real) or not fits_f32(value):
            raise InputError(f"the param '{self.name}' is {value!r}, which is no f32 number")
        return replace(self, value=float(value))


def fits_f32(number: Real | float) -> bool:
    return abs(number) <= F32_MAX or abs(number) == math.inf  # type: ignore[operator]


def with_values(fields: Sequence[Field], values: Mapping[str, object]) -> tuple[Field, ...]:
    names = [field.name for field in fields]
    for name in values:
        if name not in names:
            raise InputError(f"'{name}' is no dynamic dim or param", hint=suggest(str(name), names))
    return tuple(field.set_to(values.get(field.name, field.value)) for field in fields)


def packed(fields: Sequence[Field]) -> bytes:
    layout = "".join("I" if field.is_dim else "f" for field in fields)
    return struct.pack(f"<{layout}", *(field.value for field in fields))
