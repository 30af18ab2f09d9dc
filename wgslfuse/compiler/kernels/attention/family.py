"""The attention family: a workgroup takes some queries through all their keys, a tile at a time.

It keeps each row's peak score, and the sums of its weights and of its weighted values. When the
peak rises, the sums are scaled down to match. So the scores are never stored.
"""

from collections.abc import Sequence

from wgslfuse.compiler.family import KernelFamily, Scheduler
from wgslfuse.compiler.ir.domain import Domain
from wgslfuse.compiler.ir.groups import Group
from wgslfuse.compiler.ir.patterns import Match, Readers, Refusal
from wgslfuse.compiler.kernels.attention import (
    direct,
    few_queries,
    matrices,
    merge,
    one_query,
    tiles,
)
from wgslfuse.compiler.kernels.attention.domain import Attention, Merge, ShortCache, SmallProblems
from wgslfuse.compiler.kernels.attention.pattern import match_attention
from wgslfuse.compiler.kernels.attention.schedules import (
    candidates,
    directs,
    mergings,
    scheduled,
    teamings,
)
from wgslfuse.compiler.wgsl.entry_point import EntryPoint
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.ops import OPS
from wgslfuse.plan.target import Target

Settings = (
    tiles.Tiling
    | matrices.MatrixTiling
    | few_queries.Streaming
    | direct.Direct
    | merge.Merging
    | one_query.Teams
)


class AttentionFamily(KernelFamily[Settings]):
    def match(self, node: Node, readers: Readers) -> Match | Refusal | None:
        return match_attention(node, readers)

    def schedule(self, node: Node, scheduler: Scheduler) -> Node | None:
        if node.op is not OPS["attention"]:
            return None
        may_round, lanes = scheduler.may_round_operands(node), scheduler.dtype.per_word
        attention = scheduled(node.attrs["domain"], may_round, lanes, scheduler.target)
        if not attention.is_split:
            return scheduler.anchor(node.op, node.operands, node.shape, attention)
        shape = (attention.parts, attention.batch * attention.rows, attention.part_pitch)
        parts = scheduler.anchor(node.op, node.operands, shape, attention)
        return scheduler.anchor(node.op, [parts], node.shape, Merge(attention))

    def runs(self, domain: Domain | None) -> bool:
        return isinstance(domain, Attention | Merge)

    def candidates(self, group: Group, target: Target) -> Sequence[Settings]:
        if isinstance(group.domain, Merge):
            return mergings(group.domain.split, target)
        if isinstance(group.domain, SmallProblems):
            return directs(target)
        if isinstance(group.domain, ShortCache):
            return teamings(group.domain.work, group.lanes, target)
        assert isinstance(group.domain, Attention)
        return candidates(group.domain, group.lanes, target)

    def write(self, group: Group, settings: Settings, target: Target) -> EntryPoint:
        match settings:
            case merge.Merging():
                assert isinstance(group.domain, Merge)
                return merge.write_entry_point(group, group.domain.split, settings, target)
            case direct.Direct():
                return direct.write_entry_point(group, settings, target)
            case one_query.Teams():
                return one_query.write_entry_point(group, settings, target)
            case tiles.Tiling():
                return tiles.write_entry_point(group, settings, target)
            case matrices.MatrixTiling():
                return matrices.write_entry_point(group, settings, target)
            case few_queries.Streaming():
                return few_queries.write_entry_point(group, settings, target)
