"""Has each Group's family write its code, under default or tuned settings."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

from wgslfuse.compiler.family import KernelFamily
from wgslfuse.compiler.ir.credits import credited_ops
from wgslfuse.compiler.ir.fusion import Fusion
from wgslfuse.compiler.ir.groups import Group, Tensor
from wgslfuse.compiler.ir.reasons import Reason
from wgslfuse.compiler.ir.signature import Signature
from wgslfuse.compiler.kernels import FAMILIES
from wgslfuse.compiler.wgsl.accesses import ATOMIC_STORES, ELEMENT_STORES
from wgslfuse.compiler.wgsl.entry_point import EntryPoint
from wgslfuse.compiler.wgsl.module import link
from wgslfuse.compiler.wgsl.storage import LOADERS
from wgslfuse.plan.plan import UNIFORM_BUFFER, Binding, Buffer, Case, Dispatch, rules_for
from wgslfuse.plan.source import code_key
from wgslfuse.plan.target import Target
from wgslfuse.plan.tuning import Tuning
from wgslfuse.plan.uniforms import Field
from wgslfuse.support.errors import printable
from wgslfuse.symbolic.shapes import nominal_shape

_OPS_IN_A_FILE_NAME = 4
_OPS_IN_A_TITLE = 12
_NOTABLE_SHARE = 8


@dataclass(frozen=True)
class Kernel:
    """A Group's code under one candidate's settings."""

    settings: Any
    dispatch: Dispatch
    schedule: str
    features: frozenset[str]
    slow: Mapping[int, Reason]
    """The accesses that are slower than whole words, by their binding's number."""

    @property
    def code(self) -> str:
        return code_key(self.dispatch.source)


@dataclass(frozen=True)
class KernelWriter:
    """For one Group. The tuner keeps it, to write other candidates."""

    group: Group
    target: Target
    file: str
    title: str
    buffers: Mapping[Tensor, str]
    uniforms: Sequence[Field]

    @cached_property
    def family(self) -> KernelFamily[Any]:
        return next(family for family in FAMILIES if family.runs(self.group.domain))

    @cached_property
    def candidates(self) -> Sequence[Any]:
        return self.family.candidates(self.group, self.target)

    @cached_property
    def signature(self) -> Signature:
        return Signature.of(self.group)

    @property
    def key(self) -> str:
        return self.signature.tuning_key

    def best(self) -> Kernel:
        return self.tuned(self.target.tuning) or self.write(self.candidates[0])

    def tuned(self, tuning: Tuning | None) -> Kernel | None:
        """The stored winner, if its settings still give the code that won."""
        if not (tuning and tuning.winners and (winner := tuning.winners.get(self.key))):
            return None
        # A family may have gained settings since.
        named = (c for c in self.candidates if winner.settings.items() <= asdict(c).items())
        if kernel := next((k for k in map(self.write, named) if k.code == winner.code), None):
            return kernel
        warnings.warn(
            f"{tuning.path}: the entry for {printable(winner.kernel)} is stale, so it is ignored; "
            "`wgslfuse tune` renews it",
            stacklevel=2,
        )
        return None

    def write(self, settings: Any) -> Kernel:
        entry = self.family.write(self.group, settings, self.target)
        module = link(self.title, self.group, entry, self.buffers, self.uniforms, self.target)
        x, y, z = nominal_shape(entry.grid.extent)
        uniforms = [Binding(UNIFORM_BUFFER, "uniform")] * module.binds_uniforms
        dispatch = Dispatch(
            file=self.file,
            source=module.source,
            workgroups=(x, y, z),
            workgroups_rule=rules_for(entry.grid.extent),
            workgroup_size=(entry.threads, 1, 1),
            bindings=(*self._tensor_bindings(), *uniforms),
            bytes_moved=self.group.bytes_moved,
            workgroup_bytes=entry.workgroup_bytes,
        )
        return Kernel(settings, dispatch, entry.schedule, module.features, self._slow(entry))

    def _slow(self, entry: EntryPoint) -> dict[int, Reason]:
        """Only of tensors that are a large share of its bytes."""
        if not entry.accesses.slow:
            return {}
        traffic, slow = self.group.traffic, {}
        for slot, tensor in enumerate(self.group.tensors):
            reason = entry.accesses.slow.get(tensor)
            if reason is ELEMENT_STORES and LOADERS[tensor.dtype].puts_atomically(self.target):
                reason = ATOMIC_STORES
            if reason and traffic[tensor] * _NOTABLE_SHARE >= sum(traffic.values()):
                slow[slot] = reason
        return slow

    def adopt(self, twin: Kernel) -> Kernel:
        """The kernel of a Group with the same signature, on this one's buffers."""
        own = self._tensor_bindings()
        bindings = (*own, *twin.dispatch.bindings[len(own) :])
        return replace(twin, dispatch=replace(twin.dispatch, file=self.file, bindings=bindings))

    def _tensor_bindings(self) -> list[Binding]:
        reads = [Binding(self.buffers[tensor], "read") for tensor in self.group.loads.values()]
        return reads + [Binding(self.buffers[tensor], "read_write") for tensor in self.group.stores]


def writers_for(fusion: Fusion, case: Case, placed: Mapping[Tensor, Buffer]) -> list[KernelWriter]:
    buffers = {tensor: buffer.name for tensor, buffer in placed.items()}
    writers = []
    for position, (group, ops) in enumerate(zip(fusion.groups, credited_ops(fusion), strict=True)):
        names = ops or ["copy"]
        file = _file_name(names, position, len(fusion.groups))
        title = f"{case}: {_shortened(names, _OPS_IN_A_TITLE, ', ')}"
        writers.append(
            KernelWriter(group, fusion.target, file, title, buffers, fusion.graph.uniforms)
        )
    return writers


def generate(writers: Sequence[KernelWriter]) -> list[Kernel]:
    """Equal work is written once, however many layers of a model repeat it."""
    written: dict[Signature, Kernel] = {}
    for writer in writers:
        if writer.signature not in written:
            written[writer.signature] = writer.best()
    return [writer.adopt(written[writer.signature]) for writer in writers]


def _file_name(ops: Sequence[str], position: int, count: int) -> str:
    number = f"{position + 1:0{len(str(count))}}_" if count > 1 else ""
    return f"{number}{_shortened(list(dict.fromkeys(ops)), _OPS_IN_A_FILE_NAME, '_')}.wgsl"


def _shortened(names: Sequence[str], limit: int, separator: str) -> str:
    return separator.join(names if len(names) <= limit else [*names[:limit], "etc"])
