"""The compiler's entry point."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from wgslfuse.compiler.buffers import assign_buffers
from wgslfuse.compiler.fusion import Fusion, fuse, unfuse
from wgslfuse.compiler.product import Product
from wgslfuse.compiler.skeletons import KernelWriter, Variant
from wgslfuse.graph.nodes import Graph, Node
from wgslfuse.plan.plan import Case, Plan
from wgslfuse.plan.target import Target
from wgslfuse.support.errors import LimitError
from wgslfuse.symbolic.dynamic import most
from wgslfuse.symbolic.index import MAX_ELEMENTS

_OPS_IN_A_FILE_NAME = 4
_OPS_IN_A_TITLE = 12


@dataclass(frozen=True)
class Program:
    """A Plan, with the decisions behind it: one writer and one kernel for each dispatch."""

    plan: Plan
    fusion: Fusion
    writers: tuple[KernelWriter, ...]
    kernels: tuple[Variant, ...]

    @property
    def tuned_kernels(self) -> int:
        pairs = zip(self.kernels, self.writers, strict=True)
        return sum(kernel.settings != writer.candidates[0] for kernel, writer in pairs)

    @property
    def tile_flops(self) -> int:
        """Multiplications and additions in tiles, where they and not the bytes bound the time."""
        domains = [group.domain for group in self.fusion.groups]
        return sum(int(2 * d.size * d.depth) for d in domains if isinstance(d, Product))

    def with_kernel(self, position: int, kernel: Variant) -> "Program":
        kernels = (*self.kernels[:position], kernel, *self.kernels[position + 1 :])
        return replace(self, plan=_running(self.plan, kernels), kernels=kernels)


def compile_graph(graph: Graph, case: Case, target: Target, *, fused: bool = True) -> Program:
    _check_sizes(graph.nodes())
    fusion = (fuse if fused else unfuse)(graph, case.dtype, target)
    # Patches and a matmul's terms may be larger: positions in them cancel on the way to a load.
    _check_sizes(tensor.node for tensor in fusion.homes.values())
    buffers, placed = assign_buffers(graph, fusion.groups)
    names = {tensor: buffer.name for tensor, buffer in placed.items()}
    writers = []
    for position, group in enumerate(fusion.groups):
        ops = [node.op_name for node in fusion.written_ops(group)] or ["copy"]
        file = _file_name(ops, position, len(fusion.groups))
        title = f"{case}: {_shortened(ops, _OPS_IN_A_TITLE, ', ')}"
        writers.append(
            KernelWriter(group, target, file, title, names, fusion.label, graph.uniforms)
        )
    kernels = tuple(writer.best() for writer in writers)
    plan = _running(Plan(case, target.name, buffers, dispatches=()), kernels)
    return Program(plan, fusion, tuple(writers), kernels)


def _running(plan: Plan, kernels: Sequence[Variant]) -> Plan:
    return replace(
        plan,
        dispatches=tuple(kernel.dispatch for kernel in kernels),
        required_features=tuple(sorted({name for kernel in kernels for name in kernel.features})),
    )


def _check_sizes(nodes: Iterable[Node]) -> None:
    if (largest := max(most(node.size) for node in nodes)) > MAX_ELEMENTS:
        raise LimitError(f"a value has {largest:,} elements; kernels index up to {MAX_ELEMENTS:,}")


def _file_name(ops: Sequence[str], position: int, count: int) -> str:
    number = f"{position + 1:0{len(str(count))}}_" if count > 1 else ""
    return f"{number}{_shortened(list(dict.fromkeys(ops)), _OPS_IN_A_FILE_NAME, '_')}.wgsl"


def _shortened(names: Sequence[str], most: int, separator: str) -> str:
    return separator.join(names if len(names) <= most else [*names[:most], "etc"])
