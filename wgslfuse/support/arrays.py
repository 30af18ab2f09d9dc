"""Host arrays, and working through large ones in parallel."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
T = TypeVar("T")

BLOCK = 1 << 17
"""Elements handled at a time: few enough that NumPy's temporaries stay in cache."""

_MAX_THREADS = 8


def map_blocks(work: Callable[[slice], T], count: int, step: int = BLOCK) -> list[T]:
    """`work` on each `step`-long slice of `range(count)`, with NumPy's warnings off."""

    def quietly(start: int) -> T:
        with np.errstate(all="ignore"):
            return work(slice(start, min(start + step, count)))

    if count <= step:
        return [quietly(0)]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as pool:
        return list(pool.map(quietly, range(0, count, step)))
