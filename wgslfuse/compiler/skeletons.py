"""Picks a Group's skeleton and its settings, and makes a Dispatch of what that writes."""

import hashlib
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property

from wgslfuse.compiler.emitter import Labeller
from wgslfuse.compiler.groups import Group, Tensor
from wgslfuse.compiler.kernel import Kernel
from wgslfuse.compiler.pointwise import Spread, pointwise_kernel, spreads
from wgslfuse.compiler.product import Product
from wgslfuse.compiler.row_program import row_divisions, row_kernel
from wgslfuse.compiler.rows import Rows
from wgslfuse.compiler.schedules import Division
from wgslfuse.compiler.shader import required_features, shader_source, uniforms_for
from wgslfuse.compiler.tile import tile_kernel
from wgslfuse.compiler.tilings import Tiling, tilings
from wgslfuse.graph.nodes import Node
from wgslfuse.plan.plan import UNIFORM_BUFFER, Binding, Dispatch, rules_for
from wgslfuse.plan.source import code_key
from wgslfuse.plan.target import Target
from wgslfuse.plan.tuning import Tuning
from wgslfuse.plan.uniforms import Field
from wgslfuse.support.errors import printable

Candidate = Spread | Division | Tiling


@dataclass(frozen=True)
class Variant:
    """A Group's kernel under one candidate's settings."""

    settings: Candidate
    dispatch: Dispatch
    schedule: str
    features: frozenset[str]

    @property
    def code(self) -> str:
        return code_key(self.dispatch.source)


@dataclass(frozen=True)
class KernelWriter:
    group: Group
    target: Target
    file: str
    title: str
    buffers: Mapping[Tensor, str]
    label: Labeller
    uniforms: Sequence[Field]

    @cached_property
    def candidates(self) -> Sequence[Candidate]:
        """The default first, then those that `tune` tries, the likeliest first."""
        match self.group.domain:
            case Product() as product:
                return tilings(self.group, product, self.target)
            case Rows() as rows:
                return row_divisions(self.group, rows, self.target)
        return spreads(self.target)

    @cached_property
    def key(self) -> str:
        """A hash of the work: ops, wiring, shapes and dtypes, and neither names nor code."""
        group = self.group
        ids = {node: number for number, node in enumerate((*group.loads, *group.nodes))}
        tensors = [(ids.get(t.node), t.node.shape, t.dtype.value) for t in group.tensors]
        steps = [
            (n.op_name, n.shape, dict(n.attrs), [(ids.get(o), _number(o)) for o in n.operands])
            for n in group.nodes
        ]
        return hashlib.sha256(repr((tensors, steps)).encode()).hexdigest()[:24]

    def best(self) -> Variant:
        return self.tuned(self.target.tuning) or self.write(self.candidates[0])

    def tuned(self, tuning: Tuning | None) -> Variant | None:
        """The stored winner, if its settings still give the code that won."""
        if not (tuning and tuning.winners and (winner := tuning.winners.get(self.key))):
            return None
        stored = (self.write(c) for c in self.candidates if asdict(c) == winner.settings)
        if (variant := next(stored, None)) and variant.code == winner.code:
            return variant
        warnings.warn(
            f"{tuning.path}: the entry for {printable(winner.kernel)} is stale, so it is ignored; "
            "`wgslfuse tune` renews it",
            stacklevel=2,
        )
        return None

    def write(self, settings: Candidate) -> Variant:
        group, kernel = self.group, self._kernel(settings)
        uniforms = uniforms_for(kernel, self.uniforms)
        x, y, z = map(int, kernel.grid.extent)
        dispatch = Dispatch(
            file=self.file,
            source=shader_source(self.title, group, kernel, self.buffers, uniforms, self.target),
            workgroups=(x, y, z),
            workgroups_rule=rules_for(kernel.grid.extent),
            workgroup_size=(kernel.threads, 1, 1),
            bindings=(
                *(Binding(self.buffers[tensor], "read") for tensor in group.loads.values()),
                *(Binding(self.buffers[tensor], "read_write") for tensor in group.stores),
                *[Binding(UNIFORM_BUFFER, "uniform")] * bool(uniforms),
            ),
            bytes_moved=group.bytes_moved,
            workgroup_bytes=kernel.workgroup_bytes,
        )
        features = required_features(group, kernel, self.target)
        return Variant(settings, dispatch, kernel.schedule, features)

    def _kernel(self, settings: Candidate) -> Kernel:
        match self.group.domain, settings:
            case Product() as product, Tiling() as tiling:
                return tile_kernel(self.group, product, tiling, self.target, self.label)
            case Rows() as rows, Division() as division:
                return row_kernel(self.group, rows, division, self.target, self.label)
        assert isinstance(settings, Spread)
        return pointwise_kernel(self.group, settings, self.target, self.label)


def _number(node: Node) -> object:
    return node.uniform.member if isinstance(node.uniform, Field) else node.uniform or node.constant
