"""Joins the `linear`s that share an input, as q, k and v do: one dispatch then does them all."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from wgslfuse.graph.graph import Graph
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import Elementwise, View
from wgslfuse.graph.ops import call
from wgslfuse.graph.ops.quantized import DEQUANTIZE
from wgslfuse.graph.ops.slices import subscript
from wgslfuse.graph.weights.rewriting import Uses, rewritten
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.target import DEFAULT_LIMITS, Limit
from wgslfuse.symbolic.dynamic import nominal

FEW_ROWS = 4
"""So few are summed in registers. There, products of one width share a kernel as they are, and
keep what follows them in it, such as `silu(gate) * up`."""


def join_products(graph: Graph) -> Graph:
    uses = Uses(graph)
    teams = {member: team for team in _teams(uses) for member in team}
    results: dict[Node, Node] = {}

    def joined(node: Node, same: Node) -> Node | None:
        if node in teams and node not in results:
            results.update(zip(teams[node], _results(same.operands[0], teams[node]), strict=True))
        return results.get(node)

    # What followed a product in its kernel now reads it from memory, so that must be as precise.
    pins = dict.fromkeys(_leading_to_f32(uses) & teams.keys(), DType.F32)
    return rewritten(replace(graph, temporaries={**pins, **graph.temporaries}), joined)


def _leading_to_f32(uses: Uses) -> set[Node]:
    """The values that are kept in f32, or become such by elementwise ops and views."""
    found = set(uses.kept_in_f32)
    for node in reversed(uses.nodes):
        if node in found and isinstance(node.op, Elementwise | View):
            found.update(node.operands)
    return found


def _teams(uses: Uses) -> Iterator[list[Node]]:
    """Their weights have one storage type, and together fit WebGPU's default binding."""
    sharing: dict[Hashable, list[Node]] = defaultdict(list)
    for node in uses.nodes:
        if node.op_name == "linear" and _can_join(node, uses):
            x, weight, _ = node.operands
            sharing[x, uses.storage_of(weight)].append(node)
    for team in (team for team in sharing.values() if len(team) > 1):
        weights = [member.operands[1] for member in team]
        size = uses.storage_of(weights[0]).bytes_for(sum(weight.size for weight in weights))
        if nominal(size) <= DEFAULT_LIMITS[Limit.BINDING_SIZE]:
            yield team


def _can_join(linear: Node, uses: Uses) -> bool:
    x, weight, bias = linear.operands
    is_plain = uses.is_private_float(weight) or (
        weight.op is DEQUANTIZE and uses.is_private(weight)
    )
    has_fixed_bias = bias in uses.fixed and len(bias.shape) <= 1
    return is_plain and has_fixed_bias and x not in uses.fixed


def _results(x: Node, team: Sequence[Node]) -> list[Node]:
    weights, widths = [member.operands[1] for member in team], [m.shape[-1] for m in team]
    spans = [slice(*ends) for ends in pairwise(accumulate(widths, initial=0))]
    matrix, bias = _stacked(weights), None
    if any(member.operands[2].constant != 0 for member in team):
        bias = call("concat", [call("expand", m.operands[2], m.shape[-1:]) for m in team])
    if nominal(x.size // x.shape[-1]) <= FEW_ROWS and len(set(widths)) == 1:
        return [
            call("linear", x, subscript(matrix, [span]), bias and subscript(bias, [span]))
            for span in spans
        ]
    whole = call("linear", x, matrix, bias)
    return [subscript(whole, [..., span]) for span in spans]


def _stacked(weights: Sequence[Node]) -> Node:
    if weights[0].op is not DEQUANTIZE:
        return call("concat", weights)
    parts = zip(*(weight.operands for weight in weights), strict=True)
    return DEQUANTIZE.node([call("concat", part) for part in parts], weights[0].attrs)
