"""Turns ops as written into primitives, which a thread computes alone or a kernel family takes."""

from collections import ChainMap

from wgslfuse.compiler.ir.builder import NodeBuilder
from wgslfuse.compiler.ir.fusion import Fusion, Region
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import Composite, Concat, Write


def decompose(region: Region, fusion: Fusion) -> None:
    decomposer = _Decomposer()
    for op in region.ops:
        node = op.reading(ChainMap(fusion.versions, fusion.primitive_of))
        if isinstance(op.op, Write):
            fusion.primitive_of[op] = op.op.lower(decomposer.build, node)
        else:
            fusion.primitive_of[op] = decomposer.build(node)
        for primitive in decomposer.take_used():
            region.primitives.setdefault(primitive, []).append(op)


class _Decomposer(NodeBuilder):
    def rewrite(self, node: Node) -> Node:
        match node.op:
            case Composite(lower=lower):
                return lower(self.build, *node.operands, **node.attrs)
            case Concat() if len(node.operands) != 2:
                return self._in_pairs(node.operands, node.attrs["axis"])
        return self.intern(node)

    def _in_pairs(self, tensors: tuple[Node, ...], axis: int) -> Node:
        """A balanced tree, so that each element takes few branches and any count can be cut."""
        if len(tensors) == 1:
            return self.build("reshape", tensors[0], tensors[0].shape)
        middle = len(tensors) // 2
        halves = [self._in_pairs(half, axis) for half in (tensors[:middle], tensors[middle:])]
        return self.build("concat", halves, axis)
