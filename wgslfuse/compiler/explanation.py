"""A Program's decisions as plain data, for `wgslfuse explain`."""

from dataclasses import dataclass

from wgslfuse.compiler.groups import Group, Tensor
from wgslfuse.compiler.program import Program
from wgslfuse.compiler.skeletons import Variant
from wgslfuse.symbolic.shapes import show_shape


@dataclass(frozen=True)
class KernelExplanation:
    file: str
    ops: list[str]
    schedule: str
    workgroups: tuple[int, int, int]
    threads: int
    reads: list[str]
    writes: list[str]
    bytes: int
    cuts: list[str]
    """Why each value that a later kernel reads is stored, and not fused into its reader."""
    apart: str | None
    """Why it is not part of the kernel before it."""
    wgsl: str


def explain(program: Program) -> list[KernelExplanation]:
    parts = zip(program.fusion.groups, program.kernels, strict=True)
    return [_explain_kernel(program, *part) for part in parts]


def _explain_kernel(program: Program, group: Group, kernel: Variant) -> KernelExplanation:
    fusion, dispatch = program.fusion, kernel.dispatch
    buffers = {t: b.buffer for t, b in zip(group.tensors, dispatch.bindings, strict=False)}

    def describe(tensor: Tensor) -> str:
        return f"{buffers[tensor]}: {tensor.dtype}{show_shape(tensor.node.shape)}"

    return KernelExplanation(
        file=dispatch.file,
        ops=[node.op_name for node in fusion.written_ops(group)],
        schedule=kernel.schedule,
        workgroups=dispatch.workgroups,
        threads=dispatch.workgroup_size[0],
        reads=list(map(describe, group.loads.values())),
        writes=list(map(describe, group.stores)),
        bytes=dispatch.bytes_moved,
        cuts=[
            f"{fusion.label(tensor.node) or buffers[tensor]}: {fusion.cuts[tensor.node]}"
            for tensor in group.stores
            if fusion.homes.get(tensor.node) is tensor
        ],
        apart=group.apart,
        wgsl=dispatch.source,
    )
