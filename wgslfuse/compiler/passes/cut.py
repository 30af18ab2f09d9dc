"""Chooses the values that one kernel stores for another to read. All else is fused.

Each rule goes over the primitives, operands first, and keeps one fact about each. A value that is
cut at, or is in a buffer already, is a leaf: its readers load it.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass

from wgslfuse.compiler.ir import reasons
from wgslfuse.compiler.ir.domain import Anchor, Domain, domain_of
from wgslfuse.compiler.ir.fusion import Fusion, Region
from wgslfuse.compiler.ir.reasons import Reason
from wgslfuse.compiler.passes.costs import cost_of, index_repeats, wasteful_repeats
from wgslfuse.graph.formulas import COSTLY
from wgslfuse.graph.nodes import Node, in_order
from wgslfuse.graph.op_kinds import Concat, Elementwise, Lookup, View, overlaps
from wgslfuse.support.traversal import reachable
from wgslfuse.symbolic.dynamic import nominal
from wgslfuse.symbolic.index import ZERO, Index, Var
from wgslfuse.symbolic.shapes import row_major_strides

Loads = dict[Node, frozenset[Node]]
"""Each value, and the buffers that computing it reads."""

Anchored = dict[Node, Domain]
"""Each value that follows from an anchor, so that only a kernel over its domain can compute it."""

_MAX_COST_TO_REPEAT = 8 * COSTLY
_MAX_KERNELS_TO_REPEAT = 8
_MAX_INDEX_REPEATS = 256


def cut(region: Region, fusion: Fusion) -> None:
    held = [op for op in region.read_later if not _is_free_when_eager(op, fusion)]
    kept = {fusion.primitive_of[op]: reasons.UNFUSED for op in held}
    saved = {
        fusion.primitive_of[op]: reasons.OUTLIVES_STATE for op in region.ops if op in fusion.saved
    }
    roots = list(
        dict.fromkeys([*(fusion.primitive_of[o.node] for o in region.outputs), *saved, *kept])
    )
    region.nodes = in_order(roots, fusion.stored)
    cutter = _Cutter(roots, region.nodes, fusion.stored, fusion.target.max_bindings)
    cuts = cutter.find_cuts(saved)
    region.cuts = {node: region.refused.get(node, reason) for node, reason in cuts.items()} | kept


def _is_free_when_eager(op: Node, fusion: Fusion) -> bool:
    """Whether an eager framework runs nothing for it: a number, or a view by plain strides.

    Nor does a good one store a count, or the values of quantised weights.
    """
    node = fusion.primitive_of[op]
    if not isinstance(op.op, View):
        return not op.op or node.is_number or op.op.category == "making"
    index = ZERO
    for axis, stride in enumerate(row_major_strides(node.shape)):
        index += Var(f"axis{axis}", node.shape[axis]).index * stride
    while isinstance(node.op, View) and node not in fusion.stored:
        [index], [node] = node.op.operand_indices(node, index), node.operands
    return all(isinstance(atom, Var) for atom, _ in index.terms)


@dataclass(frozen=True)
class _Stage:
    domain: Domain
    depth: int
    """How many anchors lead up to a value, one after another."""
    position: Index | None
    """Of the element that a thread holds."""


class _Cutter:
    def __init__(
        self, roots: Sequence[Node], nodes: Sequence[Node], stored: Container[Node], bindings: int
    ) -> None:
        self._roots = roots
        self._nodes = [node for node in nodes if node not in stored]
        self._stored = stored
        self._max_bindings = bindings
        self._uses = Counter([*roots, *(o for node in self._nodes for o in set(node.operands))])
        self._index_repeats = {node: index_repeats(node) for node in self._nodes}
        self._cuts: dict[Node, Reason] = {}

    def find_cuts(self, given: dict[Node, Reason]) -> dict[Node, Reason]:
        self._cuts |= given
        while True:  # A cut changes what its earlier readers see, so go on until none is added.
            count = len(self._cuts)
            anchored = self._cut_between_domains()
            costs = self._cut_repeated_work(anchored)
            self._cut_stacks_of_views()
            loads = self._cut_for_bindings()
            if len(self._cuts) == count:
                self._cut_between_readers(loads, anchored, costs)
            if len(self._cuts) == count:
                return self._cuts

    def _cut_between_domains(self) -> Anchored:
        """Cuts where a reader needs results of an anchor that other threads hold."""
        positions = {node: position for position, node in enumerate(self._nodes)}
        stages: dict[Node, _Stage] = {}
        position = 0
        while position < len(self._nodes):
            node = self._nodes[position]
            stages.pop(node, None)
            # A cut at a shared value frees its earlier readers too, so go over them again.
            position = positions[self._place(node, stages) or node] + 1
        return {node: stage.domain for node, stage in stages.items()}

    def _place(self, node: Node, stages: dict[Node, _Stage]) -> Node | None:
        """Adds `node` to `stages` if it is anchored. Stops at a cut of a shared value: gives it."""
        below = {o: stages[o] for o in self._computed(node) if o in stages}
        positions = {stage.domain: _position(node, stage.domain, below) for stage in below.values()}
        in_place = {o: _reads_in_place(node, positions[s.domain], o, s) for o, s in below.items()}
        domain = domain_of(node) or next((below[o].domain for o in below if in_place[o]), None)
        is_anchor, depth = isinstance(node, Anchor), 0
        for operand, stage in below.items():
            if not in_place[operand]:
                reason = _why_not_in_place(node, operand, stage.domain)
            elif stage.domain != domain:
                reason = reasons.OTHER_DOMAIN.format(source=stage.domain.noun)
            elif is_anchor and stage.depth >= stage.domain.max_stages:
                reason = reasons.STAGE_LIMIT.format(limit=stage.domain.max_stages)
            else:
                depth = max(depth, stage.depth)
                continue
            if stage.domain.is_worth_redoing(operand, node) and (
                smaller := self._smaller_sources(operand, stages)
            ):
                for value in smaller:
                    self._cut_below_views(value, reason)
                return next(value for value in self._nodes if value in stages)
            source = self._shared_source(operand, stages)
            if (new_cut := self._cut_below_views(source, reason)) and self._uses[source] > 1:
                return new_cut
        if domain:
            stages[node] = _Stage(domain, depth + is_anchor, _position(node, domain, below))
            if forced := domain.forced_cut:
                self._cut_below_views(node, forced)
        return None

    def _cut_repeated_work(self, anchored: Anchored) -> dict[Node, int]:
        """Cuts at costly work that fusing would do many times over. Gives each value's cost."""
        loops = [n for n in self._nodes if isinstance(n, Anchor) and n.domain.streams_operands]
        in_loops = anchored.keys() | set(in_order(loops, self._stored))
        readers: dict[Node, set[Node | None]] = defaultdict(set)
        for node in self._nodes:
            for operand in node.operands:
                readers[operand].add(node if isinstance(node.op, View | Concat | Lookup) else None)

        costs: dict[Node, int] = {}
        for node in self._nodes:
            for operand in self._computed(node):
                is_costly = costs[operand] >= COSTLY and operand not in anchored
                if is_costly and (repeats := wasteful_repeats(node, operand, node in in_loops)):
                    self._cut_below_views(operand, reasons.RECOMPUTED.format(times=repeats))
                    costs[operand] = 0
            below = sum(costs[operand] for operand in set(self._computed(node)))
            costs[node] = min(cost_of(node) + below, _MAX_COST_TO_REPEAT)
            is_read_at_several_places = len(readers[node]) > 1 and node not in anchored
            if costs[node] == _MAX_COST_TO_REPEAT and is_read_at_several_places:
                self._cut_below_views(node, reasons.SEVERAL_VIEWS)
                costs[node] = 0
        return costs

    def _cut_stacks_of_views(self) -> None:
        """Each view may repeat the index that it is given, so a stack of them grows fast."""
        growth: dict[Node, int] = {}
        for node, own in self._index_repeats.items():
            for operand in self._computed(node):
                if own * growth[operand] > _MAX_INDEX_REPEATS:
                    self._cut_at(operand, reasons.COSTLY_ADDRESSES)
            growth[node] = own * max((growth[o] for o in self._computed(node)), default=1)

    def _cut_for_bindings(self) -> Loads:
        """Cuts until each value's loads, and its own store, fit in a kernel."""
        reason = reasons.BINDING_LIMIT.format(limit=self._max_bindings)
        loads: Loads = {}

        def loads_for(operand: Node) -> frozenset[Node]:
            return frozenset([operand]) if self._is_leaf(operand) else loads[operand]

        for node in self._nodes:
            while True:
                loads[node] = frozenset().union(*map(loads_for, node.operands))
                if len(loads[node]) < self._max_bindings:
                    break
                widest = max(node.operands, key=lambda operand: len(loads_for(operand)))
                if len(loads_for(widest)) == 1:
                    break  # Too few bindings for one op: the check against the limits says so.
                loads[widest] = frozenset([self._cut_at(widest, reason)])
        return loads

    def _cut_between_readers(
        self, loads: Loads, anchored: Anchored, costs: dict[Node, int]
    ) -> None:
        """Where the stores that need one value cannot share a kernel, each would redo its work."""
        stores: dict[Node, set[Node]] = defaultdict(set, {root: {root} for root in self._roots})
        for node in reversed(self._nodes):
            if node not in self._cuts and self._uses[node] > 1:
                read = frozenset().union(*(loads[store] for store in stores[node]))
                reads_much = sum(nominal(o.size) for o in loads[node]) > 2 * nominal(node.size)
                is_a_sum = node in anchored and (reads_much or anchored[node].flops > 0)
                is_costly = node in anchored or reads_much or costs[node] == _MAX_COST_TO_REPEAT
                waits = any(load in self._cuts for load in read - loads[node])
                if is_costly and len(read) + len(stores[node]) > self._max_bindings:
                    self._cut_at(node, reasons.READERS_TOO_WIDE.format(limit=self._max_bindings))
                elif is_a_sum and len(stores[node]) > 1 and waits:
                    self._cuts[node] = reasons.READER_WAITS
                elif costs[node] >= COSTLY and len(stores[node]) > _MAX_KERNELS_TO_REPEAT and waits:
                    self._cut_at(node, reasons.MANY_READERS)
            for operand in node.operands:
                stores[operand] |= {node} if node in self._cuts else stores[node]

    def _shared_source(self, node: Node, anchored: Container[Node]) -> Node:
        """A value just below `node` that others need too, so that one buffer serves them all."""
        source = node
        while self._uses[source] == 1 and isinstance(source.op, Elementwise | View):
            below = {operand for operand in self._computed(source) if operand in anchored}
            if len(below) != 1 or (source := below.pop()).size != node.size:
                return node
        return source if self._uses[source] > 1 else node

    def _smaller_sources(self, node: Node, anchored: Container[Node]) -> list[Node]:
        """The smaller anchored values that `node` is made of, if it reads one large buffer."""

        def made_of(value: Node) -> Sequence[Node]:
            return () if value.size != node.size or self._is_leaf(value) else value.operands

        parts = list(reachable([node], made_of))
        large = [part for part in parts if part.size == node.size and self._is_leaf(part)]
        computed = (part for part in parts if part in anchored and not self._is_leaf(part))
        smaller = [part for part in computed if part.size != node.size]
        return smaller if len(large) <= 1 and self._uses[node] == 1 else []

    def _is_leaf(self, node: Node) -> bool:
        return node in self._stored or node in self._cuts

    def _computed(self, node: Node) -> Iterator[Node]:
        return (o for o in node.operands if o not in self._stored and o not in self._cuts)

    def _cut_at(self, node: Node, reason: Reason) -> Node:
        """At `node` itself, unless it is a view of windows: those are many times their images."""
        below = node
        while isinstance(below.op, View) and not self._is_leaf(below):
            [source] = below.operands
            node, below = source if overlaps(below) else node, source
        if not self._is_leaf(node):
            self._cuts[node] = reason
        return node

    def _cut_below_views(self, node: Node, reason: Reason) -> Node | None:
        """Views cost nothing on the far side. Gives where it cut, if the cut is new."""
        while isinstance(node.op, View) and not self._is_leaf(node):
            [node] = node.operands
        if self._is_leaf(node):
            return None
        self._cuts[node] = reason
        return node


def _position(node: Node, domain: Domain, below: Mapping[Node, _Stage]) -> Index | None:
    held = {o: s.position for o, s in below.items() if s.domain == domain and s.position}
    return domain.position_held(node, held)


def _reads_in_place(node: Node, position: Index | None, operand: Node, stage: _Stage) -> bool:
    """Whether the thread that computes `node` at `position` holds what it needs of `operand`."""
    domain = stage.domain
    if isinstance(node, Anchor):
        is_in_order = stage.position == domain.position_of(operand)
        return node.domain == domain and domain.streams_operands and is_in_order
    if position is None or not isinstance(node.op, Elementwise | View):
        return False
    return node.op.operand_indices(node, position)[node.operands.index(operand)] == stage.position


def _why_not_in_place(node: Node, operand: Node, domain: Domain) -> Reason:
    if overlaps(node) or (isinstance(node, Anchor) and not node.domain.streams_operands):
        return reasons.SHARED_OPERAND.format(source=domain.noun)
    return domain.why_cut(operand, node)
