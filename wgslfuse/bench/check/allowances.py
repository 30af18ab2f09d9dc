"""How far rounding alone can move a right result, found by evaluating the reference again."""

import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from wgslfuse.bench.check.error import Interval
from wgslfuse.support.arrays import Array

Outputs = Mapping[str, Array]
Intervals = dict[str, Interval]
Evaluate = Callable[..., Outputs]
"""`reference.evaluate`, bound to a graph, its inputs and a plan's rounding."""

COPIES = 12
"""Of each output, in float64, that are held while allowances are worked out."""

_NOISY_RUNS = 12
_NOISE_MARGIN = 3
"""A plan's rounding is one more draw, and may be an unluckier one than any of ours."""
_MAX_TOLERANCES, _MAX_SHARE = 100, 0.05
"""A result that rounding moves further than either is of no use, whoever computes it."""
_FLOAT64_SHARE = 2.0**-20
"""The reference's own rounding is far less than this share of a kernel's."""


def noise_limit(expected: Array, tolerance: float) -> Array:
    """The most that noise may excuse. Cancellation follows the largest terms, so this does too."""
    sizes = np.nan_to_num(np.abs(expected.astype(np.float64)), posinf=0)
    rms = math.sqrt(np.square(sizes).mean())
    return np.asarray(min(_MAX_TOLERANCES * tolerance, _MAX_SHARE) * (sizes + rms))


def noise_reaches(evaluate: Evaluate, expected: Outputs) -> Iterator[Outputs]:
    """How far noise has moved each element, with a margin, after each of some noisy runs."""
    reach = {name: np.zeros(values.shape) for name, values in expected.items()}
    for seed in range(_NOISY_RUNS):
        for name, values in evaluate(noise_seed=seed).items():
            with np.errstate(invalid="ignore"):
                moved = np.abs(values.astype(np.float64) - expected[name])
            reach[name] = np.fmax(reach[name], _NOISE_MARGIN * moved)
        yield reach


def cancels_to_zero(expected: Array, reach: Array) -> bool:
    """As the mean of centred values does. Then there is no size for an error to be relative to."""
    return bool(np.abs(expected).max() < _FLOAT64_SHARE * np.median(reach))


def widened(intervals: Intervals, by: Outputs) -> Intervals:
    return {name: (low - by[name], high + by[name]) for name, (low, high) in intervals.items()}
