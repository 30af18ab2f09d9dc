"""Storage types: how a tensor lies in a buffer. `compiler/wgsl/storage/` has their loaders."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum

from wgslfuse.plan.elements import ElementType
from wgslfuse.support.errors import InputError, suggest
from wgslfuse.symbolic.dynamic import Extent
from wgslfuse.symbolic.shapes import ceil_div

WORD_BYTES = 16
"""The unit of loads and stores, and of buffer padding."""

F32_MAX = 3.4028234663852886e38
I32_MIN, I32_MAX = -(1 << 31), (1 << 31) - 1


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
    """Whether a finite value past its range is stored as the end of that, and not as infinity."""
    epsilon: float
    """The step between neighbouring values, relative to them."""
    smallest_step: float
    """Results that differ by no more are equally right: subnormals are coarse, or flushed."""
    tolerance: float
    """The default bound on `max_error`."""
    aliases: tuple[str, ...] = ()
    is_signed: bool = True
    codes: str | None = None
    """If it is quantised: the dtype of its codes. `quantization.py` says what they stand for."""

    @property
    def least(self) -> float:
        if not self.is_signed:
            return 0
        return -self.largest - (self.element is ElementType.I32)


def _integers(bits: int, numpy: str, largest: int, *aliases: str) -> Storage:
    return Storage(bits, ElementType.I32, numpy, largest, True, 0, 0, 0, aliases, "i" in numpy)


def _quantized(bits: int, codes: str, alias: str) -> Storage:
    return Storage(bits, ElementType.F32, "<f4", F32_MAX, False, 0, 0, 0, (alias,), codes=codes)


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
    BF16 = (
        "bf16",
        Storage(
            bits=16,
            element=ElementType.F32,
            numpy="<f4",
            largest=float.fromhex("0x1.fep127"),
            saturates=True,
            epsilon=2.0**-7,
            smallest_step=2.0**-120,
            tolerance=2e-2,
            aliases=("bfloat16",),
        ),
    )
    I32 = "i32", _integers(32, "<i4", I32_MAX, "int32", "int")
    U8 = "u8", _integers(8, "|u1", 255, "uint8")
    I8 = "i8", _integers(8, "|i1", 127, "int8")
    BOOL = "bool", _integers(8, "|b1", 1)
    U4 = "u4", _integers(4, "|u1", 15, "uint4")
    Q4 = "q4", _quantized(4, "u4", "q4_0")
    Q8 = "q8", _quantized(8, "i8", "q8_0")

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

    @property
    def is_integer(self) -> bool:
        return self.storage.element is ElementType.I32

    @property
    def is_quantized(self) -> bool:
        return self.storage.codes is not None

    def bytes_for(self, count: Extent) -> Extent:
        """In a buffer, before padding."""
        return ceil_div(count * self.storage.bits, 8)

    @classmethod
    def parse(cls, text: str) -> DType:
        for dtype in cls:
            if text.lower() in (dtype, *dtype.storage.aliases):
                return dtype
        raise InputError(f"unknown dtype '{text}'", hint=_WIDER.get(text) or suggest(text, cls))

    @classmethod
    def parse_case(cls, text: str) -> DType:
        hint = "pin other dtypes on a tensor, as in `x: {shape: [n], dtype: u8}`"
        return _among(cls.parse(text), CASE_DTYPES, "a case is f32 or f16", hint)

    @classmethod
    def parse_written(cls, text: str) -> DType:
        """Of what a kernel stores."""
        hint = "a quantised tensor can only be an input"
        return _among(cls.parse(text), WRITTEN_DTYPES, "a kernel stores plain numbers", hint)


def _among(dtype: DType, allowed: Collection[DType], rule: str, hint: str) -> DType:
    if dtype not in allowed:
        raise InputError(f"{rule}, and not {dtype}", hint=hint)
    return dtype


CASE_DTYPES = (DType.F32, DType.F16)
WRITTEN_DTYPES = tuple(dtype for dtype in DType if not dtype.is_quantized)
"""They are also those that a buffer can have."""

_WIDER = dict.fromkeys(("i64", "int64", "long", "u32", "uint32"), "the widest integer is i32")
