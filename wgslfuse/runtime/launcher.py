"""Runs a generated Plan on device tensors, with as little work on the host as can be."""

from collections.abc import Sequence

import numpy as np
import wgpu

from wgslfuse.plan.limits import check_plan
from wgslfuse.plan.plan import Plan
from wgslfuse.plan.uniforms import packed
from wgslfuse.runtime.blocks import Block, check_memory
from wgslfuse.runtime.device import Device
from wgslfuse.runtime.pipelines import pipeline_key
from wgslfuse.runtime.tensor import Tensor, block_on, readable_block
from wgslfuse.runtime.transfers import write_bytes


class Launcher:
    """It holds no memory between launches, so threads can share it."""

    def __init__(self, device: Device, plan: Plan) -> None:
        check_plan(plan, device.adapter.target)
        inputs, outputs = plan.with_role("input", "weight"), plan.results
        made = [*outputs, *plan.with_role("temp"), *plan.with_role("uniform")]
        check_memory(device.gpu, sum(buffer.bytes for buffer in made) - device.pool.idle_bytes)
        positions = {buffer.name: position for position, buffer in enumerate([*inputs, *made])}
        self._device = device
        self._made = [(buffer.bytes, buffer.shape, buffer.dtype) for buffer in made]
        self._output_count = len(outputs)
        self._state = [positions[buffer.name] for buffer in plan.with_role("state")]
        self._uniforms = np.frombuffer(packed(plan.fields), np.uint8)
        self._steps = [
            (dispatch, pipeline_key(dispatch), [positions[b.buffer] for b in dispatch.bindings])
            for dispatch in plan.dispatches
        ]

    def launch(self, inputs: Sequence[Tensor], state: Sequence[Tensor | None] = ()) -> list[Tensor]:
        """Submits the work, and does not wait. Gives the plan's results. All are in its order.

        State is copied before it is written. None stands for zeros.
        """
        device = self._device
        blocks = [block_on(device, tensor) for tensor in inputs]
        starts = [None if tensor is None else readable_block(device, tensor) for tensor in state]
        made = []
        with device.gpu.using() as handle:
            for size, shape, dtype in self._made:
                blocks.append(device.pool.take(size))
                made.append(Tensor(device, blocks[-1], shape, dtype))
            if self._uniforms.size:
                write_bytes(device.gpu, blocks[-1].buffer, [0], self._uniforms)
            handle.queue.submit([self._encode(handle, blocks, starts)])
        return made[: self._output_count]

    def _encode(
        self, handle: wgpu.GPUDevice, blocks: Sequence[Block], starts: Sequence[Block | None]
    ) -> wgpu.GPUCommandBuffer:
        cache, pool = self._device.pipelines, self._device.pool
        encoder = handle.create_command_encoder()
        for position, start in zip(self._state, starts, strict=True):
            own = blocks[position]
            if start:
                encoder.copy_buffer_to_buffer(start.buffer, start.offset, own.buffer, 0, start.size)
            else:
                encoder.clear_buffer(own.buffer)
        compute = encoder.begin_compute_pass()
        for dispatch, key, positions in self._steps:
            pipeline = cache.find(key) or cache.get(dispatch)[0]
            bound = [blocks[position] for position in positions]
            compute.set_pipeline(pipeline.handle)
            compute.set_bind_group(0, pool.bind_group(handle, pipeline.layouts[0], bound))
            compute.dispatch_workgroups(*dispatch.workgroups)
        compute.end()
        return encoder.finish()
