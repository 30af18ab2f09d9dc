"""Gives each tensor a buffer. Temporaries whose lives do not overlap share one."""

from collections.abc import Sequence

from wgslfuse.compiler.groups import Group, Tensor
from wgslfuse.core.plan import Buffer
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
    placed = {
        tensor: (inputs if tensor.role == "input" else outputs)[tensor.name]
        for group in groups
        for tensor in group.tensors
        if tensor.name is not None
    }
    temps = []
    for number, tenants in enumerate(_share(groups)):
        largest = max(tenants, key=_bytes)
        temps.append(Buffer(f"temp.{number}", "temp", largest.dtype, largest.node.shape))
        placed |= dict.fromkeys(tenants, temps[-1])
    return (*inputs.values(), *outputs.values(), *temps), placed


def _share(groups: Sequence[Group]) -> list[list[Tensor]]:
    """The temporaries of each buffer. Each goes to the free buffer that is nearest its size."""
    last_use = {tensor: when for when, group in enumerate(groups) for tensor in group.tensors}
    buffers: list[list[Tensor]] = []
    for now, group in enumerate(groups):
        for tensor in (tensor for tensor in group.stores if tensor.role == "temp"):
            free = [tenants for tenants in buffers if last_use[tenants[-1]] < now]
            if free:
                gaps = [abs(max(map(_bytes, tenants)) - _bytes(tensor)) for tenants in free]
                free[gaps.index(min(gaps))].append(tensor)
            else:
                buffers.append([tensor])
    return buffers


def _bytes(tensor: Tensor) -> int:
    return tensor.node.size * tensor.dtype.itemsize
