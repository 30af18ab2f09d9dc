"""What the rewrites share: which values follow from weights alone, and making a Graph anew."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import is_dataclass, replace

from wgslfuse.graph.graph import Graph, Output
from wgslfuse.graph.nodes import Node, in_order
from wgslfuse.graph.op_kinds import viewed
from wgslfuse.graph.ops.quantized import DEQUANTIZE
from wgslfuse.plan.dtypes import DType
from wgslfuse.symbolic.dynamic import Dynamic, nominal

Rule = Callable[[Node, Node], Node | None]
"""Takes a node, and the same op on its operands as rewritten. Gives what replaces it, if any."""


class Uses:
    """Who reads each value of a Graph, and which are the same in every run."""

    def __init__(self, graph: Graph) -> None:
        self.nodes = graph.nodes()
        self.weights = {item.node: item for item in graph.weights}
        self.readers: dict[Node, list[Node | None]] = defaultdict(list)
        """None stands for a result of the Graph."""
        self.fixed: set[Node] = set()
        for node in self.nodes:
            for operand in node.operands:
                self.readers[operand].append(node)
            if node.op and self.fixed.issuperset(node.operands):
                is_fixed = not _varies((node.shape, *node.attrs.values()))
            else:
                is_fixed = node in self.weights or node.constant is not None
            if is_fixed:
                self.fixed.add(node)
        for result in graph.results:
            self.readers[result.node].append(None)
        pins = [*graph.temporaries.items(), *((r.node, r.dtype) for r in graph.results)]
        self.kept_in_f32 = {viewed(node) for node, dtype in pins if dtype is DType.F32}

    def sources(self, node: Node) -> list[Node]:
        """The weights that a fixed value is made of."""
        return [part for part in in_order([node]) if part in self.weights]

    def freed_by(self, node: Node) -> list[Node]:
        """Those of its sources that nothing would need if `node` were stored."""
        parts, freed = in_order([node]), {node}
        for part in reversed(parts):
            if freed.issuperset(self.readers[part]):
                freed.add(part)
        return [part for part in parts if part in freed and part in self.weights]

    def is_private(self, node: Node) -> bool:
        """Whether it is made of weights that serve its one reader alone."""
        if node not in self.fixed or len(self.readers[node]) > 1:
            return False
        sources = self.sources(node)
        return bool(sources) and self.freed_by(node) == sources

    def storage_of(self, node: Node) -> DType:
        """That of its largest source."""
        item = self.weights[max(self.sources(node), key=lambda source: nominal(source.size))]
        return item.quantized or item.dtype

    def is_private_float(self, node: Node) -> bool:
        """Whether it can be computed with and stored again, in no more room."""
        if not self.is_private(node) or any(n.op is DEQUANTIZE for n in in_order([node])):
            return False
        return not self.storage_of(node).is_integer


def rewritten(graph: Graph, rule: Rule) -> Graph:
    """A replacement takes over its value's name, pin and step."""
    new: dict[Node, Node] = {}
    for node in graph.nodes():
        same = node.reading(new) if any(operand in new for operand in node.operands) else node
        if (replacement := rule(node, same) or same) is not node:
            new[node] = replacement
    return _replacing(graph, new)


def _replacing(graph: Graph, new: Mapping[Node, Node]) -> Graph:
    def moved(results: tuple[Output, ...]) -> tuple[Output, ...]:
        return tuple(replace(result, node=new.get(result.node, result.node)) for result in results)

    return replace(
        graph,
        outputs=moved(graph.outputs),
        writes=moved(graph.writes),
        labels={new.get(node, node): name for node, name in graph.labels.items()},
        temporaries={new.get(node, node): dtype for node, dtype in graph.temporaries.items()},
        steps=tuple((new.get(node, node), where) for node, where in graph.steps),
    )


def _varies(value: object) -> bool:
    """Whether a dynamic dim is anywhere in a shape or an attr."""
    if isinstance(value, Dynamic):
        return True
    if is_dataclass(value):
        return any(map(_varies, vars(value).values()))
    return isinstance(value, tuple | list) and any(map(_varies, value))
