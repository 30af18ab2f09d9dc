"""Times the plans of a case against each other, once both have been checked."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np

from wgslfuse.bench.checking import check_trial, prepare
from wgslfuse.bench.pacer import Pacer
from wgslfuse.bench.results import CaseResult, Measurement
from wgslfuse.bench.sampling import Contender, race
from wgslfuse.bench.yardstick import copy_plan
from wgslfuse.core.arrays import Array
from wgslfuse.core.plan import Buffer, Case, Plan
from wgslfuse.core.shapes import ceil_div, round_up
from wgslfuse.core.target import Limit, Target
from wgslfuse.frontend.spec import Spec
from wgslfuse.runtime.adapters import Adapter
from wgslfuse.runtime.allocation import COPY_ALIGNMENT
from wgslfuse.runtime.device import Device
from wgslfuse.runtime.executor import BoundPlan, Memory, allocate
from wgslfuse.runtime.timing import best_timer

ROTATION_BYTES = 256 << 20
"""Inputs and outputs are rotated until they add up to this: several times any GPU's L2."""

MOST_COPIES = 256
_MOST_DISPATCHES_IN_A_BLOCK = 1024
_COPIES_IN_A_LOAD = 50


def rotation_copies(buffers: Iterable[Buffer], adapter: Adapter) -> int:
    if adapter.is_software:
        return 1
    sizes = [round_up(buffer.bytes, COPY_ALIGNMENT) for buffer in buffers]
    fitting = adapter.target.limits[Limit.BUFFER_SIZE] // max(sizes)
    return max(1, min(ceil_div(ROTATION_BYTES, sum(sizes)), fitting, MOST_COPIES))


class Benchmark:
    """A run of cases on one device. Making one measures the copy rate; `close` frees that copy."""

    def __init__(self, device: Device, target: Target, budget_seconds: float) -> None:
        self._device = device
        self._target = target
        self._budget_seconds = budget_seconds
        plan = copy_plan(device.adapter)
        data = np.random.default_rng(0).random(plan.buffers[0].shape, np.float32)
        self._held = ExitStack()
        [memory], copies = self._held.enter_context(self._loaded([plan], {"source": data}))
        copy = BoundPlan(device, plan.dispatches, memory, copies)
        self.timer = best_timer(device.gpu, copy)
        load = partial(self.timer.seconds, copy, _COPIES_IN_A_LOAD)
        self._pacer = None if device.adapter.is_software else Pacer(load)
        self.copy_gbps = self._race([(copy, plan.bytes_moved)])[0].gbps

    def close(self) -> None:
        self._held.close()

    def run(self, spec: Spec, case: Case, *, each_kernel: bool = False) -> CaseResult:
        result = CaseResult(case)
        with result.catching():
            trial = prepare(self._device, self._target, spec, case)
            check_trial(self._device, trial, result)
            if result.status != "ok":
                return result
            plans = [program.plan for program in trial.programs.values()]
            with self._loaded(plans, trial.inputs) as (memories, copies):
                entrants = [
                    (BoundPlan(self._device, plan.dispatches, memory, copies), plan.bytes_moved)
                    for plan, memory in zip(plans, memories, strict=True)
                ]
                for entry, measured in zip(
                    result.plans.values(), self._race(entrants), strict=True
                ):
                    entry.measured = measured
            for entry, plan in zip(result.plans.values(), plans, strict=True):
                entry.kernels = self._each_kernel(plan, trial.inputs) if each_kernel else {}
        return result

    def _each_kernel(self, plan: Plan, inputs: Mapping[str, Array]) -> dict[str, Measurement]:
        """Each dispatch alone. They go in order, so that each reads what the plan would give it."""
        buffers = {buffer.name: buffer for buffer in plan.buffers}
        copies = max(
            rotation_copies([buffers[b.buffer] for b in dispatch.bindings], self._device.adapter)
            for dispatch in plan.dispatches
        )
        rotated = {b: min(copies, rotation_copies([b], self._device.adapter)) for b in plan.buffers}
        measured = {}
        with allocate(self._device, rotated) as memory:
            _write(memory, inputs)
            for dispatch in plan.dispatches:
                alone = BoundPlan(self._device, [dispatch], memory, copies)
                for _ in range(copies):
                    alone.run()
                [measured[dispatch.file]] = self._race([(alone, dispatch.bytes_moved)])
        return measured

    @contextmanager
    def _loaded(
        self, plans: Sequence[Plan], inputs: Mapping[str, Array]
    ) -> Iterator[tuple[list[Memory], int]]:
        """Memory for each plan, and how many copies it rotates through.

        The plans share inputs and outputs. Temporaries are not rotated: in real use they would
        stay in cache too.
        """
        shared = [buffer for buffer in plans[0].buffers if buffer.role != "temp"]
        copies = rotation_copies(shared, self._device.adapter)
        with ExitStack() as stack:
            common = stack.enter_context(allocate(self._device, dict.fromkeys(shared, copies)))
            _write(common, inputs)
            temps = [
                stack.enter_context(
                    allocate(self._device, dict.fromkeys(plan.with_role("temp"), 1))
                )
                for plan in plans
            ]
            yield [{**common, **own} for own in temps], copies

    def _race(self, entrants: Sequence[tuple[BoundPlan, int]]) -> list[Measurement]:
        contenders = [
            Contender(
                partial(self._seconds, plan),
                ceil_div(_MOST_DISPATCHES_IN_A_BLOCK, plan.dispatch_count),
            )
            for plan, _ in entrants
        ]
        timings = race(contenders, self._budget_seconds)
        return [Measurement(size, t) for (_, size), t in zip(entrants, timings, strict=True)]

    def _seconds(self, plan: BoundPlan, runs: int) -> float:
        if self._pacer:
            self._pacer.wake()
        return self.timer.seconds(plan, runs)


def _write(memory: Memory, inputs: Mapping[str, Array]) -> None:
    for name, array in inputs.items():
        memory[name].write(array)
