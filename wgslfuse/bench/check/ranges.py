"""Inputs and outputs that their dtype cannot hold. The code is then right, and of no use."""

from collections.abc import Iterator, Mapping

import numpy as np

from wgslfuse.graph.graph import Graph, Input, Output
from wgslfuse.graph.reference import values_of
from wgslfuse.support.arrays import Array, map_blocks


def range_warnings(
    graph: Graph, inputs: Mapping[str, Array], outputs: Mapping[str, Array]
) -> Iterator[str]:
    """`outputs` are the reference's."""
    for item in graph.inputs:
        if (
            item.range
            and not item.dtype.is_integer
            and (loss := _loss(item, _largest(inputs[item.name])))
        ):
            yield f"input '{item.name}' {loss}"
    for output in (result for result in graph.results if not result.dtype.is_integer):
        largest = _largest(outputs[output.name])
        if not largest:  # It may be all that is left of small values, or truly 0.
            largest = _largest(values_of([output.node], graph, inputs)[output.node])
        if largest and (loss := _loss(output, largest)):
            yield f"output '{output.name}' {loss}"


def _loss(tensor: Input | Output, largest: float) -> str | None:
    dtype, storage = tensor.dtype, tensor.dtype.storage
    remedy = "give it `dtype: f32` in the spec"
    if storage.saturates and largest >= storage.largest:
        return f"saturates at ±{storage.largest:g} in {dtype}: {remedy}"
    if storage.saturates and largest * storage.tolerance < storage.smallest_step:
        return (
            f"is too near 0 for {dtype}, whose least step is {storage.smallest_step:.0e}: {remedy}"
        )
    return None


def _largest(values: Array) -> float:
    flat = values.reshape(-1)

    def largest(block: slice) -> float:
        sizes = np.abs(flat[block].astype(np.float64))
        return float(sizes.max(initial=0, where=sizes < np.inf))

    return max(map_blocks(largest, flat.size))
