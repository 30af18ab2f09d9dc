"""How a Graph divides into kernels, as the passes work that out."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from wgslfuse.compiler.ir.groups import Group, Tensor
from wgslfuse.compiler.ir.pins import precise_uses, storage_pins
from wgslfuse.compiler.ir.reasons import Reason
from wgslfuse.graph.graph import Graph, Output
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import viewed
from wgslfuse.graph.reference import Rounding, Use
from wgslfuse.graph.state import outliving_their_state
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.target import Target


@dataclass
class Region:
    """Ops that may share kernels. Each pass fills in what the next one reads."""

    ops: list[Node]
    """As the user wrote them, operands first."""
    outputs: list[Output]
    """Writes to state are among them."""
    read_later: list[Node] = field(default_factory=list)
    """Those of its ops that another region reads."""

    primitives: dict[Node, list[Node]] = field(default_factory=dict)
    """From `decompose`: each primitive, and the ops that need it."""
    matched: dict[Node, Node] = field(default_factory=dict)
    """From `match`: the last primitive of each pattern, and the one that stands for it all."""
    refused: dict[Node, Reason] = field(default_factory=dict)
    """From `match`: the primitives of patterns that must run apart, and why."""
    nodes: list[Node] = field(default_factory=list)
    """From `cut`: all that its kernels compute or load, operands first."""
    cuts: dict[Node, Reason] = field(default_factory=dict)
    """From `cut`: the values that one kernel stores for another."""
    stores: list[Tensor] = field(default_factory=list)
    """From `choose_storage`: its outputs and temporaries, in running order."""


def regions_of(graph: Graph, fused: bool) -> Iterator[Region]:
    """The whole graph; or, as an eager framework runs it, each op alone."""
    nodes, stored = graph.nodes(), [*graph.outputs, *graph.writes]
    if fused:
        yield Region(nodes, stored)
        return
    # A write does not load the version that it replaces, and later ones load from the same buffer.
    read = {operand for node in nodes for operand in node.operands} - {w.node for w in graph.writes}
    outputs: dict[Node, list[Output]] = defaultdict(list)
    for output in stored:
        outputs[output.node].append(output)
    calls: dict[Hashable, list[Node]] = defaultdict(list)
    for node in nodes:
        calls[node.op.call_of(node) if node.op else node].append(node)
    for ops in calls.values():
        yield Region(ops, [o for op in ops for o in outputs[op]], [op for op in ops if op in read])


class Fusion:
    """What the regions so far have come to."""

    def __init__(self, graph: Graph, dtype: DType, target: Target) -> None:
        self.graph = graph
        self.dtype = dtype
        self.target = target
        self.pins = storage_pins(graph)
        self.precise = precise_uses(graph)
        self.primitive_of: dict[Node, Node] = {}
        """Each written value, and the primitive that computes it."""
        self.written_as: dict[Node, Node] = {}
        """Each primitive that is a written value, and not just a step towards one."""
        self.part_of: dict[Node, list[Node]] = {}
        """Each primitive, and the written ops that need it."""
        self.inside: dict[Node, list[Node]] = {}
        """Each written op that ends a pattern, and those before it that no kernel holds."""
        self.labels: dict[Node, str] = {}
        """The user's names for primitives."""
        self.saved = outliving_their_state(graph.nodes()) if graph.writes else set()
        """The written values that must be stored before their state is overwritten."""
        self.versions = {w.node: Node(w.node.shape, element=w.node.element) for w in graph.writes}
        """Each write, and the value that later kernels load in its place."""
        self.stored = {tensor.node: tensor for tensor in self._given_tensors()}
        """Each value that kernels load, and the tensor that holds it."""
        self.binding_order = {tensor: rank for rank, tensor in enumerate(self.stored.values())}
        """A kernel binds inputs first, as they are declared, and then the others as they run."""
        self.cuts: dict[Node, Reason] = {}
        self.groups: list[Group] = []

    def holders_of(self, op: Node) -> Iterator[Node]:
        """Its primitive, and what is under any reshape that ends its lowering, where cuts fall."""
        yield (node := self.primitive_of[op])
        while node.op_name == "reshape" and (node := node.operands[0]) not in self.written_as:
            if not node.op:
                return
            yield node

    @property
    def rounding(self) -> Rounding:
        """Where kernels round written values, for the reference to do the same."""
        stored: Rounding = {
            written: self.stored[holder].dtype
            for written in self.primitive_of
            for holder in self.holders_of(written)
            if holder in self.cuts
        }
        # A mask that is added to a pattern's scores can swallow them.
        inside = (op for ops in self.inside.values() for op in ops)
        sums: Rounding = {op: DType.F32 for op in inside if op.op_name in ("add", "sub")}
        return {**stored, **sums, **dict(self._rounded_operands())}

    def factors_of(self, ops: Sequence[Node]) -> list[Use]:
        """What the products among `ops` multiply. A pattern counts as one product."""
        inside = [part for op in ops for part in self.inside.get(op, ())]
        products = [op for op in (*inside, *ops) if op.op and op.op.category == "contraction"]
        uses = (
            Use(op, value) for op in products if op.op for value in op.operands[: op.op.factors]
        )
        return [use for use in uses if use.value not in inside]

    def _given_tensors(self) -> Iterator[Tensor]:
        inputs = self.graph.inputs
        for before, item in zip((None, *inputs), inputs, strict=False):
            are_scales = bool(before and before.quantized)
            yield Tensor(item.node, item.dtype, item.role, item.name, holds_scales=are_scales)
        for number, write in enumerate(self.graph.writes, start=1):
            yield Tensor(self.versions[write.node], write.dtype, "state", write.name, number)

    def _rounded_operands(self) -> Iterator[tuple[Use, DType]]:
        for group in self.groups:
            for anchor in group.anchors:
                if not (dtype := anchor.domain.rounds_operands_to):
                    continue
                assert anchor.op
                exact = {node for node, tensor in group.loads.items() if tensor.dtype is dtype}
                factors = anchor.operands[: anchor.op.factors]
                rounded = {viewed(o) for o in factors if viewed(o, group.loads) not in exact}
                for use in self.factors_of(self.part_of[anchor]):
                    if viewed(self.primitive_of[use.value]) in rounded:
                        yield use, dtype
