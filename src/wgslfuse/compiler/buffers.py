"""Gives each tensor a buffer. Temporaries whose lives do not overlap share one."""

from collections import defaultdict
from collections.abc import Sequence

from wgslfuse.compiler.groups import Group, Tensor
from wgslfuse.core.dtypes import DType
from wgslfuse.core.plan import Buffer
from wgslfuse.core.shapes import Shape
from wgslfuse.graph.nodes import Graph


def assign_buffers(
    graph: Graph, groups: Sequence[Group]
) -> tuple[tuple[Buffer, ...], dict[Tensor, Buffer]]:
    """All buffers in manifest order, and the one that each tensor lives in."""
    inputs = {i.name: Buffer(i.name, "input", i.dtype, i.node.shape) for i in graph.inputs}
    outputs = {
        o.name: Buffer(o.name + ".out" * (o.name in inputs), "output", o.dtype, o.node.shape)
        for o in graph.outputs
    }
    last_use = {tensor: group for group in groups for tensor in group.tensors}
    temps: list[Buffer] = []
    free: dict[tuple[DType, Shape], list[Buffer]] = defaultdict(list)
    placed: dict[Tensor, Buffer] = {}
    for group in groups:
        for tensor in group.tensors:
            if tensor.name is not None:
                placed[tensor] = (inputs if tensor.role == "input" else outputs)[tensor.name]
            elif tensor not in placed:
                spare = free[tensor.dtype, tensor.node.shape]
                if not spare:
                    name = f"temp.{len(temps)}"
                    temps.append(Buffer(name, "temp", tensor.dtype, tensor.node.shape))
                    spare.append(temps[-1])
                placed[tensor] = spare.pop(0)
        for tensor in group.tensors:
            if tensor.role == "temp" and last_use[tensor] is group:
                free[tensor.dtype, tensor.node.shape].append(placed[tensor])
    return (*inputs.values(), *outputs.values(), *temps), placed
