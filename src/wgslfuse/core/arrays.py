"""Host arrays: rounding to a storage dtype, and working through large ones in parallel."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from wgslfuse.core.dtypes import F16_MAX, DType

Array = NDArray[Any]
T = TypeVar("T")

BLOCK = 1 << 17
"""Elements handled at a time: few enough that NumPy's temporaries stay in cache."""

_MOST_THREADS = 8


def to_storage(values: Array, dtype: DType) -> Array:
    """`values` as a kernel would store them: finite values beyond f16's range saturate."""
    if values.dtype == dtype.numpy:
        return values
    if dtype is DType.F16:
        values = values.astype(np.float32) if values.dtype.kind != "f" else values
        values = np.where(np.isinf(values), values, np.clip(values, -F16_MAX, F16_MAX))
    with np.errstate(over="ignore"):
        return values.astype(dtype.numpy)


def map_blocks(work: Callable[[slice], T], count: int, step: int = BLOCK) -> list[T]:
    """`work` on each `step`-long slice of `range(count)`, with NumPy's warnings off."""

    def quietly(start: int) -> T:
        with np.errstate(all="ignore"):
            return work(slice(start, min(start + step, count)))

    if count <= step:
        return [quietly(0)]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        return list(pool.map(quietly, range(0, count, step)))
