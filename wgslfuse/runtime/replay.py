"""Runs one Plan again and again, as a model is run: its buffers and bind groups are made once."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import wgpu

from wgslfuse.plan.arrays import CODECS
from wgslfuse.plan.limits import check_plan
from wgslfuse.plan.plan import UNIFORM_BUFFER, Buffer, Plan
from wgslfuse.plan.target import Limit
from wgslfuse.plan.uniforms import Field, packed
from wgslfuse.runtime.blocks import Block, create_bind_group, create_block, create_buffer
from wgslfuse.runtime.device import Device
from wgslfuse.runtime.tensor import Tensor, readable_block
from wgslfuse.runtime.transfers import write_array
from wgslfuse.support.arrays import Array
from wgslfuse.symbolic.rules import Rule, evaluate
from wgslfuse.symbolic.shapes import power_of_two


@dataclass(frozen=True)
class _Work:
    """All that the dims decide of a run's commands."""

    buffers: dict[str, Buffer]
    grids: list[tuple[int, ...]]

    @property
    def outputs(self) -> list[Buffer]:
        return [buffer for buffer in self.buffers.values() if buffer.role == "output"]


class Replay:
    """Its inputs, outputs and temporaries grow with its dims, and never shrink."""

    def __init__(self, device: Device, plan: Plan, lasting: Mapping[str, Block]) -> None:
        """`lasting` has its weights and its state."""
        check_plan(plan, device.adapter.target)
        self._plan = plan
        self._device = device
        self._blocks = dict(lasting)
        self._own = [buffer for buffer in plan.buffers if buffer.name not in lasting]
        self._pipelines = [device.pipelines.get(dispatch)[0] for dispatch in plan.dispatches]
        grids = [dispatch.workgroups_rule or dispatch.workgroups for dispatch in plan.dispatches]
        self._grids: list[Sequence[Rule]] = list(dict.fromkeys(grids))
        self._grid_numbers = list(map(self._grids.index, grids))
        self._bind_groups: list[wgpu.GPUBindGroup] = []
        self._staging: wgpu.GPUBuffer | None = None
        self._last: _Work | None = None
        self._ahead: wgpu.GPUCommandBuffer | None = None
        """The last work again, encoded while the device was busy with it."""

    def run(self, fields: Sequence[Field], inputs: Mapping[str, Array]) -> dict[str, Array]:
        """As `launch`, for arrays on the host. It waits."""
        work = self._prepare(fields)
        places = self._staged(work.outputs)
        is_steady, self._last, ahead, self._ahead = work == self._last, work, self._ahead, None
        with self._device.gpu.using() as handle:
            commands = (is_steady and ahead) or self._encode(handle, work, {}, places)
            self._upload(handle, work, fields, inputs)
            handle.queue.submit([commands])
            with self._reading(work.outputs, places) as outputs:
                if is_steady:  # As from token to token. Encoding takes as long as the work does.
                    self._ahead = self._encode(handle, work, {}, places)
        return outputs

    def launch(
        self, fields: Sequence[Field], arrays: Mapping[str, Array], tensors: Mapping[str, Tensor]
    ) -> dict[str, Tensor]:
        """Submits a run, and gives its outputs. A call that is refused has written no state."""
        device, work = self._device, self._prepare(fields)
        sources = {name: readable_block(device, tensor) for name, tensor in tensors.items()}
        with device.gpu.using() as handle:
            places = [device.pool.take(buffer.bytes) for buffer in work.outputs]
            pairs = zip(work.outputs, places, strict=True)
            outputs = {b.tensor: Tensor(device, place, b.shape, b.dtype) for b, place in pairs}
            self._upload(handle, work, fields, arrays)
            handle.queue.submit([self._encode(handle, work, sources, places)])
        return outputs

    def _prepare(self, fields: Sequence[Field]) -> _Work:
        dims = {field.name: int(field.value) for field in fields if field.is_dim}
        for condition in self._plan.conditions:
            condition.check(dims)
        work = _Work(
            {buffer.name: buffer.at(dims) for buffer in self._own},
            [tuple(evaluate(rule, dims) for rule in grid) for grid in self._grids],
        )
        if work != self._last:
            self._make_room(work, dims)
        return work

    def _make_room(self, work: _Work, dims: Mapping[str, int]) -> None:
        gpu, target, blocks = self._device.gpu, self._device.adapter.target, self._blocks
        small = [b for n, b in work.buffers.items() if n not in blocks or blocks[n].size < b.bytes]
        if small or max(map(max, work.grids)) > target.limits[Limit.WORKGROUPS]:
            check_plan(self._plan.at(dims), target)
        most = min(target.limits[Limit.BINDING_SIZE], target.limits[Limit.BUFFER_SIZE])
        for buffer in small:
            self._bind_groups, self._last = [], None
            size = min(power_of_two(buffer.bytes), most) if buffer.shape_rule else buffer.bytes
            blocks[buffer.name] = create_block(gpu, buffer.name, size)
        if not self._bind_groups:
            bound = ([blocks[b.buffer] for b in step.bindings] for step in self._plan.dispatches)
            with gpu.using() as handle:
                self._bind_groups = [
                    create_bind_group(handle, pipeline.layouts[0], enumerate(own))
                    for pipeline, own in zip(self._pipelines, bound, strict=True)
                ]

    def _upload(
        self,
        handle: wgpu.GPUDevice,
        work: _Work,
        fields: Sequence[Field],
        arrays: Mapping[str, Array],
    ) -> None:
        for name, array in arrays.items():
            dtype = work.buffers[name].dtype
            write_array(self._device.gpu, self._blocks[name].buffer, [0], array, dtype)
        if fields:
            handle.queue.write_buffer(self._blocks[UNIFORM_BUFFER].buffer, 0, packed(fields))

    def _encode(
        self,
        handle: wgpu.GPUDevice,
        work: _Work,
        sources: Mapping[str, Block],
        places: Sequence[Block],
    ) -> wgpu.GPUCommandBuffer:
        """It copies inputs from `sources`, and outputs to `places`."""
        encoder = handle.create_command_encoder()
        for name, source in sources.items():
            _copy(encoder, source, self._blocks[name], source.size)
        pipelines = (pipeline.handle for pipeline in self._pipelines)
        grids = map(work.grids.__getitem__, self._grid_numbers)
        compute = encoder.begin_compute_pass()
        self._device.adapter.engine.encode(
            compute, zip(pipelines, self._bind_groups, grids, strict=True)
        )
        compute.end()
        for buffer, place in zip(work.outputs, places, strict=True):
            _copy(encoder, self._blocks[buffer.name], place, place.size)
        return encoder.finish()

    def _staged(self, outputs: Sequence[Buffer]) -> list[Block]:
        """Places in one buffer that the host can read, so that it waits once."""
        *starts, size = accumulate((buffer.bytes for buffer in outputs), initial=0)
        if size and (not self._staging or self._staging.size < size):
            self._ahead = None
            self._staging = create_buffer(self._device.gpu, "outputs", size, "MAP_READ|COPY_DST")
        return [Block(self._staging, at, b.bytes) for at, b in zip(starts, outputs, strict=True)]

    @contextmanager
    def _reading(
        self, outputs: Sequence[Buffer], places: Sequence[Block]
    ) -> Iterator[dict[str, Array]]:
        """The arrays arrive while the block runs, and are in the dict after it."""
        arrays: dict[str, Array] = {}
        staging, size = self._staging, sum(place.size for place in places)
        if not (staging and size):
            yield arrays
            return
        self._staging = None  # If this is interrupted, it is left half mapped.
        mapping = staging.map_async("READ", 0, size)
        yield arrays
        mapping.sync_wait()
        data = np.frombuffer(staging.read_mapped(0, size), np.uint8)
        staging.unmap()
        self._staging = staging
        for buffer, place in zip(outputs, places, strict=True):
            values = CODECS[buffer.dtype].decode(data[place.offset :], buffer.count)
            arrays[buffer.tensor] = values.reshape(buffer.shape)


def _copy(encoder: wgpu.GPUCommandEncoder, source: Block, to: Block, size: int) -> None:
    encoder.copy_buffer_to_buffer(source.buffer, source.offset, to.buffer, to.offset, size)
