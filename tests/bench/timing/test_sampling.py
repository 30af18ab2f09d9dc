"""The stopping rule, on made-up clocks, and the machinery around it, on the real adapter."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from tests.helpers.harness import plan_of, spec_of
from wgslfuse.bench.timing import sampling
from wgslfuse.bench.timing.pacer import Pacer
from wgslfuse.bench.timing.rig import MAX_COPIES, rotation_copies
from wgslfuse.bench.timing.sampling import Contender, Timing, race
from wgslfuse.runtime.executor import BoundPlan, allocate
from wgslfuse.runtime.timing import Timer, best_timer
from wgslfuse.support.errors import AdapterError


def contender(times, log=None, name=None):
    times = itertools.cycle(times)

    def seconds(runs):
        if log is not None:
            log.append((name, runs))
        return next(times) * runs

    return Contender(seconds, max_runs=100)


def test_steady_times_stop_early_and_blocks_alternate():
    log = []
    timings = race([contender([1e-3], log, "a"), contender([1e-6], log, "b")], 9, now=lambda: 0)
    assert [timing.median_us for timing in timings] == pytest.approx([1000, 1])
    assert len(timings[0].samples_us) == sampling.STABLE_AFTER_BLOCKS
    assert log[6:10] == [("a", 5), ("b", 100), ("b", 100), ("a", 5)]


def test_noisy_times_stop_at_the_budget():
    [timing] = race([contender([1, 2, 3, 4])], 40, now=itertools.count().__next__)
    assert len(timing.samples_us) == 40
    assert not timing.is_stable


def test_an_outlier_moves_neither_median_nor_spread():
    timing = Timing((99, 100, 100, 101, 5000))
    assert (timing.median_us, timing.spread) == pytest.approx((100, 0.014826))


def test_spans_that_are_not_positive_never_become_figures():
    assert race([contender([0, -1, 1e-3])], 0)[0].median_us == pytest.approx(1000)
    with pytest.raises(AdapterError, match="do not advance"):
        race([contender([0])], 0)


def test_the_pacer_loads_the_gpu_only_after_a_pause():
    ticks = []
    pacer = Pacer(lambda: ticks.append(0.25), now=lambda: sum(ticks))
    pacer.wake()
    assert len(ticks) == 3
    pacer.wake()
    assert len(ticks) == 3
    ticks.append(5)
    pacer.wake()
    assert len(ticks) == 7


@pytest.mark.parametrize(("elements", "copies"), [(1 << 25, 1), (1 << 23, 4), (8, MAX_COPIES)])
def test_hardware_rotates_what_would_fit_in_cache(device, elements, copies):
    buffers = plan_of(spec_of({"x": [elements]}, "relu")).buffers
    assert rotation_copies(buffers, replace(device.adapter, type="DiscreteGPU")) == copies
    assert rotation_copies(buffers, replace(device.adapter, type="CPU")) == 1


@pytest.mark.parametrize("wall", [False, True], ids=["best", "wall"])
def test_timed_runs_really_run_on_each_copy(device, wall):
    plan = plan_of(spec_of({"x": [4099]}, "neg"))
    x = np.arange(4099, dtype=np.float32)
    with allocate(device, dict.fromkeys(plan.buffers, 3)) as memory:
        memory["x"].write(x)
        bound = BoundPlan(device, plan.dispatches, memory, copies=3)
        timer = Timer(device.gpu, "wall") if wall else best_timer(device.gpu, bound)
        memory["out"].poison()
        timer.seconds(bound, 3)
        for copy in range(3):
            np.testing.assert_array_equal(memory["out"].read(copy), -x)
