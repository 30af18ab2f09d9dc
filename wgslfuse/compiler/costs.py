"""Rough costs of primitives, for deciding what is worth recomputing."""

import re
from functools import cache

from wgslfuse.compiler.domains import product_of
from wgslfuse.compiler.preprocessor import render
from wgslfuse.compiler.tilings import LARGE_SIDE
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op import Concat, Elementwise, View
from wgslfuse.graph.ops.convolution import Patches
from wgslfuse.symbolic.index import Var
from wgslfuse.symbolic.shapes import ceil_div

COSTLY = 8
"""A transcendental function, where an addition is 1."""

_MANY_TIMES = 16
_SEVERAL_TIMES = 4
_FEW_ELEMENTS = 1 << 16


@cache
def math_functions() -> frozenset[str]:
    return frozenset(re.findall(r"^fn (\w+)", render("math.wgsl"), re.MULTILINE))


def calls_in(template: str) -> set[str]:
    return set(re.findall(r"(\w+)\(", template))


def cost_of(node: Node) -> int:
    if isinstance(node.op, Elementwise):
        return COSTLY if calls_in(node.op.template(node)) & {"exp", *math_functions()} else 1
    return COSTLY if isinstance(node.op, Concat) else 0


def wasteful_repeats(node: Node, operand: Node, in_a_row_program: bool) -> int | None:
    """How often `node` would compute each element of `operand`, if too often for costly work."""
    if product := product_of(node):
        others = product.cols if operand is node.operands[0] else product.rows
        repeats, most = ceil_div(others, LARGE_SIDE), _SEVERAL_TIMES
    elif isinstance(node.op, Patches):
        repeats, most = node.size // operand.size, _SEVERAL_TIMES
    elif in_a_row_program and isinstance(node.op, Elementwise):
        varies_within_a_thread = operand.shape[-1:] not in ((), (1,))
        is_worth_a_dispatch = node.size >= _FEW_ELEMENTS
        if not (varies_within_a_thread and is_worth_a_dispatch):
            return None
        repeats, most = node.size // operand.size, _MANY_TIMES
    else:
        return None
    return repeats if repeats >= most else None


def index_repeats(node: Node) -> int:
    """How many times the index that `node` is read at appears in its operand's."""
    if not isinstance(node.op, View | Concat):
        return 1
    source = node.op.operand_indices(node, Var("i", node.size).index)[0]
    return max(len(source.terms), len(node.operands))
