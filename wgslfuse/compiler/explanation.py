"""A Program's decisions as plain data, for `wgslfuse explain`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from wgslfuse.compiler.ir.credits import credited_ops
from wgslfuse.compiler.ir.fusion import Fusion
from wgslfuse.compiler.ir.groups import Group, Tensor
from wgslfuse.compiler.passes.generate import Kernel
from wgslfuse.compiler.program import Program
from wgslfuse.plan.plan import Dispatch
from wgslfuse.symbolic.shapes import show_shape

# Of a large GPU. Only their ratios matter.
_DISPATCH_US = 3
_BYTES_IN_A_US = 4e6
_FLOPS_IN_A_US = {False: 4e7, True: 2e8}
"""By whether it runs on tensor cores."""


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
    slow: list[str]
    """Each large tensor that it cannot read or write once and in whole words, and why."""
    wgsl: str


@dataclass(frozen=True)
class KernelGroup:
    """The dispatches that run one shader, as the layers of a model do."""

    kernel: KernelExplanation
    """The first of them."""
    count: int
    time_share: float
    """An estimate, from their dispatches, bytes and arithmetic. `bench --kernels` measures it."""


def summarize(program: Program, kernels: Sequence[KernelExplanation]) -> list[KernelGroup]:
    members: dict[str, list[KernelExplanation]] = defaultdict(list)
    times: dict[str, float] = defaultdict(float)
    for kernel, group in zip(kernels, program.fusion.groups, strict=True):
        members[kernel.file].append(kernel)
        times[kernel.file] += _rough_microseconds(group)
    total = sum(times.values())
    return [KernelGroup(own[0], len(own), times[file] / total) for file, own in members.items()]


def _rough_microseconds(group: Group) -> float:
    flops = group.domain.flops if group.domain else 0
    on_matrices = bool(group.domain and group.domain.rounds_operands_to)
    return _DISPATCH_US + max(
        group.bytes_moved / _BYTES_IN_A_US, flops / _FLOPS_IN_A_US[on_matrices]
    )


def explain(program: Program) -> list[KernelExplanation]:
    fusion, dispatches = program.fusion, program.plan.dispatches
    parts = zip(fusion.groups, credited_ops(fusion), program.kernels, dispatches, strict=True)
    return [_explain_kernel(fusion, *part) for part in parts]


def _explain_kernel(
    fusion: Fusion, group: Group, ops: list[str], kernel: Kernel, dispatch: Dispatch
) -> KernelExplanation:
    buffers = {t: b.buffer for t, b in zip(group.tensors, dispatch.bindings, strict=False)}

    def describe(tensor: Tensor) -> str:
        return f"{buffers[tensor]}: {tensor.dtype}{show_shape(tensor.node.shape)}"

    return KernelExplanation(
        file=dispatch.file,
        ops=ops,
        schedule=kernel.schedule,
        workgroups=dispatch.workgroups,
        threads=dispatch.workgroup_size[0],
        reads=list(map(describe, group.loads.values())),
        writes=list(map(describe, group.stores)),
        bytes=dispatch.bytes_moved,
        cuts=[
            f"{fusion.labels.get(tensor.node) or buffers[tensor]}: {fusion.cuts[tensor.node].text}"
            for tensor in group.stores
            if fusion.stored.get(tensor.node) is tensor
        ],
        apart=group.apart.text if group.apart else None,
        slow=[f"{dispatch.bindings[slot].buffer} {why.text}" for slot, why in kernel.slow.items()],
        wgsl=dispatch.source,
    )
