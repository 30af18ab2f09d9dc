"""Binds a Plan to device memory, and runs it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import wgpu

from wgslfuse.core.arrays import Array
from wgslfuse.core.errors import LimitError
from wgslfuse.core.limits import check_plan
from wgslfuse.core.plan import Buffer, Dispatch, Plan
from wgslfuse.runtime.allocation import Allocation
from wgslfuse.runtime.device import Device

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
            pipeline, _ = device.pipelines.get(dispatch)
            with device.gpu.using() as handle:
                bind_groups = [
                    handle.create_bind_group(
                        label=dispatch.file,
                        layout=pipeline.layout,
                        entries=[
                            {"binding": slot, "resource": memory[binding.buffer].binding(copy)}
                            for slot, binding in enumerate(dispatch.bindings)
                        ],
                    )
                    for copy in range(copies)
                ]
            self._steps.append((pipeline.handle, bind_groups, dispatch.workgroups))

    def encode(self, compute: wgpu.GPUComputePassEncoder) -> None:
        for pipeline, bind_groups, workgroups in self._steps:
            compute.set_pipeline(pipeline)
            compute.set_bind_group(0, bind_groups[self._runs % len(bind_groups)])
            compute.dispatch_workgroups(*workgroups)
        self._runs += 1

    def run(self) -> None:
        with self._gpu.commands() as encoder:
            compute = encoder.begin_compute_pass()
            self.encode(compute)
            compute.end()


@contextmanager
def allocate(device: Device, copies: Mapping[Buffer, int]) -> Iterator[Memory]:
    """Memory for so many copies of each buffer, freed at the end of the block."""
    check_memory(device, sum(buffer.bytes * count for buffer, count in copies.items()))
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
    """The outputs by name. `inputs` must have the dtypes and shapes of the plan's buffers."""
    check_plan(plan, device.adapter.target)
    with allocate(device, dict.fromkeys(plan.buffers, 1)) as memory:
        write_inputs(memory, inputs)
        return run_in(device, plan, memory, poison=poison)


def write_inputs(memory: Memory, inputs: Mapping[str, Array]) -> None:
    for name, array in inputs.items():
        memory[name].write(array)


def run_in(device: Device, plan: Plan, memory: Memory, *, poison: bool = False) -> dict[str, Array]:
    """The outputs by name, of one run on the inputs that `memory` holds."""
    for buffer in plan.buffers:
        if poison and buffer.role in ("output", "temp"):
            memory[buffer.name].poison()
    BoundPlan(device, plan.dispatches, memory).run()
    return {buffer.tensor: memory[buffer.name].read() for buffer in plan.with_role("output")}


def check_memory(device: Device, needed: int) -> None:
    """A software adapter that runs out of memory gives zeros or a crash, and no error."""
    if device.adapter.is_software and hasattr(os, "sysconf"):
        total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        if needed > total // 2:
            raise LimitError(
                f"the buffers take {needed:,} bytes, over half of this machine's memory ({total:,})"
            )
