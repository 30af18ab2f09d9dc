"""What timing on a device takes: a clock, a GPU kept awake, and data kept out of its cache."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from wgslfuse.bench.timing.copy_kernel import copy_plan
from wgslfuse.bench.timing.pacer import Pacer
from wgslfuse.bench.timing.sampling import (
    BLOCK_SECONDS,
    IN_TURNS,
    Contender,
    Measurement,
    Rules,
    Timing,
    block_seconds_for,
    race,
)
from wgslfuse.plan.plan import GIVEN_ROLES, Buffer, Plan
from wgslfuse.plan.target import Limit
from wgslfuse.runtime.adapters import Adapter
from wgslfuse.runtime.allocation import COPY_ALIGNMENT
from wgslfuse.runtime.blocks import check_memory
from wgslfuse.runtime.device import Device
from wgslfuse.runtime.executor import BoundPlan, Memory, allocate, write_inputs
from wgslfuse.runtime.timing import best_timer, granularity
from wgslfuse.support.arrays import Array
from wgslfuse.support.progress import tracked
from wgslfuse.symbolic.shapes import ceil_div, round_up

ROTATION_BYTES = 256 << 20
"""Inputs and outputs are rotated until they add up to this: several times any GPU's L2."""

MAX_COPIES = 256
_SOFTWARE_FRESH_BYTES = 16 << 20
_MAX_DISPATCHES_IN_A_BLOCK = 1024
"""Of BLOCK_SECONDS. A longer block takes more."""
_COPIES_IN_A_LOAD = 50


def rotation_copies(buffers: Iterable[Buffer], adapter: Adapter) -> int:
    """A software adapter's cache is not worth escaping, but runs in place each need a copy."""
    buffers = list(buffers)
    if adapter.is_software and not any(buffer.is_reset for buffer in buffers):
        return 1
    total = _SOFTWARE_FRESH_BYTES if adapter.is_software else ROTATION_BYTES
    sizes = [round_up(buffer.bytes, COPY_ALIGNMENT) for buffer in buffers]
    fitting = adapter.target.limits[Limit.BUFFER_SIZE] // max(sizes)
    return max(1, min(ceil_div(total, sum(sizes)), fitting, MAX_COPIES))


def _copies_for(plan: Plan, adapter: Adapter) -> dict[Buffer, int]:
    """Temporaries are not rotated: in real use they would stay in cache too."""
    buffers = [replace(buffer, shape_rule=(), bytes_rule=None) for buffer in plan.buffers]
    rotated = [b for b in buffers if b.role in (*GIVEN_ROLES, "output") or b.is_reset]
    copies = rotation_copies(rotated, adapter)
    return dict.fromkeys(buffers, 1) | {
        b: copies for b in rotated if b.is_reset or not adapter.is_software
    }


@dataclass(frozen=True)
class Loaded:
    """A plan's memory with its inputs in place. It serves any plan that has the same buffers."""

    device: Device
    memory: Memory
    copies: int
    state: Mapping[str, Array]
    """As it was at first."""

    def restore_state(self) -> None:
        write_inputs(self.memory, self.state)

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
        self._block_seconds = BLOCK_SECONDS
        if self.timer.clock == "wall":
            step = granularity(partial(self.timer.seconds, copy, 0))
            self._block_seconds = block_seconds_for(step)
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
        """The plans share the buffers that are equal."""
        wanted = [_copies_for(plan, self.device.adapter) for plan in plans]
        distinct = dict.fromkeys(pair for copies in wanted for pair in copies.items())
        # All at once, since memory that is not yet written still looks free.
        check_memory(self.device.gpu, sum(buffer.bytes * count for buffer, count in distinct))
        with ExitStack() as stack:
            made = {}
            for buffer, count in tracked(list(distinct), "loading tensor"):
                memory = stack.enter_context(allocate(self.device, {buffer: count}))
                made[buffer, count] = memory[buffer.name]
                if buffer.role in GIVEN_ROLES:
                    memory[buffer.name].write(inputs[buffer.name])
            yield [
                Loaded(
                    self.device,
                    {b.name: made[b, n] for b, n in own.items()},
                    max(own.values()),
                    {b.name: inputs[b.name] for b in own if b.role == "state"},
                )
                for own in wanted
            ]

    def race(self, plans: Sequence[BoundPlan], rules: Rules = IN_TURNS) -> list[Timing]:
        return race(list(map(self._contender, plans)), self._budget_seconds, rules=rules)

    def _contender(self, plan: BoundPlan) -> Contender:
        dispatches = int(_MAX_DISPATCHES_IN_A_BLOCK * self._block_seconds / BLOCK_SECONDS)
        max_runs = ceil_div(dispatches, plan.dispatch_count)
        if plan.runs_per_reset and self.timer.clock == "timestamp":
            max_runs = min(max_runs, plan.runs_per_reset)
        return Contender(partial(self._seconds, plan), max_runs, self._block_seconds)

    def wake(self) -> None:
        if self._pacer:
            self._pacer.wake()

    def _seconds(self, plan: BoundPlan, runs: int) -> float:
        self.wake()
        return self.timer.seconds(plan, runs)
