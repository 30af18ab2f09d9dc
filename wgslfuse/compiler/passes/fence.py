"""Keeps drivers from rearranging arithmetic across the ops that a user wrote.

WGSL lets a compiler reassociate, so that `1 - x + 1e-9` becomes `1 - x`, and contract, so that
`x * x - y * y` is not 0 where x is y. One op at a time, neither can happen. So where one written op
computes with the rounded result of another in the same kernel, that result goes through a fence.
Within an op, and among the terms of a sum, the driver stays free.

Integers need one before a minimum or a maximum: NVIDIA's compiler joins two of those into one
instruction, and drops the sign of a negated operand.
"""

from collections.abc import Container, Iterable

from wgslfuse.compiler.ir.domain import Anchor
from wgslfuse.compiler.ir.fusion import Fusion
from wgslfuse.compiler.ir.groups import Group
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import Elementwise, viewed
from wgslfuse.graph.ops.reductions import ADD_TERMS, DEVIATION
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.elements import ElementType

_ADDITIONS = ("add", "sub")
_MULTIPLICATIONS = ("mul", "scale")
_EXTREMES = ("minimum", "maximum", "clamp", "min", "max", "argmin", "argmax")
_EXACT_FACTORS = {2.0**-shift for shift in range(9)}
"""Small powers of two. A product with one rounds nothing, and cannot overflow."""
_WHOLE_POWERS = {2.0**shift for shift in range(1, 16)}
"""Powers of two that f16 holds."""


def place_fences(fusion: Fusion) -> None:
    for group in fusion.groups:
        fenced = _fenced_in(group, fusion.written_as)
        group.fenced = fenced | _compared_integers(group) | _subtracted_means(group)


def _subtracted_means(group: Group) -> set[Node]:
    """Every reader of one must see the same rounding, which the deviations then make up for."""
    means = (node.operands[1] for node in group.nodes if node.op is DEVIATION)
    return {mean for mean in map(viewed, means) if mean in group.nodes and _rounds(mean)}


def _compared_integers(group: Group) -> set[Node]:
    """Any arithmetic may simplify to a negation. Views and look-ups are looked through."""
    compared: set[Node] = set()
    for node in reversed(group.nodes):
        passes_on = node in compared and not isinstance(node.op, Elementwise)
        if node.op_name in _EXTREMES or passes_on:
            compared.update(o for o in node.operands if o.element is ElementType.I32)
    computed = (node for node in compared & group.nodes.keys() if isinstance(node.op, Elementwise))
    return {node for node in computed if node.op_name not in _EXTREMES}


def _fenced_in(group: Group, written: Container[Node]) -> frozenset[Node]:
    """Views and ops such as `relu` or halving round nothing, so they are looked through."""
    computed_with: set[Node] = set()
    by_another_op: set[Node] = set()
    from_memory = _computed_from_loads(group)
    for node in reversed(group.nodes):
        if node in computed_with and node in written:
            by_another_op.add(node)
        if isinstance(node, Anchor):
            # The terms of a sum may be added in any order, but an addition must not join them.
            terms = node.operands if node.domain.streams_operands else ()
            computed_with.update(term for term in terms if term.op_name in _ADDITIONS)
        elif node.op is ADD_TERMS:
            computed_with.update(t for t in node.operands if viewed(t).op_name in _ADDITIONS)
        elif _rounds(node):
            computed_with.update(_open_to_rearranging(node, group, from_memory))
        else:
            for reached in (computed_with, by_another_op):
                reached.update(node.operands if node in reached else ())
    return frozenset(filter(_rounds, by_another_op & group.nodes.keys()))


def _computed_from_loads(group: Group) -> set[Node]:
    found = set(group.loads)
    for node in group.nodes:
        if not found.isdisjoint(node.operands):
            found.add(node)
    return found


def _rounds(node: Node) -> bool:
    if node.element is not ElementType.F32:
        return False
    if node.op_name in _MULTIPLICATIONS and _EXACT_FACTORS & {o.constant for o in node.operands}:
        return False
    return isinstance(node.op, Elementwise) and not node.op.formula(node).only_picks


def _open_to_rearranging(node: Node, group: Group, from_memory: set[Node]) -> Iterable[Node]:
    """Its operands, less those whose fence would cost time and change nothing."""
    assert isinstance(node.op, Elementwise)
    formula = node.op.formula(node)
    if formula.bounds_first:
        return ()
    if formula.multiplies_first:
        return [factor for factor in node.operands if not _is_sum_of(factor, from_memory)]
    if node.op_name in _ADDITIONS:
        return [term for term in node.operands if not _is_exact_product(term, group)]
    return node.operands


def _is_sum_of(node: Node, terms: set[Node]) -> bool:
    """A driver multiplies a sum out only where it knows a term, to merge that with the factor."""
    return node.op_name in _ADDITIONS and terms.issuperset(node.operands)


def _is_exact_product(node: Node, group: Group) -> bool:
    """Two f16 values multiply exactly in f32, so a fused multiply-add gives the same sum."""
    factors = [factor for factor in node.operands if factor.constant not in _WHOLE_POWERS]
    loads = (group.loads.get(viewed(factor, group.loads)) for factor in factors)
    return node.op_name == "mul" and all(load and load.dtype is DType.F16 for load in loads)
