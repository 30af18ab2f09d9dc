"""Chooses the values that one kernel stores for another to read. All else is fused.

Each pass goes over the primitives, operands first, and keeps one fact about each. A value that is
cut at, or is in a buffer already, is a leaf: its readers load it.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field

from wgslfuse.compiler.costs import COSTLY, cost_of, index_repeats, wasteful_repeats
from wgslfuse.compiler.domains import Domain, domain_of, product_of
from wgslfuse.compiler.product import Product
from wgslfuse.compiler.rows import rows_of
from wgslfuse.graph.nodes import Node, in_order
from wgslfuse.graph.op import Concat, Elementwise, Reduction, View
from wgslfuse.graph.ops.convolution import Patches

Cuts = dict[Node, str]
"""Each value that is cut at, and the reason in plain words."""

Loads = dict[Node, frozenset[Node]]
"""Each value, and the buffers that computing it reads."""

Tied = dict[Node, Domain]
"""Each value that can be computed only in a kernel over one domain."""

MOST_STAGES = 16
"""Reductions, one after another, in a kernel. It bounds a thread's loops, and the code's length."""

_MOST_COST_TO_REPEAT = 8 * COSTLY
_MOST_INDEX_REPEATS = 256


def find_cuts(roots: Sequence[Node], stored: Container[Node], max_bindings: int) -> Cuts:
    """The cuts on the way to `roots`, which will be stored. `stored` are in buffers already."""
    nodes = [node for node in in_order(roots, stored) if node not in stored]
    uses = Counter([*roots, *(operand for node in nodes for operand in set(node.operands))])
    cutter = _Cutter(nodes, stored, uses)
    while True:  # A cut changes what its earlier readers see, so go on until none is added.
        count = len(cutter.cuts)
        tied = cutter.cut_between_domains()
        costs = cutter.cut_repeated_work(tied)
        cutter.cut_tangled_views()
        loads = cutter.cut_for_bindings(max_bindings)
        if len(cutter.cuts) == count:
            cutter.cut_between_readers(roots, loads, tied, costs, max_bindings)
        if len(cutter.cuts) == count:
            return cutter.cuts


@dataclass(frozen=True)
class _Tie:
    """A value that depends on reductions or a matmul can be computed only in their kernel."""

    domain: Domain
    stages: int


@dataclass
class _Cutter:
    nodes: list[Node]
    stored: Container[Node]
    uses: Counter[Node]
    cuts: Cuts = field(default_factory=dict)

    def cut_between_domains(self) -> Tied:
        """Cuts where a reader needs results of a reduction or a matmul that other threads hold."""
        positions = {node: position for position, node in enumerate(self.nodes)}
        ties: dict[Node, _Tie] = {}
        position = 0
        while position < len(self.nodes):
            node = self.nodes[position]
            ties.pop(node, None)
            # A cut at a shared value unties its earlier readers too, so go over them again.
            position = positions[self._tie(node, ties) or node] + 1
        return {node: tie.domain for node, tie in ties.items()}

    def _tie(self, node: Node, ties: dict[Node, _Tie]) -> Node | None:
        """Adds `node` to `ties` if it is tied. Stops at a cut of a shared value, and gives it."""
        tied = {o: ties[o] for o in self._computed(node) if o in ties}
        domain = domain_of(node) or next(
            (t.domain for o, t in tied.items() if _reads_in_place(node, o, t.domain)), None
        )
        stages = 0
        for operand, tie in tied.items():
            if tie.domain != domain or not _reads_in_place(node, operand, tie.domain):
                reason = _why_not_in_place(node, operand, tie.domain)
            elif rows_of(node) and tie.stages >= MOST_STAGES:
                reason = f"a kernel holds {MOST_STAGES} reductions in a row at most"
            else:
                stages = max(stages, tie.stages)
                continue
            source = self._shared_source(operand, ties)
            if (cut := self._cut(source, reason)) and self.uses[source] > 1:
                return cut
        if domain:
            ties[node] = _Tie(domain, stages + bool(rows_of(node)))
        if domain and domain.chunk:
            what = "rows" if rows_of(node) else "sums"
            self._cut(node, f"{what} this long are split over workgroups, which cannot meet")
        return None

    def cut_repeated_work(self, tied: Tied) -> dict[Node, int]:
        """Cuts at costly work that fusing would do many times over. Gives each value's cost."""
        reductions = [node for node in self.nodes if isinstance(node.op, Reduction)]
        in_row_programs = tied.keys() | set(in_order(reductions, self.stored))
        readers: dict[Node, set[Node | None]] = defaultdict(set)
        for node in self.nodes:
            for operand in node.operands:
                readers[operand].add(node if isinstance(node.op, View | Concat) else None)

        costs: dict[Node, int] = {}
        for node in self.nodes:
            for operand in self._computed(node):
                repeats = wasteful_repeats(node, operand, node in in_row_programs)
                if costs[operand] >= COSTLY and repeats and operand not in tied:
                    self._cut(operand, f"it is costly, and fusing would redo it {repeats:,} times")
                    costs[operand] = 0
            below = sum(costs[operand] for operand in set(self._computed(node)))
            costs[node] = min(cost_of(node) + below, _MOST_COST_TO_REPEAT)
            is_read_at_several_places = len(readers[node]) > 1 and node not in tied
            if costs[node] == _MOST_COST_TO_REPEAT and is_read_at_several_places:
                self._cut(node, "it is costly, and fusing would redo it for each view of it")
                costs[node] = 0
        return costs

    def cut_tangled_views(self) -> None:
        """Each view may repeat the index that it is given, so a stack of them grows fast."""
        growth: dict[Node, int] = {}
        for node in self.nodes:
            own = index_repeats(node)
            for operand in self._computed(node):
                if own * growth[operand] > _MOST_INDEX_REPEATS:
                    self._cut_at(operand, "one more view of it would make addresses too costly")
            growth[node] = own * max((growth[o] for o in self._computed(node)), default=1)

    def cut_for_bindings(self, most: int) -> Loads:
        """Cuts until each value's loads, and its own store, fit in a kernel."""
        reason = f"its reader would need more than the {most} buffers that a kernel can bind"
        loads: Loads = {}

        def loads_for(operand: Node) -> frozenset[Node]:
            return frozenset([operand]) if self._is_leaf(operand) else loads[operand]

        for node in self.nodes:
            while True:
                loads[node] = frozenset().union(*map(loads_for, node.operands))
                if len(loads[node]) < most:
                    break
                widest = max(node.operands, key=lambda operand: len(loads_for(operand)))
                if len(loads_for(widest)) == 1:
                    break  # Too few bindings for one op: the check against the limits says so.
                loads[widest] = frozenset([self._cut_at(widest, reason)])
        return loads

    def cut_between_readers(
        self, roots: Sequence[Node], loads: Loads, tied: Tied, costs: dict[Node, int], most: int
    ) -> None:
        """Where the stores that need one value cannot share a kernel, each would redo its work."""
        stores: dict[Node, set[Node]] = defaultdict(set, {root: {root} for root in roots})
        for node in reversed(self.nodes):
            if node not in self.cuts and self.uses[node] > 1:
                read = frozenset().union(*(loads[store] for store in stores[node]))
                reads_much = sum(o.size for o in loads[node]) > 2 * node.size
                is_a_sum = node in tied and (reads_much or isinstance(tied[node], Product))
                is_costly = node in tied or reads_much or costs[node] == _MOST_COST_TO_REPEAT
                if is_costly and len(read) + len(stores[node]) > most:
                    self._cut_at(node, f"its readers need more than {most} buffers between them")
                elif is_a_sum and len(stores[node]) > 1 and self.cuts.keys() & (read - loads[node]):
                    self.cuts[node] = "it is costly, and one of its readers waits for other kernels"
            for operand in node.operands:
                stores[operand] |= {node} if node in self.cuts else stores[node]

    def _shared_source(self, node: Node, tied: Container[Node]) -> Node:
        """A value just below `node` that others need too, so that one buffer serves them all."""
        source = node
        while self.uses[source] == 1 and isinstance(source.op, Elementwise | View):
            below = {operand for operand in self._computed(source) if operand in tied}
            if len(below) != 1 or (source := below.pop()).size != node.size:
                return node
        return source if self.uses[source] > 1 else node

    def _is_leaf(self, node: Node) -> bool:
        return node in self.stored or node in self.cuts

    def _computed(self, node: Node) -> Iterator[Node]:
        return (operand for operand in node.operands if not self._is_leaf(operand))

    def _cut_at(self, node: Node, reason: str) -> Node:
        """At `node` itself, unless it is a view of patches: those are many times their images."""
        below = node
        while isinstance(below.op, View) and not self._is_leaf(below):
            [source] = below.operands
            node, below = source if isinstance(below.op, Patches) else node, source
        if not self._is_leaf(node):
            self.cuts[node] = reason
        return node

    def _cut(self, node: Node, reason: str) -> Node | None:
        """Below any views, which cost nothing on the far side. Gives where, if the cut is new."""
        while isinstance(node.op, View) and not self._is_leaf(node):
            [node] = node.operands
        if self._is_leaf(node):
            return None
        self.cuts[node] = reason
        return node


def _reads_in_place(node: Node, operand: Node, domain: Domain) -> bool:
    """Whether a kernel over `domain` holds each element of `operand` where `node` needs it."""
    if rows := rows_of(node):
        return rows == domain and operand.size == rows.count * rows.length
    position, op = domain.own_position(node), node.op
    if position is None or not domain.can_store(node) or not isinstance(op, Elementwise | View):
        return False
    needed = op.operand_indices(node, position)[node.operands.index(operand)]
    return needed == domain.own_position(operand)


def _why_not_in_place(node: Node, operand: Node, domain: Domain) -> str:
    source = "a matmul" if isinstance(domain, Product) else "a reduction"
    if product_of(node) or isinstance(node.op, Patches):
        return f"it comes from {source}, and many workgroups of a matmul need each element"
    if _reads_in_place(node, operand, domain):
        return f"it comes from {source}, and meets a result that needs a different kernel"
    if isinstance(domain, Product):
        return "it comes from a matmul, and is then reduced, repeated or read in another order"
    if rows_of(node):
        return "it comes from one reduction and goes into another, over different rows"
    is_wide = node.size == domain.count * domain.length
    if is_wide and not domain.stores_elements and domain.stack == 1:
        return "rows share words of packed f16, which a pointwise kernel can write without atomics"
    if node.size > operand.size and domain.own_position(node) is None:
        return "it comes from a reduction, and other workgroups than its own need it"
    return "it comes from a reduction, and is then read in another order than by its rows"
