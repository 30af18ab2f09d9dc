"""The compiler's entry point."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from wgslfuse.compiler.buffers import assign_buffers
from wgslfuse.compiler.emitter import Labeller
from wgslfuse.compiler.fusion import Fusion, fuse, unfuse
from wgslfuse.compiler.groups import Group
from wgslfuse.compiler.kernel import Kernel
from wgslfuse.compiler.pointwise import pointwise_kernel
from wgslfuse.compiler.row_program import row_kernel
from wgslfuse.compiler.shader import required_features, shader_source
from wgslfuse.core.errors import LimitError
from wgslfuse.core.plan import Binding, Case, Dispatch, Plan
from wgslfuse.core.target import Target
from wgslfuse.graph.nodes import Graph, Node

MAX_ELEMENTS = 1 << 31
"""Positions are u32, with room left for the surplus threads of the last workgroups."""

_OPS_IN_A_FILE_NAME = 4
_OPS_IN_A_TITLE = 12


@dataclass(frozen=True)
class Program:
    """A Plan, with the decisions behind it: one Group and one Kernel for each dispatch."""

    plan: Plan
    fusion: Fusion
    kernels: tuple[Kernel, ...]


def compile_graph(graph: Graph, case: Case, target: Target, *, fused: bool = True) -> Program:
    _check_sizes(graph.nodes())
    fusion = (fuse if fused else unfuse)(graph, case.dtype, target)
    _check_sizes(fusion.lowering.written_as)
    buffers, placed = assign_buffers(graph, fusion.groups)
    kernels = tuple(_kernel(group, target, fusion.label) for group in fusion.groups)

    dispatches = []
    features: set[str] = set()
    for position, (group, kernel) in enumerate(zip(fusion.groups, kernels, strict=True)):
        ops = [node.op_name for node in fusion.written_ops(group)] or ["copy"]
        title = f"{case}: {_shortened(ops, _OPS_IN_A_TITLE, ', ')}"
        labels = {tensor: placed[tensor].name for tensor in group.tensors}
        features |= required_features(group, kernel, target)
        dispatches.append(
            Dispatch(
                file=_file_name(ops, position, len(kernels)),
                source=shader_source(title, group, kernel, labels, target),
                workgroups=kernel.workgroups,
                workgroup_size=(kernel.threads, 1, 1),
                bindings=(
                    *(Binding(labels[tensor], "read") for tensor in group.loads.values()),
                    *(Binding(labels[tensor], "read_write") for tensor in group.stores),
                ),
                bytes_moved=group.bytes_moved,
                workgroup_bytes=kernel.workgroup_bytes,
            )
        )
    plan = Plan(case, target.name, buffers, tuple(dispatches), tuple(sorted(features)))
    return Program(plan, fusion, kernels)


def _check_sizes(nodes: Iterable[Node]) -> None:
    if (largest := max(node.size for node in nodes)) > MAX_ELEMENTS:
        raise LimitError(f"a value has {largest:,} elements; kernels index up to {MAX_ELEMENTS:,}")


def _kernel(group: Group, target: Target, label: Labeller) -> Kernel:
    if group.rows:
        return row_kernel(group, group.rows, target, label)
    return pointwise_kernel(group, target, label)


def _file_name(ops: Sequence[str], position: int, count: int) -> str:
    number = f"{position + 1:0{len(str(count))}}_" if count > 1 else ""
    return f"{number}{_shortened(list(dict.fromkeys(ops)), _OPS_IN_A_FILE_NAME, '_')}.wgsl"


def _shortened(names: Sequence[str], most: int, separator: str) -> str:
    return separator.join(names if len(names) <= most else [*names[:most], "etc"])
