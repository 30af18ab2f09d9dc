"""Lets the kernel families take their primitives, and decide what threads will go over."""

from wgslfuse.compiler.family import Scheduler
from wgslfuse.compiler.ir.fusion import Fusion, Region
from wgslfuse.compiler.kernels import FAMILIES
from wgslfuse.graph.nodes import Node


def schedule(region: Region, fusion: Fusion) -> None:
    scheduler = Scheduler(FAMILIES, fusion.dtype, fusion.target, fusion.stored)
    scheduled: dict[Node, Node] = {}
    for primitive, ops in region.primitives.items():
        offered = region.matched.get(primitive, primitive).reading(scheduled)
        if not fusion.precise.isdisjoint(fusion.factors_of(ops)):
            scheduler.precise.add(offered)
        scheduled[primitive] = scheduler.rewrite(offered)
        for node in scheduler.take_used():
            fusion.part_of.setdefault(node, []).extend(ops)
    region.refused = {scheduled[node]: reason for node, reason in region.refused.items()}
    for op in region.ops:
        primitive = fusion.primitive_of[op]
        fusion.primitive_of[op] = node = scheduled.get(primitive, primitive)
        if fusion.written_as.setdefault(node, op) is op and op in fusion.graph.labels:
            fusion.labels |= dict.fromkeys(fusion.holders_of(op), fusion.graph.labels[op])
