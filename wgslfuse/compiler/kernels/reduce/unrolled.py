"""Reductions of a few elements inside a larger one. Written out, they need no kernel or buffer."""

from functools import reduce
from itertools import product

from wgslfuse.compiler.ir.patterns import Readers
from wgslfuse.compiler.kernels.reduce.layout import Layout
from wgslfuse.compiler.kernels.reduce.rows import MANY_ELEMENTS, Rows
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import Build, Elementwise, Reduction, View, overlaps
from wgslfuse.graph.ops import OPS
from wgslfuse.graph.ops.reductions import ADD_TERMS
from wgslfuse.graph.ops.slices import subscript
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
    stack, seen = [x], {x}
    while stack:
        if nominal((node := stack.pop()).size) * _REPEATS <= nominal(x.size):
            continue
        if not isinstance(node.op, Elementwise | View) or overlaps(node):
            return False
        stack += (operand for operand in node.operands if operand not in seen)
        seen.update(node.operands)
    return True


def _is_transposed(node: Node) -> bool:
    """Whether its results are neighbours along another axis than their rows are in memory."""
    [x] = node.operands
    rows = Rows.of(x.shape, node.attrs["axis"])
    kept = Layout.of_loads(rows, x, ()).only(reduced=False)
    return len(kept.axes) > 1 and all(kept.distances.values()) and kept.axes[-1].step != 1


def _is_spread_again(node: Node, readers: Readers) -> bool:
    """Whether a larger value follows from it, other than on the way to another reduction."""
    stack, seen = [node], {node}
    while stack:
        value = stack.pop()
        for reader in readers.get(value, ()):
            if (
                reader
                and reader.op
                and (reader.op.is_pointwise or isinstance(reader.op, Reduction))
            ):
                stack += [reader] * (reader not in seen)
                seen.add(reader)
            elif nominal(value.size) > nominal(node.size):
                return True
    return False


def _is_reduced_again(node: Node, readers: Readers) -> bool:
    stack, seen = [node], {node}
    while stack:
        for reader in filter(None, readers.get(stack.pop(), ())):
            if isinstance(reader.op, Reduction):
                return True
            if reader.op and reader.op.is_pointwise and reader.size == node.size:
                stack += [reader] * (reader not in seen)
                seen.add(reader)
    return False
