"""Ranges of device memory: making them, and binding them."""

from collections.abc import Iterable
from dataclasses import dataclass

import wgpu

from wgslfuse.runtime.gpu import Gpu
from wgslfuse.support.errors import LimitError
from wgslfuse.support.host_memory import check_host_memory


@dataclass(eq=False, slots=True)
class Block:
    buffer: wgpu.GPUBuffer
    offset: int
    size: int
    is_shared: bool = False
    """A caller holds the buffer too, so it is never used for anything else."""


def check_memory(gpu: Gpu, needed: int) -> None:
    """An adapter that runs out of the host's memory gives zeros or a crash, and no error."""
    if gpu.adapter.uses_host_memory:
        check_host_memory(needed, "the adapter")


def create_buffer(gpu: Gpu, label: str, size: int, usage: str) -> wgpu.GPUBuffer:
    check_memory(gpu, size)
    try:
        with gpu.using() as device:
            return device.create_buffer(label=label, size=size, usage=usage)
    except LimitError:  # WebGPU does not tell how much memory an adapter has.
        raise LimitError(f"'{label}' needs {size:,} bytes; the adapter is out of memory") from None


def create_block(gpu: Gpu, label: str, size: int) -> Block:
    """A whole buffer, which can be bound in any way and copied to and from."""
    return Block(create_buffer(gpu, label, size, "STORAGE|UNIFORM|COPY_SRC|COPY_DST"), 0, size)


def create_bind_group(
    device: wgpu.GPUDevice, layout: wgpu.GPUBindGroupLayout, blocks: Iterable[tuple[int, Block]]
) -> wgpu.GPUBindGroup:
    """Each block comes with its binding's number."""
    entries = [
        {"binding": slot, "resource": {"buffer": b.buffer, "offset": b.offset, "size": b.size}}
        for slot, b in blocks
    ]
    return device.create_bind_group(layout=layout, entries=entries)
