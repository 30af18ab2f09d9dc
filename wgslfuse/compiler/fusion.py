"""Divides a Graph into kernels: as few as can be, or one for each op as written."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from wgslfuse.compiler.cuts import Cuts, find_cuts
from wgslfuse.compiler.groups import Group, Tensor
from wgslfuse.compiler.lowering import Lowering
from wgslfuse.compiler.packing import pack
from wgslfuse.graph.nodes import Graph, Node, Output, in_order
from wgslfuse.graph.op import Reduction, View
from wgslfuse.graph.reference import Rounding
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.target import Target
from wgslfuse.symbolic.index import Index, Var
from wgslfuse.symbolic.shapes import row_major_strides

_UNFUSED = "the unfused plan stores the result of every op"


@dataclass(frozen=True)
class Fusion:
    graph: Graph
    groups: list[Group]
    cuts: Cuts
    homes: dict[Node, Tensor]
    """Each value that kernels load, and the tensor that holds it."""
    lowering: Lowering

    @property
    def rounding(self) -> Rounding:
        """The written values that are read back from a buffer, for the reference to round."""
        return {
            written: self.homes[primitive].dtype
            for written, primitive in self.lowering.primitive_of.items()
            if primitive in self.cuts
        }

    def label(self, primitive: Node) -> str | None:
        """The user's name for a value."""
        written = self.lowering.results.get(primitive)
        return self.graph.labels.get(written) if written else None

    def written_ops(self, group: Group) -> list[Node]:
        """The ops, as written, that `group` computes all or part of."""
        return list(dict.fromkeys(self.lowering.written_as[node] for node in group.nodes))


def fuse(graph: Graph, dtype: DType, target: Target) -> Fusion:
    planner = _Planner(graph, dtype, target)
    for node in graph.nodes():
        planner.lowering.lower(node)
    planner.schedule(graph.outputs, {})
    return planner.result()


def unfuse(graph: Graph, dtype: DType, target: Target) -> Fusion:
    planner = _Planner(graph, dtype, target)
    nodes = graph.nodes()
    read_later = {operand for node in nodes for operand in node.operands}
    outputs = defaultdict(list)
    for output in graph.outputs:
        outputs[output.node].append(output)
    for node in nodes:
        planner.lowering.forget_repeats()
        primitive = planner.lowering.lower(node)
        kept = node in read_later and not planner.is_free(node)
        planner.schedule(outputs[node], {primitive: _UNFUSED} if kept else {})
    return planner.result()


class _Planner:
    def __init__(self, graph: Graph, dtype: DType, target: Target) -> None:
        self._graph = graph
        self._dtype = dtype
        self._target = target
        self._groups: list[Group] = []
        self._cuts: Cuts = {}
        self._homes = {i.node: Tensor(i.node, i.dtype, "input", i.name) for i in graph.inputs}
        self._rank = {tensor: number for number, tensor in enumerate(self._homes.values())}
        self.lowering = Lowering(dtype, target, self._homes)

    def is_free(self, written: Node) -> bool:
        """Whether an eager framework runs nothing for it: a number, or a view by plain strides."""
        node = self.lowering.primitive_of[written]
        if not isinstance(written.op, View):
            return node.op is None or node.is_number
        axes = zip(node.shape, row_major_strides(node.shape), strict=True)
        index = sum(
            (Var(f"axis{i}", extent).index * stride for i, (extent, stride) in enumerate(axes)),
            Index(),
        )
        while isinstance(node.op, View) and node not in self._homes:
            [index], [node] = node.op.operand_indices(node, index), node.operands
        return all(isinstance(atom, Var) for atom in index.atoms())

    def schedule(self, outputs: Iterable[Output], kept: Cuts) -> None:
        """Adds the kernels that store `outputs`, and that leave `kept` for later ones to read."""
        stores: dict[Node, list[Tensor]] = defaultdict(list)
        for output in outputs:
            node = self.lowering.primitive_of[output.node]
            stores[node].append(Tensor(node, output.dtype, "output", output.name))
        roots = [*stores, *kept]
        nodes = in_order(roots, self._homes)
        cuts = find_cuts(roots, self._homes, self._target.max_bindings) | kept
        precise = self._reduction_results(nodes) - kept.keys()
        for node in nodes:
            if node in cuts:
                dtype = DType.F32 if node in precise else self._dtype
                self._homes[node] = _home_among(stores[node], node, dtype)
                self._rank[self._homes[node]] = len(self._rank)
        self._cuts |= cuts
        in_running_order = [tensor for node in nodes for tensor in stores.get(node, ())]
        groups = pack(in_running_order, self._homes, self._target.max_bindings)
        for group in groups:
            group.loads = dict(sorted(group.loads.items(), key=lambda load: self._rank[load[1]]))
        self._groups += groups
        loaded = {node for group in groups for node in group.loads}
        self._undo_cuts(cuts.keys() - loaded - kept.keys(), groups)

    def result(self) -> Fusion:
        return Fusion(self._graph, self._groups, self._cuts, self._homes, self.lowering)

    def _undo_cuts(self, nodes: Collection[Node], groups: Sequence[Group]) -> None:
        """Their readers all joined the kernels that compute them, and take them from registers."""
        for node in nodes:
            del self._cuts[node], self._homes[node]
        for group in groups:
            group.stores = [t for t in group.stores if t.role != "temp" or t.node not in nodes]

    def _reduction_results(self, nodes: Sequence[Node]) -> set[Node]:
        """Reductions and numbers, what follows from them alone, and the inside of written ops."""
        found: set[Node] = set()
        for node in nodes:
            tensors = [operand for operand in node.operands if not operand.is_number]
            is_derived = tensors and found.issuperset(tensors)
            if isinstance(node.op, Reduction) or is_derived or node.is_number:
                found.add(node)
        return found | {node for node in nodes if node not in self.lowering.results}


def _home_among(tensors: list[Tensor], node: Node, dtype: DType) -> Tensor:
    """An output that holds `node` precisely enough to read back; else a temporary, added."""
    for tensor in tensors:
        if tensor.dtype.itemsize >= dtype.itemsize:
            return tensor
    tensors.append(Tensor(node, dtype, "temp"))
    return tensors[-1]
