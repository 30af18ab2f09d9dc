"""Seeded input data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from wgslfuse.bench.check.footprint import stored_bytes
from wgslfuse.frontend.host_arrays import stored_inputs
from wgslfuse.graph.graph import Graph, Input
from wgslfuse.plan.arrays import to_storage
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.quantization import quantize, scales_name
from wgslfuse.support.arrays import Array, map_blocks
from wgslfuse.support.host_memory import check_host_memory
from wgslfuse.symbolic.dynamic import nominal
from wgslfuse.symbolic.shapes import nominal_shape

_I32_RANGE = 0, 100


def generate_inputs(
    graph: Graph, seed: int = 0, given: Mapping[str, Array] | None = None
) -> dict[str, Array]:
    """A user's own arrays, `given`, stand in place of seeded ones."""
    return generate(graph.inputs, seed) | stored_inputs(graph.inputs, given or {})


def generate(inputs: Sequence[Input], seed: int = 0) -> dict[str, Array]:
    check_host_memory(stored_bytes(inputs), "the input data")
    arrays: dict[str, Array] = {}
    for place, item in enumerate(inputs):
        if item.quantized:
            floats = _generate(replace(item, dtype=DType.F32), (seed, place))
            arrays[item.name], arrays[scales_name(item.name)] = quantize(floats, item.quantized)
        elif item.name not in arrays:
            arrays[item.name] = _generate(item, (seed, place))
    return arrays


def _integer_range(dtype: DType) -> tuple[float, float]:
    return _I32_RANGE if dtype is DType.I32 else (dtype.storage.least, dtype.storage.largest + 1)


def _generate(item: Input, seed: tuple[int, ...]) -> Array:
    data = np.empty(nominal(item.node.size), item.dtype.numpy)

    def fill(block: slice) -> None:
        # A generator for each block, so that the data does not depend on the number of threads.
        random = np.random.default_rng((*seed, block.start))
        count = block.stop - block.start
        if item.dtype.is_integer:
            low, high = item.range or _integer_range(item.dtype)
            values: Array = random.integers(int(low), int(high), count)
        elif item.range:
            values = random.uniform(*item.range, count)
        else:
            values = random.standard_normal(count, np.float32)
        data[block] = to_storage(values, item.dtype)

    map_blocks(fill, data.size)
    return data.reshape(nominal_shape(item.node.shape))
