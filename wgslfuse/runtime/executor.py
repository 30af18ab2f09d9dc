"""Binds a Plan to memory of its own, to be checked and timed. `launcher` is for pooled tensors."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import wgpu

from wgslfuse.plan.limits import check_plan
from wgslfuse.plan.plan import Binding, Buffer, Dispatch, Plan
from wgslfuse.runtime.allocation import Allocation
from wgslfuse.runtime.blocks import Block, check_memory, create_bind_group
from wgslfuse.runtime.device import Device
from wgslfuse.support.arrays import Array
from wgslfuse.support.progress import tracked

Memory = Mapping[str, Allocation]
"""By buffer name."""


class BoundPlan:
    """Dispatches that are ready to encode. Each run takes the next copy of the memory."""

    def __init__(
        self, device: Device, dispatches: Sequence[Dispatch], memory: Memory, copies: int = 1
    ) -> None:
        self.dispatch_count = len(dispatches)
        self._gpu = device.gpu
        self._runs = 0
        self._steps = []
        for dispatch in dispatches:
            pipeline, _ = device.pipelines.get(dispatch, (a.buffer for a in memory.values()))
            groups = list(zip(pipeline.layouts, dispatch.groups, strict=True))
            with device.gpu.using() as handle:
                bind_groups = [
                    [create_bind_group(handle, at, _blocks(g, memory, copy)) for at, g in groups]
                    for copy in range(copies)
                ]
            self._steps.append((pipeline.handle, bind_groups, dispatch.workgroups))
        bound = dict.fromkeys(memory[b.buffer] for d in dispatches for b in d.bindings)
        self._resets = [(a, memory.get(a.buffer.copy_of or "")) for a in bound if a.buffer.is_reset]
        self.runs_per_reset = min((a.copies for a, _ in self._resets), default=None)
        """If runs change their own data, as one in place does: how many find it fresh."""

    def reset(self, encoder: wgpu.GPUCommandEncoder) -> None:
        for allocation, original in self._resets:
            allocation.reset(encoder, original)

    def encode(self, compute: wgpu.GPUComputePassEncoder) -> None:
        for pipeline, bind_groups, workgroups in self._steps:
            compute.set_pipeline(pipeline)
            for index, group in enumerate(bind_groups[self._runs % len(bind_groups)]):
                compute.set_bind_group(index, group)
            compute.dispatch_workgroups(*workgroups)
        self._runs += 1

    def run(self) -> None:
        with self._gpu.commands() as encoder:
            self.reset(encoder)
            compute = encoder.begin_compute_pass()
            self.encode(compute)
            compute.end()


def _blocks(group: Mapping[int, Binding], memory: Memory, copy: int) -> list[tuple[int, Block]]:
    return [(number, memory[b.buffer].block(copy, b.size)) for number, b in group.items()]


@contextmanager
def allocate(device: Device, copies: Mapping[Buffer, int]) -> Iterator[Memory]:
    """Memory for so many copies of each buffer, freed at the end of the block."""
    check_memory(device.gpu, sum(buffer.bytes * count for buffer, count in copies.items()))
    memory = {}
    try:
        for buffer, count in copies.items():
            memory[buffer.name] = Allocation(device.gpu, buffer, count)
        yield memory
    finally:
        for allocation in memory.values():
            allocation.release()


def run_plan(
    device: Device, plan: Plan, inputs: Mapping[str, Array], *, poison: bool = False
) -> dict[str, Array]:
    """Outputs and state by name. `inputs` must have the dtypes and shapes of the plan's buffers."""
    check_plan(plan, device.adapter.target)
    with allocate(device, dict.fromkeys(plan.buffers, 1)) as memory:
        write_inputs(memory, inputs)
        return run_in(device, plan, memory, poison=poison)


def write_inputs(memory: Memory, inputs: Mapping[str, Array]) -> None:
    for name in tracked(list(inputs), "loading tensor"):
        memory[name].write(inputs[name])


def run_in(device: Device, plan: Plan, memory: Memory, *, poison: bool = False) -> dict[str, Array]:
    """Outputs and state by name, after one run on the inputs that `memory` holds."""
    if poison:
        poison_scratch(plan, memory)
    BoundPlan(device, plan.dispatches, memory).run()
    return read_results(plan, memory)


def poison_scratch(plan: Plan, memory: Memory) -> None:
    for buffer in plan.with_role("output", "temp", "uniform"):
        memory[buffer.name].poison()


def read_results(plan: Plan, memory: Memory) -> dict[str, Array]:
    return {buffer.tensor: memory[buffer.name].read() for buffer in plan.results}
