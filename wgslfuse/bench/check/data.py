"""Seeded input data."""

import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from wgslfuse.bench.check.footprint import stored_bytes
from wgslfuse.frontend.host_arrays import stored_inputs
from wgslfuse.frontend.weights import StoredWeights, checkpoint_for, weights_from
from wgslfuse.frontend.yaml.spec import Spec
from wgslfuse.graph.graph import Graph, Input
from wgslfuse.plan.arrays import to_storage
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.plan import Case
from wgslfuse.plan.quantization import quantize, scales_name
from wgslfuse.support.arrays import Array, map_blocks
from wgslfuse.support.host_memory import check_host_memory
from wgslfuse.symbolic.shapes import nominal_shape

_I32_RANGE = 0, 100
_GAINS = 0.5, 1.5
"""For a weight of one axis, which may be a gain or a variance."""


def generate_inputs(
    graph: Graph, seed: int = 0, given: Mapping[str, Array] | None = None
) -> dict[str, Array]:
    """All but weights. A user's own arrays, `given`, stand in place of seeded ones."""
    inputs = [item for item in graph.inputs if item.role != "weight"]
    return generate(inputs, seed) | stored_inputs(inputs, given or {})


def weights_for(spec: Spec, case: Case, graph: Graph) -> StoredWeights:
    """From the spec's checkpoint, or else seeded."""
    if spec.checkpoint and not spec.is_test_size(case.size):
        return weights_from(checkpoint_for(spec), graph)
    return StoredWeights(graph, seeded_weight)


def seeded_weight(item: Input) -> Array:
    seed = zlib.crc32((item.source or item.name).encode(errors="replace"))
    return _generate(replace(item, dtype=DType.F32) if item.quantized else item, (seed,))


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
    shape = nominal_shape(item.node.shape)
    data = np.empty(math.prod(shape), item.dtype.numpy)
    is_weight = item.role == "weight"
    bounds = item.range or (_GAINS if is_weight and len(shape) <= 1 else None)
    deviation = math.prod(shape[1:]) ** -0.5 if is_weight else 1

    def fill(block: slice) -> None:
        # A generator for each block, so that the data does not depend on the number of threads.
        random = np.random.default_rng((*seed, block.start))
        count = block.stop - block.start
        if item.dtype.is_integer:
            low, high = item.range or _integer_range(item.dtype)
            values: Array = random.integers(int(low), int(high), count)
        elif bounds:
            values = random.uniform(*bounds, count)
        else:
            values = random.standard_normal(count, np.float32) * deviation
        data[block] = to_storage(values, item.dtype)

    map_blocks(fill, data.size)
    return data.reshape(shape)
