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

REWRITES = (
    lay_out_matrices,  # `x @ w` becomes a `linear`, whose rows lie along the depth.
    absorb_batch_norms,  # Each goes into the weights and the bias of the product before it.
    join_products,  # Those that share an input become one, on their weights side by side.
    fold_weights,  # What depends on weights alone is computed when they are loaded.
)


def with_stored_weights(graph: Graph, folds: bool = True) -> Graph:
    """Unless it `folds`, each weight is stored as it is declared."""
    stored = graph
    for rewrite in REWRITES if folds else ():
        stored = rewrite(stored)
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
