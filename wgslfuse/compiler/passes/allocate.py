"""Gives each tensor a buffer. Temporaries whose lives do not overlap share one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from wgslfuse.compiler.ir.groups import Group, Tensor
from wgslfuse.graph.graph import Graph
from wgslfuse.plan.plan import Buffer, output_buffer_name, uniform_buffer
from wgslfuse.symbolic.dynamic import always_le, nominal


def allocate_buffers(
    graph: Graph, groups: Sequence[Group]
) -> tuple[tuple[Buffer, ...], dict[Tensor, Buffer]]:
    """All buffers in manifest order, and the one that each tensor lives in."""
    inputs = {
        i.name: replace(Buffer.of(i.name, i.role, i.dtype, i.node.shape), quantized=i.quantized)
        for i in graph.inputs
    }
    outputs = {
        o.name: Buffer.of(output_buffer_name(o.name, inputs), "output", o.dtype, o.node.shape)
        for o in graph.outputs
    }
    placed = {
        tensor: (outputs if tensor.role == "output" else inputs)[tensor.name]
        for group in groups
        for tensor in group.tensors
        if tensor.name is not None
    }
    temps = []
    for number, shared in enumerate(_share(groups)):
        largest = shared.largest
        temps.append(Buffer.of(f"temp.{number}", "temp", largest.dtype, largest.node.shape))
        placed |= dict.fromkeys(shared.tenants, temps[-1])
    uniforms = [uniform_buffer(graph.uniforms)] if graph.uniforms else []
    return (*inputs.values(), *outputs.values(), *temps, *uniforms), placed


@dataclass
class _Shared:
    """A buffer for temporaries, which live in it one after another."""

    largest: Tensor
    tenants: list[Tensor] = field(default_factory=list)

    def fits(self, tensor: Tensor) -> bool:
        """Whether one of the two is the larger at every size."""
        return _holds(self.largest, tensor) or _holds(tensor, self.largest)

    def add(self, tensor: Tensor) -> None:
        self.tenants.append(tensor)
        self.largest = self.largest if _holds(self.largest, tensor) else tensor


def _share(groups: Sequence[Group]) -> list[_Shared]:
    """Each temporary goes to the free buffer that is nearest its size."""
    last_use = {tensor: when for when, group in enumerate(groups) for tensor in group.tensors}
    buffers: list[_Shared] = []
    for now, group in enumerate(groups):
        for tensor in (tensor for tensor in group.stores if tensor.role == "temp"):
            free = [b for b in buffers if last_use[b.tenants[-1]] < now and b.fits(tensor)]
            if not free:
                free = [_Shared(tensor)]
                buffers += free
            min(free, key=lambda b: abs(nominal(b.largest.bytes - tensor.bytes))).add(tensor)
    return buffers


def _holds(a: Tensor, b: Tensor) -> bool:
    return always_le(b.bytes, a.bytes)
