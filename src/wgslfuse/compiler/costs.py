"""Rough costs of primitives, for deciding what is worth recomputing."""

import re
from functools import cache

from wgslfuse.compiler.preprocessor import render
from wgslfuse.core.index import Var
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op import Concat, Elementwise, View

COSTLY = 8
"""A transcendental function, where an addition is 1."""


@cache
def math_functions() -> frozenset[str]:
    return frozenset(re.findall(r"^fn (\w+)", render("math.wgsl"), re.MULTILINE))


def calls_in(template: str) -> set[str]:
    return set(re.findall(r"(\w+)\(", template))


def cost_of(node: Node) -> int:
    if isinstance(node.op, Elementwise):
        return COSTLY if calls_in(node.op.template(node)) & {"exp", *math_functions()} else 1
    return COSTLY if isinstance(node.op, Concat) else 0


def index_repeats(node: Node) -> int:
    """How many times the index that `node` is read at appears in its operand's."""
    if not isinstance(node.op, View | Concat):
        return 1
    source = node.op.operand_indices(node, Var("i", node.size).index)[0]
    return max(len(source.terms), len(node.operands))
