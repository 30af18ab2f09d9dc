"""Device memory for one of a Plan's buffers."""

from math import prod
from typing import Any

import numpy as np

from wgslfuse.core.arrays import Array
from wgslfuse.core.plan import Buffer
from wgslfuse.core.shapes import round_up
from wgslfuse.core.uniforms import packed
from wgslfuse.runtime.gpu import Gpu

COPY_ALIGNMENT = 256
"""The strictest alignment that an adapter may ask of a binding's offset."""

_TRANSFER_BYTES = 32 << 20
"""Transfers go in pieces, so that staging never doubles a large tensor."""

_POISON = 0xFF
"""All ones is a NaN in f32 and in f16."""


class Allocation:
    """Holds several copies when a benchmark rotates through them to stay out of the cache.

    The copies are ranges of one wgpu buffer. wgpu then puts a barrier between one run and the next,
    as it would in real use, where separate buffers would let runs overlap and look faster.
    """

    def __init__(self, gpu: Gpu, buffer: Buffer, copies: int = 1) -> None:
        self._gpu = gpu
        self._buffer = buffer
        self._copies = copies
        self._stride = round_up(buffer.bytes, COPY_ALIGNMENT)
        with gpu.using() as device:
            self._handle = device.create_buffer(
                label=buffer.name,
                size=self._stride * (copies - 1) + buffer.bytes,
                usage="UNIFORM|COPY_DST" if buffer.fields else "STORAGE|COPY_SRC|COPY_DST",
            )
        if buffer.fields:
            self._write_piece(0, np.frombuffer(packed(buffer.fields), np.uint8))

    def binding(self, copy: int) -> dict[str, Any]:
        offset = copy % self._copies * self._stride
        return {"buffer": self._handle, "offset": offset, "size": self._buffer.bytes}

    def write(self, array: Array) -> None:
        """Fills every copy with `array`, which has the buffer's dtype and shape."""
        assert array.dtype == self._buffer.dtype.numpy and array.shape == self._buffer.shape
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        for start in range(0, data.size, _TRANSFER_BYTES):
            piece = data[start : start + _TRANSFER_BYTES]
            self._write_piece(
                start, np.pad(piece, (0, -piece.size % 4)) if piece.size % 4 else piece
            )

    def poison(self) -> None:
        """Fills it with NaN, so that an element that no kernel writes cannot pass for right."""
        piece = np.full(min(self._buffer.bytes, _TRANSFER_BYTES), _POISON, np.uint8)
        for start in range(0, self._buffer.bytes, _TRANSFER_BYTES):
            self._write_piece(start, piece[: self._buffer.bytes - start])

    def read(self, copy: int = 0) -> Array:
        data = np.empty(self._buffer.bytes, np.uint8)
        for start in range(0, data.size, _TRANSFER_BYTES):
            piece = data[start : start + _TRANSFER_BYTES]
            with self._gpu.using() as device:
                piece[:] = device.queue.read_buffer(
                    self._handle, copy * self._stride + start, piece.size
                )
        shape = self._buffer.shape
        return data.view(self._buffer.dtype.numpy)[: prod(shape)].reshape(shape)

    def release(self) -> None:
        with self._gpu.using():
            self._handle.destroy()

    def _write_piece(self, start: int, piece: Array) -> None:
        with self._gpu.using() as device:
            for copy in range(self._copies):
                device.queue.write_buffer(self._handle, copy * self._stride + start, piece)
            if self._buffer.bytes * self._copies > _TRANSFER_BYTES:
                device.queue.submit([])  # Staging memory is only freed once it is submitted.
                self._gpu.wait()
