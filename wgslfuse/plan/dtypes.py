"""Storage types: how a tensor lies in a buffer. `compiler/wgsl/storage/` has a loader for each."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

from wgslfuse.plan.elements import ElementType
from wgslfuse.support.errors import InputError, suggest
from wgslfuse.symbolic.dynamic import Extent
from wgslfuse.symbolic.shapes import ceil_div

WORD_BYTES = 16
"""The unit of loads and stores, and of buffer padding."""

F32_MAX = 3.4028234663852886e38


@dataclass(frozen=True)
class Storage:
    bits: int
    """Of one element."""
    element: ElementType
    """What a load gives, and a store takes."""
    numpy: str
    """The dtype of its arrays on the host."""
    largest: float
    saturates: bool
    """Whether a finite value past `largest` is stored as that, and not as an infinity."""
    epsilon: float
    """The step between neighbouring values, relative to them."""
    smallest_step: float
    """Results that differ by no more are equally right: subnormals are coarse, or flushed."""
    tolerance: float
    """The default bound on `max_error`."""
    aliases: tuple[str, ...] = ()


class DType(StrEnum):
    """A storage type's name, with its record."""

    storage: Storage

    F32 = (
        "f32",
        Storage(
            bits=32,
            element=ElementType.F32,
            numpy="<f4",
            largest=F32_MAX,
            saturates=False,
            epsilon=2.0**-23,
            smallest_step=2.0**-120,
            tolerance=1e-4,
            aliases=("fp32", "float32", "float"),
        ),
    )
    F16 = (
        "f16",
        Storage(
            bits=16,
            element=ElementType.F32,
            numpy="<f2",
            largest=65504.0,
            saturates=True,
            epsilon=2.0**-10,
            smallest_step=2.0**-24,
            tolerance=1e-2,
            aliases=("fp16", "float16", "half"),
        ),
    )

    def __new__(cls, name: str, storage: Storage | None = None) -> DType:
        member = str.__new__(cls, name)
        member._value_ = name
        assert storage
        member.storage = storage
        return member

    @property
    def numpy(self) -> str:
        return self.storage.numpy

    @property
    def host_itemsize(self) -> int:
        return int(self.numpy[2:])

    @property
    def per_word(self) -> int:
        return 8 * WORD_BYTES // self.storage.bits

    def bytes_for(self, count: Extent) -> Extent:
        """In a buffer, before padding."""
        return ceil_div(count * self.storage.bits, 8)

    @classmethod
    def parse(cls, text: str) -> DType:
        for dtype in cls:
            if text.lower() in (dtype, *dtype.storage.aliases):
                return dtype
        raise InputError(f"unknown dtype '{text}'", hint=suggest(text, cls))


DEFAULT_DTYPES = (DType.F32, DType.F16)
"""Those of a spec that names none."""
