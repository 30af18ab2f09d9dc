"""Gives each tensor a buffer. Temporaries whose lives do not overlap share one."""

from collections.abc import Sequence
from functools import reduce

from wgslfuse.compiler.groups import Group, Tensor
from wgslfuse.core.dynamic import always_le
from wgslfuse.core.plan import Buffer, uniform_buffer
from wgslfuse.graph.nodes import Graph


def assign_buffers(
    graph: Graph, groups: Sequence[Group]
) -> tuple[tuple[Buffer, ...], dict[Tensor, Buffer]]:
    """All buffers in manifest order, and the one that each tensor lives in."""
    inputs = {i.name: Buffer.of(i.name, "input", i.dtype, i.node.shape) for i in graph.inputs}
    outputs = {
        o.name: Buffer.of(o.name + ".out" * (o.name in inputs), "output", o.dtype, o.node.shape)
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
        largest = _largest(tenants)
        temps.append(Buffer.of(f"temp.{number}", "temp", largest.dtype, largest.node.shape))
        placed |= dict.fromkeys(tenants, temps[-1])
    uniforms = [uniform_buffer(graph.uniforms)] if graph.uniforms else []
    return (*inputs.values(), *outputs.values(), *temps, *uniforms), placed


def _share(groups: Sequence[Group]) -> list[list[Tensor]]:
    """The temporaries of each buffer. Each goes to the free buffer that is nearest its size."""
    last_use = {tensor: when for when, group in enumerate(groups) for tensor in group.tensors}
    buffers: list[list[Tensor]] = []
    for now, group in enumerate(groups):
        for tensor in (tensor for tensor in group.stores if tensor.role == "temp"):
            free = [
                tenants
                for tenants in buffers
                if last_use[tenants[-1]] < now and _are_ordered(_largest(tenants), tensor)
            ]
            if free:
                gaps = [abs(_bytes(_largest(tenants)) - _bytes(tensor)) for tenants in free]
                free[gaps.index(min(gaps))].append(tensor)
            else:
                buffers.append([tensor])
    return buffers


def _largest(tenants: Sequence[Tensor]) -> Tensor:
    return reduce(lambda a, b: a if _holds(a, b) else b, tenants)


def _are_ordered(a: Tensor, b: Tensor) -> bool:
    return _holds(a, b) or _holds(b, a)


def _holds(a: Tensor, b: Tensor) -> bool:
    return always_le(_bytes(b), _bytes(a))


def _bytes(tensor: Tensor) -> int:
    return tensor.node.size * tensor.dtype.itemsize
