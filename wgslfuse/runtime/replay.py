"""Runs one Plan again and again, as a model is run: its buffers and bind groups are made once."""

from collections.abc import Mapping, Sequence

import numpy as np
import wgpu

from wgslfuse.plan.arrays import CODECS
from wgslfuse.plan.limits import check_plan
from wgslfuse.plan.plan import UNIFORM_BUFFER, Buffer, Plan
from wgslfuse.plan.target import Limit
from wgslfuse.plan.uniforms import Field, packed
from wgslfuse.runtime.blocks import Block, create_bind_group, create_buffer
from wgslfuse.runtime.device import Device
from wgslfuse.runtime.tensor import Tensor, readable_block
from wgslfuse.runtime.transfers import write_array
from wgslfuse.support.arrays import Array
from wgslfuse.symbolic.rules import Rule, evaluate
from wgslfuse.symbolic.shapes import power_of_two

USAGE = "STORAGE|UNIFORM|COPY_SRC|COPY_DST"

_DISPATCHES_IN_A_SUBMIT = 48
"""The device works on some while the host encodes the next."""


class Replay:
    """Its inputs, outputs and temporaries grow with its dims, and never shrink."""

    def __init__(self, device: Device, plan: Plan, lasting: Mapping[str, Block]) -> None:
        """`lasting` has its weights and its state."""
        check_plan(plan, device.adapter.target)
        self.plan = plan
        self._device = device
        self._blocks = dict(lasting)
        self._own = [buffer for buffer in plan.buffers if buffer.name not in lasting]
        self._pipelines = [device.pipelines.get(dispatch)[0] for dispatch in plan.dispatches]
        grids = [dispatch.workgroups_rule or dispatch.workgroups for dispatch in plan.dispatches]
        self._grids: list[Sequence[Rule]] = list(dict.fromkeys(grids))
        self._grid_numbers = list(map(self._grids.index, grids))
        self._bind_groups: list[wgpu.GPUBindGroup] = []
        self._staging: wgpu.GPUBuffer | None = None

    def run(
        self, fields: Sequence[Field], inputs: Mapping[str, Array | Tensor], to_host: bool
    ) -> dict[str, Array | Tensor]:
        """Whatever refuses a call does so before any state is written."""
        device, dims = self._device, {f.name: int(f.value) for f in fields if f.is_dim}
        for condition in self.plan.conditions:
            condition.check(dims)
        buffers = {buffer.name: buffer.at(dims) for buffer in self._own}
        grids = [tuple(evaluate(rule, dims) for rule in grid) for grid in self._grids]
        self._make_room(buffers, grids, dims)
        copied = {n: readable_block(device, t) for n, t in inputs.items() if isinstance(t, Tensor)}
        outputs = [buffer for buffer in buffers.values() if buffer.role == "output"]
        with device.gpu.using() as handle:
            places = (
                self._staged(outputs) if to_host else [device.pool.take(b.bytes) for b in outputs]
            )
            for name, array in inputs.items():
                if not isinstance(array, Tensor):
                    write_array(
                        device.gpu, self._blocks[name].buffer, [0], array, buffers[name].dtype
                    )
            if fields:
                handle.queue.write_buffer(self._blocks[UNIFORM_BUFFER].buffer, 0, packed(fields))
            encoder = handle.create_command_encoder()
            for name, block in copied.items():
                _copy(encoder, block, self._blocks[name], block.size)
            encoder = self._dispatch_all(handle, encoder, grids)
            for buffer, place in zip(outputs, places, strict=True):
                _copy(encoder, self._blocks[buffer.name], place, buffer.bytes)
            handle.queue.submit([encoder.finish()])
            pairs = list(zip(outputs, places, strict=True))
            if to_host:
                return dict(self._read(pairs))
        return {b.tensor: Tensor(device, place, b.shape, b.dtype) for b, place in pairs}

    def _make_room(
        self, buffers: Mapping[str, Buffer], grids: Sequence[Sequence[int]], dims: Mapping[str, int]
    ) -> None:
        gpu, target = self._device.gpu, self._device.adapter.target
        small = [
            b for n, b in buffers.items() if n not in self._blocks or self._blocks[n].size < b.bytes
        ]
        if small or max(map(max, grids)) > target.limits[Limit.WORKGROUPS]:
            check_plan(self.plan.at(dims), target)
        most = min(target.limits[Limit.BINDING_SIZE], target.limits[Limit.BUFFER_SIZE])
        for buffer in small:
            self._bind_groups = []
            size = max(
                buffer.bytes, min(power_of_two(buffer.bytes), most) if buffer.shape_rule else 0
            )
            self._blocks[buffer.name] = Block(create_buffer(gpu, buffer.name, size, USAGE), 0, size)
        if not self._bind_groups:
            with gpu.using() as handle:
                self._bind_groups = [
                    create_bind_group(
                        handle,
                        pipeline.layouts[0],
                        enumerate(self._blocks[binding.buffer] for binding in dispatch.bindings),
                    )
                    for pipeline, dispatch in zip(
                        self._pipelines, self.plan.dispatches, strict=True
                    )
                ]

    def _dispatch_all(
        self,
        handle: wgpu.GPUDevice,
        encoder: wgpu.GPUCommandEncoder,
        grids: Sequence[Sequence[int]],
    ) -> wgpu.GPUCommandEncoder:
        """Gives the encoder that holds the last of them."""
        compute = encoder.begin_compute_pass()
        steps = zip(self._pipelines, self._bind_groups, self._grid_numbers, strict=True)
        for number, (pipeline, bind_group, grid) in enumerate(steps):
            if number and not number % _DISPATCHES_IN_A_SUBMIT:
                compute.end()
                handle.queue.submit([encoder.finish()])
                encoder = handle.create_command_encoder()
                compute = encoder.begin_compute_pass()
            compute.set_pipeline(pipeline.handle)
            compute.set_bind_group(0, bind_group)
            compute.dispatch_workgroups(*grids[grid])
        compute.end()
        return encoder

    def _staged(self, outputs: Sequence[Buffer]) -> list[Block]:
        """Places in one buffer that the host can read, so that it waits once."""
        *starts, size = np.cumsum([0, *(buffer.bytes for buffer in outputs)]).tolist()
        if size and (not self._staging or self._staging.size < size):
            self._staging = create_buffer(self._device.gpu, "outputs", size, "MAP_READ|COPY_DST")
        return [Block(self._staging, at, b.bytes) for at, b in zip(starts, outputs, strict=True)]

    def _read(self, pairs: Sequence[tuple[Buffer, Block]]) -> dict[str, Array]:
        if not (pairs and self._staging):
            return {}
        last = pairs[-1][1]
        self._staging.map_sync("READ", 0, last.offset + last.size)
        try:
            data = np.frombuffer(self._staging.read_mapped(0, last.offset + last.size), np.uint8)
        finally:
            self._staging.unmap()
        return {
            b.tensor: CODECS[b.dtype].decode(data[at.offset :], b.count).reshape(b.shape)
            for b, at in pairs
        }


def _copy(encoder: wgpu.GPUCommandEncoder, source: Block, to: Block, size: int) -> None:
    encoder.copy_buffer_to_buffer(source.buffer, source.offset, to.buffer, to.offset, size)
