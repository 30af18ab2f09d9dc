"""Device memory that is used again, and its bind groups: both are slow to make from Python.

A queue runs its work in order, so a block is free as soon as its last reader is submitted.
"""

import threading
from collections import OrderedDict, deque
from collections.abc import Sequence

import wgpu

from wgslfuse.runtime.blocks import Block, create_bind_group, create_block
from wgslfuse.runtime.gpu import Gpu

MAX_IDLE_BYTES = 512 << 20
MAX_IDLE_BLOCKS = 256
MAX_BIND_GROUPS = 2048


class Pool:
    """`take` and `bind_group` are for use inside `Gpu.using`, whose lock must come first."""

    def __init__(self, gpu: Gpu) -> None:
        self.idle_bytes = 0
        self._gpu = gpu
        self._lock = threading.Lock()
        # Held, or the cycle collector could finalize a buffer together with its tensor.
        self._lent: set[Block] = set()
        self._returned: deque[Block] = deque()
        self._idle: dict[Block, None] = {}
        """The oldest first, here and for each size."""
        self._idle_by_size: dict[int, list[Block]] = {}
        self._bind_groups: OrderedDict[tuple[object, ...], wgpu.GPUBindGroup] = OrderedDict()

    def take(self, size: int) -> Block:
        """It holds whatever its last user left."""
        with self._lock:
            self._settle()
            if size in self._idle_by_size:
                block = self._remove_idle(size, -1)
            else:
                block = create_block(self._gpu, "tensor", size)
            self._lent.add(block)
            return block

    def give_back(self, block: Block) -> None:
        """Never waits: a finalizer calls it, maybe while its own thread holds a lock."""
        self._returned.append(block)
        with self._gpu.if_free() as is_free:
            if is_free and self._lock.acquire(blocking=False):
                try:
                    self._settle()
                finally:
                    self._lock.release()

    def bind_group(
        self, device: wgpu.GPUDevice, layout: wgpu.GPUBindGroupLayout, blocks: Sequence[Block]
    ) -> wgpu.GPUBindGroup:
        # A caller may have destroyed a shared buffer. wgpu refuses to bind one, but with an old
        # bind group it would abort the process.
        if any(block.is_shared for block in blocks):
            return create_bind_group(device, layout, enumerate(blocks))
        key = layout, *blocks
        with self._lock:
            if (group := self._bind_groups.get(key)) is None:
                group = self._bind_groups[key] = create_bind_group(
                    device, layout, enumerate(blocks)
                )
                if len(self._bind_groups) > MAX_BIND_GROUPS:
                    self._bind_groups.popitem(last=False)
            self._bind_groups.move_to_end(key)
            return group

    def clear(self) -> None:
        """Frees all that no tensor holds."""
        with self._gpu.using(), self._lock:
            self._settle()
            self._bind_groups.clear()
            self._idle.clear()
            self._idle_by_size.clear()
            self.idle_bytes = 0

    def _settle(self) -> None:
        while self._returned:
            block = self._returned.popleft()
            self._lent.discard(block)
            if block.is_shared or block.size > MAX_IDLE_BYTES:
                self._unbind(block)
                continue
            self._idle[block] = None
            self._idle_by_size.setdefault(block.size, []).append(block)
            self.idle_bytes += block.size
            while self.idle_bytes > MAX_IDLE_BYTES or len(self._idle) > MAX_IDLE_BLOCKS:
                self._unbind(self._remove_idle(next(iter(self._idle)).size, 0))

    def _remove_idle(self, size: int, position: int) -> Block:
        block = self._idle_by_size[size].pop(position)
        if not self._idle_by_size[size]:
            del self._idle_by_size[size]
        del self._idle[block]
        self.idle_bytes -= size
        return block

    def _unbind(self, block: Block) -> None:
        """wgpu frees a buffer once nothing refers to it, and the work that uses it is done."""
        for key in [key for key in self._bind_groups if block in key]:
            del self._bind_groups[key]
