"""Copies between host arrays and wgpu buffers."""

from collections.abc import Sequence
from math import prod

import numpy as np
import wgpu

from wgslfuse.plan.arrays import CODECS
from wgslfuse.plan.dtypes import DType
from wgslfuse.runtime.gpu import Gpu
from wgslfuse.support.arrays import Array
from wgslfuse.support.host_memory import check_host_memory
from wgslfuse.symbolic.dynamic import nominal
from wgslfuse.symbolic.shapes import StaticShape, round_up

PIECE_BYTES = 32 << 20
"""Transfers go in pieces, so that staging never doubles a large tensor."""

_ALIGNMENT = 4


def write_array(
    gpu: Gpu, buffer: wgpu.GPUBuffer, offsets: Sequence[int], array: Array, dtype: DType
) -> None:
    write_bytes(gpu, buffer, offsets, CODECS[dtype].encode(array))


def write_bytes(gpu: Gpu, buffer: wgpu.GPUBuffer, offsets: Sequence[int], data: Array) -> None:
    """Writes a copy at each offset."""
    for start in range(0, data.size, PIECE_BYTES):
        piece = data[start : start + PIECE_BYTES]
        if padding := -piece.size % _ALIGNMENT:
            piece = np.pad(piece, (0, padding))
        with gpu.using() as device:
            for offset in offsets:
                device.queue.write_buffer(buffer, offset + start, piece)
            if buffer.size > PIECE_BYTES:
                gpu.drain()


def read_array(
    gpu: Gpu, buffer: wgpu.GPUBuffer, offset: int, shape: StaticShape, dtype: DType
) -> Array:
    size = round_up(nominal(dtype.bytes_for(prod(shape))), _ALIGNMENT)
    check_host_memory(size, "reading the result")
    data = np.empty(size, np.uint8)
    for start in range(0, data.size, PIECE_BYTES):
        piece = data[start : start + PIECE_BYTES]
        with gpu.using() as device:
            piece[:] = device.queue.read_buffer(buffer, offset + start, piece.size)
    return CODECS[dtype].decode(data, prod(shape)).reshape(shape)
