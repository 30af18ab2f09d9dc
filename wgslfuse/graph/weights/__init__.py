"""The form in which a model's weights are stored: laid out, folded and joined.

It follows from the Graph's ops and its fixed shapes alone, so every size and target reads the same.
"""

import hashlib
from dataclasses import replace

from wgslfuse.graph.graph import Graph, Input
from wgslfuse.graph.nodes import in_order
from wgslfuse.graph.weights.folding import fold_weights
from wgslfuse.graph.weights.joining import join_products
from wgslfuse.graph.weights.products import absorb_batch_norms, lay_out_matrices
from wgslfuse.plan.dtypes import DType


def with_stored_weights(graph: Graph, dtype: DType, folds: bool = True) -> Graph:
    """Unless it `folds`, each weight is stored as it is declared. `dtype` is the case's."""
    stored = graph
    if folds:
        stored = lay_out_matrices(stored)  # `x @ w` becomes a `linear`.
        stored = absorb_batch_norms(stored)  # Each goes into the product before it.
        stored = join_products(stored)  # Those that share an input become one.
        stored = fold_weights(stored, dtype)  # What weights alone decide is computed on loading.
    return replace(stored, as_written=graph)


def layout_key(graph: Graph) -> str:
    """Equal for graphs that read the same stored weights, whatever their values."""
    declared = {item.node: item.source or item.name for item in (graph.as_written or graph).weights}

    def described(item: Input) -> object:
        places = {node: place for place, node in enumerate(in_order([item.recipe or item.node]))}
        steps = [
            (
                declared.get(n, n.op_name),
                n.shape,
                n.constant,
                n.attrs,
                [*map(places.get, n.operands)],
            )
            for n in places
        ]
        return item.name, item.dtype.value, steps

    return hashlib.sha256(repr(list(map(described, graph.weights))).encode()).hexdigest()[:16]
