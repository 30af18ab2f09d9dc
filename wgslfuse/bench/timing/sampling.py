"""Turns timed blocks into estimates, with a stated stopping rule."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from wgslfuse.support.errors import AdapterError

BLOCK_SECONDS = 0.005
LONGEST_BLOCK_SECONDS = 0.1
STEPS_IN_A_BLOCK = 50
"""Of a coarse clock, so that its rounding is at most 2% of a block."""
WARM_UP_BLOCKS = 2
MIN_BLOCKS = 5
STABLE_AFTER_BLOCKS = 15
STABLE_ERROR = 0.0025
"""An estimate is stable once the standard error of its median is this share of it."""

_MAD_TO_DEVIATION = 1.4826
_MEDIAN_ERROR_FACTOR = 1.2533
_MAX_LOST_BLOCKS = 100


@dataclass(frozen=True)
class Contender:
    seconds: Callable[[int], float]
    """Runs it so many times in one block, and gives the block's time."""
    max_runs: int
    block_seconds: float = BLOCK_SECONDS


def block_seconds_for(granularity: float) -> float:
    return min(max(BLOCK_SECONDS, STEPS_IN_A_BLOCK * granularity), LONGEST_BLOCK_SECONDS)


@dataclass(frozen=True)
class Timing:
    samples_us: tuple[float, ...]
    """The time of one run, from each block."""

    @property
    def median_us(self) -> float:
        return statistics.median(self.samples_us)

    @property
    def spread(self) -> float:
        """A standard deviation that outliers do not move, as a share of the median."""
        median = self.median_us
        deviation = statistics.median(abs(sample - median) for sample in self.samples_us)
        return _MAD_TO_DEVIATION * deviation / median

    def is_within(self, error: float) -> bool:
        """Whether the median's standard error is down to this share of it."""
        count = len(self.samples_us)
        found = _MEDIAN_ERROR_FACTOR * self.spread / math.sqrt(count)
        return count >= STABLE_AFTER_BLOCKS and found <= error

    @property
    def is_stable(self) -> bool:
        return self.is_within(STABLE_ERROR)


@dataclass(frozen=True)
class Measurement:
    """Of a whole plan, or of one of its kernels."""

    bytes: int
    timing: Timing

    @property
    def gbps(self) -> float:
        return self.bytes / self.timing.median_us / 1e3


def times_the_floor(microseconds: float, floor_bytes: int, copy_gbps: float) -> float:
    """The floor is the time that those bytes take at the rate of a copy."""
    return microseconds * copy_gbps * 1e3 / floor_bytes


@dataclass(frozen=True)
class Rules:
    reorder: Callable[[list[int]], None]
    """Changes the contenders' order between rounds."""
    is_settled: Callable[[Sequence[Timing]], bool]


IN_TURNS = Rules(list.reverse, lambda timings: all(timing.is_stable for timing in timings))


def race(
    contenders: Sequence[Contender],
    budget_seconds: float,
    now: Callable[[], float] = time.perf_counter,
    rules: Rules = IN_TURNS,
) -> list[Timing]:
    """Times the contenders in alternating blocks, so that drift in the machine hits all alike."""
    runs = [_warm_up(contender) for contender in contenders]
    samples: list[list[float]] = [[] for _ in contenders]
    order = list(range(len(contenders)))
    deadline = now() + budget_seconds
    while True:
        for i in order:
            samples[i].append(_block(contenders[i], runs[i]) * 1e6)
        rules.reorder(order)
        timings = [Timing(tuple(times)) for times in samples]
        out_of_time = now() >= deadline and len(samples[0]) >= MIN_BLOCKS
        if out_of_time or rules.is_settled(timings):
            return timings


def _warm_up(contender: Contender) -> int:
    """Gives the number of runs that fills a block."""
    runs = 1
    for _ in range(WARM_UP_BLOCKS + 1):
        runs = min(math.ceil(contender.block_seconds / _block(contender, runs)), contender.max_runs)
    return runs


def _block(contender: Contender, runs: int) -> float:
    """Seconds for one run. A clock that fails gives zero or less: try again."""
    for _ in range(_MAX_LOST_BLOCKS):
        if (seconds := contender.seconds(runs)) > 0:
            return seconds / runs
    raise AdapterError("the adapter's timestamps do not advance")
