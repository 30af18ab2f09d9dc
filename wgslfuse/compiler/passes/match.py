"""Lets the kernel families find the patterns of primitives that they compute as one."""

from wgslfuse.compiler.ir.fusion import Fusion, Region
from wgslfuse.compiler.ir.patterns import Match, Refusal
from wgslfuse.compiler.kernels import FAMILIES
from wgslfuse.graph.nodes import Node


def match(region: Region, fusion: Fusion) -> None:
    readers = _readers(region, fusion)
    for node in list(readers):
        match next(filter(None, (family.match(node, readers) for family in FAMILIES)), None):
            case Match(primitive, inside):
                region.matched[node] = primitive
                ops = dict.fromkeys(op for part in inside for op in region.primitives.pop(part))
                for op in region.primitives[node]:
                    fusion.inside[op] = [o for o in ops if fusion.primitive_of[o] in inside]
                for part in (*inside, node):
                    del readers[part]
            case Refusal(reason, inside):
                region.refused |= dict.fromkeys(inside, reason)


def _readers(region: Region, fusion: Fusion) -> dict[Node, set[Node | None]]:
    readers: dict[Node, set[Node | None]] = {node: set() for node in region.primitives}
    for node in region.primitives:
        for operand in readers.keys() & node.operands:
            readers[operand].add(node)
    stored = [*(output.node for output in region.outputs), *fusion.saved.intersection(region.ops)]
    for node in readers.keys() & {fusion.primitive_of[op] for op in stored}:
        readers[node].add(None)
    return readers
