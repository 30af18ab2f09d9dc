"""Seeded input data."""

from collections.abc import Mapping, Sequence

import numpy as np

from wgslfuse.bench.check.footprint import stored_bytes
from wgslfuse.frontend.host_arrays import stored
from wgslfuse.graph.graph import Graph, Input
from wgslfuse.plan.arrays import to_storage
from wgslfuse.support.arrays import Array, map_blocks
from wgslfuse.support.host_memory import check_host_memory
from wgslfuse.symbolic.dynamic import nominal
from wgslfuse.symbolic.shapes import nominal_shape


def generate_inputs(
    graph: Graph, seed: int = 0, given: Mapping[str, Array] | None = None
) -> dict[str, Array]:
    """A user's own arrays, `given`, stand in place of seeded ones."""
    inputs = generate(graph.inputs, seed)
    for item in graph.inputs:
        if given and item.name in given:
            inputs[item.name] = stored(f"input '{item.name}'", given[item.name], item.dtype)
    return inputs


def generate(inputs: Sequence[Input], seed: int = 0) -> dict[str, Array]:
    check_host_memory(stored_bytes(inputs), "the input data")
    return {item.name: _generate(item, (seed, i)) for i, item in enumerate(inputs)}


def _generate(item: Input, seed: tuple[int, ...]) -> Array:
    data = np.empty(nominal(item.node.size), item.dtype.numpy)

    def fill(block: slice) -> None:
        # A generator for each block, so that the data does not depend on the number of threads.
        random = np.random.default_rng((*seed, block.start))
        count = block.stop - block.start
        if item.range:
            values: Array = random.uniform(*item.range, count)
        else:
            values = random.standard_normal(count, np.float32)
        data[block] = to_storage(values, item.dtype)

    map_blocks(fill, data.size)
    return data.reshape(nominal_shape(item.node.shape))
