"""How a pointwise kernel's inputs lie against its outputs, and the order of threads that suits."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, reduce
from itertools import pairwise

from wgslfuse.compiler.ir.groups import Group
from wgslfuse.compiler.kernels.pointwise.tiles import Axis, Tiles
from wgslfuse.compiler.kernels.pointwise.words import output_sizes
from wgslfuse.compiler.wgsl.emitter import Emitter
from wgslfuse.symbolic.dynamic import Extent, maximum, nominal, upper_bound
from wgslfuse.symbolic.index import ZERO, Index, Quotient, Remainder, Var
from wgslfuse.symbolic.shapes import row_major_strides

MAX_PLANES = 4
LONG_LINE = 128
"""In words. Of shorter ones, a workgroup has several even in the outputs' own order."""
MAX_SHIFT = 4
"""In lines. Views that lie further apart would seldom meet in one tile."""


class Inputs:
    def __init__(self, group: Group) -> None:
        self._group = group
        sizes = output_sizes(group)
        self.size = reduce(maximum, sizes)
        """Of the largest output."""
        self.has_one_size = len(sizes) == 1
        self._position = position = Var("position", self.size)

        probe, addresses = Emitter(group, group.lanes), defaultdict(list)
        for tensor in (tensor for tensor in group.stores if tensor.node.size == self.size):
            for node, address in probe.loads(tensor.node, position.index):
                addresses[node].append(address)
        large = [node for node in addresses if 2 * nominal(node.size) > nominal(self.size)]
        self._views = [addresses.pop(node) for node in large]
        self._large = [_axes_of(views[-1], position) for views in self._views]
        # A small input matters only if each lane would load from another place in it.
        small = (_axes_of(views[-1], position) for views in addresses.values())
        self._layouts = self._large + [axes for axes in small if axes and axes[-1].distance > 1]

    def tiles(self, width: int, height: int) -> Tiles | None:
        if lines := self.shifted_lines:
            return Tiles([lines], lines.step, self._group.lanes, width, height)
        return self._transposed(self._layouts, width, height)

    def blocks(self, width: int, height: int) -> Tiles | None:
        tiles = self._transposed(self._large, width, height)
        return tiles.in_blocks() if tiles and self.has_one_size and not self.planes else None

    @cached_property
    def planes(self) -> Axis | None:
        """If an input's few channels go to planes of whole words. One thread takes them all."""
        channels = (axis for axes in self._layouts for axis in axes if axis.distance == 1)
        few = (axis for axis in channels if axis.extent in range(2, MAX_PLANES + 1))
        whole = (axis for axis in few if axis.step % self._group.lanes == 0)
        return next(whole, None) if self.has_one_size else None

    @cached_property
    def are_permuted(self) -> bool:
        return bool(self.planes or self._transposed(self._layouts, 1, 1))

    @cached_property
    def shifted_lines(self) -> Axis | None:
        """If views of one input lie a few long lines apart, as a stencil's do: those lines."""
        if self.are_permuted or not self.has_one_size:
            return None
        position, strides = self._position, row_major_strides(self._group.stores[0].node.shape)
        for first, *others in self._views:
            shifts = [_at(other - first, position, 0) for other in others]
            for step in reversed(strides[:-1] if shifts else ()):
                apart = _distance(first, position, step)
                if any(apart < 2 * abs(shift) <= 2 * MAX_SHIFT * apart for shift in shifts):
                    is_long = nominal(step) >= LONG_LINE * self._group.lanes
                    return Axis(self.size // step, step, apart) if is_long else None
        return None

    def _transposed(self, layouts: Iterable[list[Axis]], width: int, height: int) -> Tiles | None:
        each = (Tiles.of(axes, self._group.lanes, width, height) for axes in layouts)
        return next(filter(None, each), None)


def _at(address: Index, position: Var, value: Extent) -> int:
    return nominal(address.substitute({position: ZERO + value}).offset)


def _distance(address: Index, position: Var, step: Extent) -> int:
    return abs(_at(address, position, step) - _at(address, position, 0))


def _axes_of(address: Index, position: Var) -> list[Axis]:
    """The slowest first, as the divisions in an input's address show them."""
    steps: dict[Extent, None] = {1: None, position.extent: None}
    for atom in address.atoms:
        if isinstance(atom, Quotient) and atom.of == position.index:
            steps[atom.by] = None
        elif isinstance(atom, Remainder):
            below = next((s for s in _divisors(atom) if atom.of == position.index // s), 0)
            steps |= dict.fromkeys([below, below * atom.by] if below else [])
    pairs = list(pairwise(sorted(steps, key=upper_bound, reverse=True)))
    if any(outer % step for outer, step in pairs):
        return []
    return [Axis(outer // step, step, _distance(address, position, step)) for outer, step in pairs]


def _divisors(atom: Remainder) -> list[Extent]:
    return [1, *(inner.by for inner, _ in atom.of.terms if isinstance(inner, Quotient))]
