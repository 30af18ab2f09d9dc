"""Reductions of a few elements inside a larger one. Written out, they need no kernel or buffer."""

from functools import reduce
from itertools import product
from weakref import WeakKeyDictionary

from wgslfuse.compiler.ir.patterns import Readers
from wgslfuse.compiler.kernels.reduce.layout import Layout
from wgslfuse.compiler.kernels.reduce.rows import MANY_ELEMENTS, Rows
from wgslfuse.graph.nodes import Node, in_order
from wgslfuse.graph.op_kinds import Build, Elementwise, Reduction, View, overlaps
from wgslfuse.graph.ops import OPS
from wgslfuse.graph.ops.reductions import ADD_TERMS
from wgslfuse.graph.ops.slices import subscript
from wgslfuse.support.traversal import reachable
from wgslfuse.symbolic.dynamic import nominal, upper_bound
from wgslfuse.symbolic.shapes import Shape

FEW = 4
"""So many neighbours in memory are still loaded as whole words."""
FEW_OF_A_BROADCAST = 16
FEW_TRANSPOSED = 16
"""A pointwise kernel can transpose results. Longer rows have too few for that to matter."""
_REPEATS = 16
"""A broadcast is at least so many times larger than what it is made of."""
_JOINS = {"sum": ADD_TERMS, "max": OPS["maximum"], "min": OPS["minimum"]}
_source_sizes: WeakKeyDictionary[Node, int] = WeakKeyDictionary()
"""Kept, or each reduction of a chain would search all the steps before it."""


def should_unroll(node: Node, readers: Readers) -> bool:
    if not isinstance(node.op, Reduction) or node.op.name not in _JOINS:
        return False
    [x] = node.operands
    extents = _reduced_extents(node)
    if not all(isinstance(extent, int) for extent in extents) or "reuse" in node.attrs:
        return False
    length = upper_bound(x.size // node.size)
    is_short = length <= FEW or (length <= FEW_OF_A_BROADCAST and _is_broadcast(x))
    if length > 1 and is_short and _is_reduced_again(node, readers):
        return True
    is_large = 1 < length <= FEW_TRANSPOSED and nominal(x.size) >= MANY_ELEMENTS
    return is_large and _is_transposed(node) and not _is_spread_again(node, readers)


def unrolled(build: Build, node: Node) -> Node:
    [x], join, terms = node.operands, _JOINS[node.op_name], []
    for place in product(*(range(nominal(extent)) for extent in _reduced_extents(node))):
        picks = dict(zip(node.attrs["axis"], place, strict=True))
        terms.append(build(subscript(x, [picks.get(a, slice(None)) for a in range(len(x.shape))])))
    return build("reshape", reduce(lambda a, b: build(join.node([a, b], {})), terms), node.shape)


def _reduced_extents(node: Node) -> Shape:
    return tuple(node.operands[0].shape[axis] for axis in node.attrs["axis"])


def _is_broadcast(x: Node) -> bool:
    return _source_size(x) * _REPEATS <= nominal(x.size)


def _source_size(x: Node) -> int:
    """The least size such that elementwise ops and views can make it of values no larger."""
    for node in in_order([x], _source_sizes):
        if node in _source_sizes:
            continue
        size = nominal(node.size)
        if isinstance(node.op, Elementwise | View) and not overlaps(node):
            size = min(size, max(_source_sizes[operand] for operand in node.operands))
        _source_sizes[node] = size
    return _source_sizes[x]


def _is_transposed(node: Node) -> bool:
    """Whether its results are neighbours along another axis than their rows are in memory."""
    [x] = node.operands
    rows = Rows.of(x.shape, node.attrs["axis"])
    kept = Layout.of_loads(rows, x, ()).only(reduced=False)
    return len(kept.axes) > 1 and all(kept.distances.values()) and kept.axes[-1].step != 1


def _is_spread_again(node: Node, readers: Readers) -> bool:
    """Whether a larger value follows from it, other than on the way to another reduction."""

    def passes_on(reader: Node | None) -> bool:
        op = reader.op if reader else None
        return op is not None and (op.is_pointwise or isinstance(op, Reduction))

    following = reachable([node], lambda value: filter(passes_on, _ops_reading(value, readers)))
    larger = (value for value in following if nominal(value.size) > nominal(node.size))
    return not all(passes_on(reader) for value in larger for reader in readers.get(value, ()))


def _is_reduced_again(node: Node, readers: Readers) -> bool:
    def is_in_step(reader: Node) -> bool:
        return reader.op is not None and reader.op.is_pointwise and reader.size == node.size

    following = reachable([node], lambda value: filter(is_in_step, _ops_reading(value, readers)))
    return any(isinstance(r.op, Reduction) for v in following for r in _ops_reading(v, readers))


def _ops_reading(value: Node, readers: Readers) -> list[Node]:
    return [reader for reader in readers.get(value, ()) if reader]
