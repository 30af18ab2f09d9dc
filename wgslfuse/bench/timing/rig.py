"""What timing on a device takes: a clock, a GPU kept awake, and data kept out of its cache."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from wgslfuse.bench.timing.copy_kernel import copy_plan
from wgslfuse.bench.timing.pacer import Pacer
from wgslfuse.bench.timing.sampling import IN_TURNS, Contender, Measurement, Rules, Timing, race
from wgslfuse.plan.plan import Buffer, Plan
from wgslfuse.plan.target import Limit
from wgslfuse.runtime.adapters import Adapter
from wgslfuse.runtime.allocation import COPY_ALIGNMENT
from wgslfuse.runtime.blocks import check_memory
from wgslfuse.runtime.device import Device
from wgslfuse.runtime.executor import BoundPlan, Memory, allocate, write_inputs
from wgslfuse.runtime.timing import best_timer
from wgslfuse.support.arrays import Array
from wgslfuse.symbolic.shapes import ceil_div, round_up

ROTATION_BYTES = 256 << 20
"""Inputs and outputs are rotated until they add up to this: several times any GPU's L2."""

MAX_COPIES = 256
_MAX_DISPATCHES_IN_A_BLOCK = 1024
_COPIES_IN_A_LOAD = 50
_SHARED = ("input", "output")


def rotation_copies(buffers: Iterable[Buffer], adapter: Adapter) -> int:
    if adapter.is_software:
        return 1
    sizes = [round_up(buffer.bytes, COPY_ALIGNMENT) for buffer in buffers]
    fitting = adapter.target.limits[Limit.BUFFER_SIZE] // max(sizes)
    return max(1, min(ceil_div(ROTATION_BYTES, sum(sizes)), fitting, MAX_COPIES))


@dataclass(frozen=True)
class Loaded:
    """A plan's memory with its inputs in place. It serves any plan that has the same buffers."""

    device: Device
    memory: Memory
    copies: int

    def bind(self, plan: Plan) -> BoundPlan:
        return BoundPlan(self.device, plan.dispatches, self.memory, self.copies)


class Rig:
    """It holds a copy kernel and its memory, until `close`."""

    def __init__(self, device: Device, budget_seconds: float) -> None:
        self.device = device
        self._budget_seconds = budget_seconds
        plan = copy_plan(device.adapter)
        data = np.random.default_rng(0).random(plan.buffers[0].shape, np.float32)
        self._held = ExitStack()
        [loaded] = self._held.enter_context(self.load([plan], {"source": data}))
        copy = loaded.bind(plan)
        self.timer = best_timer(device.gpu, copy)
        load = partial(self.timer.seconds, copy, _COPIES_IN_A_LOAD)
        self._pacer = None if device.adapter.is_software else Pacer(load)
        self._copy, self._copy_bytes = copy, plan.bytes_moved

    @cached_property
    def copy_gbps(self) -> float:
        return Measurement(self._copy_bytes, *self.race([self._copy])).gbps

    def close(self) -> None:
        self._held.close()

    @contextmanager
    def load(self, plans: Sequence[Plan], inputs: Mapping[str, Array]) -> Iterator[list[Loaded]]:
        """The plans share inputs and outputs, by name.

        Temporaries are not rotated: in real use they would stay in cache too.
        """
        shared = {b.name: b for plan in plans for b in plan.buffers if b.role in _SHARED}.values()
        copies = rotation_copies(shared, self.device.adapter)
        private = [{b: 1 for b in plan.buffers if b.role not in _SHARED} for plan in plans]
        # All at once, since memory that is not yet written still looks free.
        private_bytes = sum(buffer.bytes for own in private for buffer in own)
        check_memory(self.device.gpu, copies * sum(b.bytes for b in shared) + private_bytes)
        with ExitStack() as stack:
            common = stack.enter_context(allocate(self.device, dict.fromkeys(shared, copies)))
            write_inputs(common, inputs)
            memories = [stack.enter_context(allocate(self.device, own)) for own in private]
            yield [Loaded(self.device, {**common, **own}, copies) for own in memories]

    def race(self, plans: Sequence[BoundPlan], rules: Rules = IN_TURNS) -> list[Timing]:
        contenders = [
            Contender(
                partial(self._seconds, plan),
                ceil_div(_MAX_DISPATCHES_IN_A_BLOCK, plan.dispatch_count),
            )
            for plan in plans
        ]
        return race(contenders, self._budget_seconds, rules=rules)

    def wake(self) -> None:
        if self._pacer:
            self._pacer.wake()

    def _seconds(self, plan: BoundPlan, runs: int) -> float:
        self.wake()
        return self.timer.seconds(plan, runs)
