"""The measure of error: `max_error`, and the scale that it is relative to."""

import numpy as np

from wgslfuse.plan.dtypes import DType
from wgslfuse.support.arrays import Array, map_blocks

Interval = tuple[Array, Array]
"""The least and the greatest right value of each element."""

_SAMPLE = 1 << 16


def max_error(
    actual: Array, expected: Array, dtype: DType = DType.F32, interval: Interval | None = None
) -> float:
    """The largest `|actual - expected| / (|expected| + scale_of(expected))`.

    With an `interval`, the distance is taken to that instead.
    """
    forgiven = dtype.storage.smallest_step
    flat = [array.reshape(-1) for array in (actual, expected, *(interval or ()))]
    scale = scale_of(flat[1])

    def worst(block: slice) -> float:
        out, ref, *bounds = (array[block].astype(np.float64) for array in flat)
        nearest = np.clip(out, *bounds) if bounds else ref
        distance = np.abs(out - nearest)
        is_right = (out == nearest) | (distance <= forgiven)
        errors = np.where(is_right, 0, distance / (np.abs(ref) + scale))
        return float(np.nan_to_num(errors.max(), nan=np.inf, posinf=np.inf))

    return max(map_blocks(worst, actual.size))


def scale_of(values: Array) -> float:
    """The median magnitude, of those that are neither 0 nor infinite.

    A mask may fill most of a tensor. So where many values crowd around the median, or it lies far
    above all that is smaller, it is the median of what is smaller.
    """
    sizes = _sampled_magnitudes(values.reshape(-1))
    while sizes.size:
        median = sizes[(sizes.size - 1) // 2]
        smaller = sizes[sizes < median / 4]
        is_filling = np.count_nonzero(abs(sizes - median) <= median / 16) > max(1, sizes.size / 4)
        if not (smaller.size and (is_filling or smaller[-1] < median / 256)):
            return float(median)
        sizes = smaller
    return 0.0


def _sampled_magnitudes(flat: Array) -> Array:
    """In order. The least is always among them, however few elements a mask has left."""

    def magnitudes(values: Array) -> Array:
        sizes = np.abs(values.astype(np.float64))
        return np.asarray(sizes[(sizes > 0) & (sizes < np.inf)])

    if flat.size > _SAMPLE:
        least = min(map_blocks(lambda at: magnitudes(flat[at]).min(initial=np.inf), flat.size))
        flat = np.append(flat[np.random.default_rng(0).integers(flat.size, size=_SAMPLE)], least)
    return np.sort(magnitudes(flat))
