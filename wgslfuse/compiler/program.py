"""What the compiler gives: a Plan, with the decisions behind it."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

from wgslfuse.compiler.ir.fusion import Fusion
from wgslfuse.compiler.ir.groups import Tensor
from wgslfuse.compiler.passes.generate import Kernel, KernelWriter
from wgslfuse.plan.plan import Buffer, Case, Dispatch, Plan
from wgslfuse.plan.target import SUBGROUP_MATRIX
from wgslfuse.symbolic.dynamic import nominal

_SHARED = "// {count:,} dispatches run this. Its comments name the tensors of the first.\n"


@dataclass(frozen=True)
class Program:
    """It has one writer and one kernel for each dispatch."""

    case: Case
    fusion: Fusion
    buffers: tuple[Buffer, ...]
    writers: tuple[KernelWriter, ...]
    kernels: tuple[Kernel, ...]

    @cached_property
    def plan(self) -> Plan:
        features = tuple(sorted({name for kernel in self.kernels for name in kernel.features}))
        target = self.fusion.target
        matrix = target.subgroup_matrix if SUBGROUP_MATRIX in features else None
        dispatches, conditions = self._dispatches(), self.fusion.graph.conditions
        return Plan(self.case, target.name, self.buffers, dispatches, features, matrix, conditions)

    @property
    def tuned_kernels(self) -> int:
        pairs = zip(self.kernels, self.writers, strict=True)
        return sum(kernel.settings != writer.candidates[0] for kernel, writer in pairs)

    @property
    def tile_flops(self) -> int:
        """Multiplications and additions, where they and not the bytes bound the time."""
        return sum(group.domain.flops for group in self.fusion.groups if group.domain)

    @property
    def floor_bytes(self) -> int:
        """The least that any plan could move: each input and each output once."""
        moved: Counter[Tensor] = Counter()
        for group in self.fusion.groups:
            moved.update(group.traffic)
        given = (tensor for tensor in moved if tensor.role != "temp")
        return sum(min(moved[tensor], nominal(tensor.bytes)) for tensor in given)

    def with_kernel(self, position: int, kernel: Kernel) -> "Program":
        """At that position, and wherever else the same work is done."""
        work = self.writers[position].signature
        pairs = zip(self.writers, self.kernels, strict=True)
        kernels = (
            writer.adopt(kernel) if writer.signature == work else old for writer, old in pairs
        )
        return replace(self, kernels=tuple(kernels))

    def _dispatches(self) -> tuple[Dispatch, ...]:
        """Those with the same code name one file: that of the first."""
        counts = Counter(kernel.code for kernel in self.kernels)
        shaders: dict[str, tuple[str, str]] = {}
        dispatches = []
        for kernel in self.kernels:
            if kernel.code not in shaders:
                note = _SHARED.format(count=counts[kernel.code]) if counts[kernel.code] > 1 else ""
                shaders[kernel.code] = kernel.dispatch.file, note + kernel.dispatch.source
            file, source = shaders[kernel.code]
            dispatches.append(replace(kernel.dispatch, file=file, source=source))
        return tuple(dispatches)
