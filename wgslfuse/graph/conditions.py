"""What a Graph's ops need of its dynamic dims, where their bounds do not ensure it."""

from collections.abc import Iterable, Mapping, Sequence

from wgslfuse.graph.nodes import Node
from wgslfuse.symbolic.conditions import Condition
from wgslfuse.symbolic.dynamic import Extent, always_le, rule_for


def conditions_of(
    nodes: Iterable[Node], axes: Mapping[Node, Sequence[str]]
) -> tuple[Condition, ...]:
    """`axes` has the user's own words for the extents of inputs, such as a fixed dim's name."""
    found: dict[tuple[Extent, Extent], str] = {}
    words = dict(axes)
    for node in (node for node in nodes if node.op and node.operands):
        assert node.op
        source = node.operands[0]
        if source in words and node.shape == source.shape:
            words[node] = words[source]
        for bound in node.op.bounds_needed(node):
            if not always_le(bound.needed, extent := source.shape[bound.axis]):
                text = f"{bound.needed} <= {words.get(source, source.shape)[bound.axis]}"
                found.setdefault((bound.needed, extent), text)
    return tuple(Condition(rule_for(a), rule_for(b), text) for (a, b), text in found.items())
