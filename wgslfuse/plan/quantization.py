"""GGML's Q4_0 and Q8_0: blocks of codes along the last axis, each block with an f16 scale."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wgslfuse.plan.dtypes import DType
from wgslfuse.support.arrays import BLOCK, Array, map_blocks
from wgslfuse.support.errors import InputError
from wgslfuse.symbolic.shapes import Shape, show_shape

BLOCK_SIZE = 32
SCALES_DTYPE = DType.F16


@dataclass(frozen=True)
class Scheme:
    """An element's value is `(code - zero) * scale`."""

    zero: int
    scale: Callable[[Array], Array]
    """Of each row of blocks, in f32."""
    code: Callable[[Array], Array]
    """Of values that are divided by their scale."""


def _signed_peak(blocks: Array) -> Array:
    return np.take_along_axis(blocks, np.abs(blocks).argmax(1, keepdims=True), 1)


def _round_half_away(values: Array) -> Array:
    return np.asarray(np.trunc(values.astype(np.float64) + np.copysign(0.5, values)))


SCHEMES = {
    DType.Q4: Scheme(8, lambda b: _signed_peak(b) / -8, lambda x: np.trunc(x + 8.5).clip(0, 15)),
    DType.Q8: Scheme(0, lambda b: np.abs(b).max(1, keepdims=True) / 127, _round_half_away),
}


def codes_dtype(dtype: DType) -> DType:
    return DType(str(dtype.storage.codes))


def scales_name(name: str) -> str:
    """Of the buffer that goes with the codes in `name`."""
    return f"{name}.scales"


def scales_shape(shape: Shape, dtype: DType) -> Shape:
    if not shape or shape[-1] % BLOCK_SIZE != 0:
        raise InputError(
            f"the last axis of a {dtype} tensor must be a multiple of {BLOCK_SIZE}, "
            f"and its shape is {show_shape(shape)}",
            hint="each block of that many values has one scale",
        )
    return (*shape[:-1], shape[-1] // BLOCK_SIZE)


def quantize(values: Array, dtype: DType) -> tuple[Array, Array]:
    """The codes and the scales. A block that no f16 can scale gets a scale that is not finite."""
    scheme, blocks = SCHEMES[dtype], values.reshape(-1, BLOCK_SIZE)
    codes = np.empty(blocks.shape, codes_dtype(dtype).numpy)
    scales = np.empty((len(blocks), 1), SCALES_DTYPE.numpy)

    def fill(rows: slice) -> None:
        some = blocks[rows].astype(np.float32)
        scales[rows] = scale = scheme.scale(some)
        codes[rows] = scheme.code(some * np.nan_to_num(1 / scale, posinf=0, neginf=0))

    map_blocks(fill, len(blocks), BLOCK // BLOCK_SIZE)
    return codes.reshape(values.shape), scales.reshape(*values.shape[:-1], -1)


def dequantize(codes: Array, scales: Array, zero: int) -> Array:
    """In f32, which holds each product exactly."""
    blocks = codes.reshape(*scales.shape, BLOCK_SIZE).astype(np.float32) - zero
    return np.asarray(blocks * scales[..., None].astype(np.float32)).reshape(codes.shape)
