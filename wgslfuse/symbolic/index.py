"""Integer arithmetic on element positions, simplified as it is built.

Every address in a kernel is an `Index`: a sum of scaled variables, quotients and remainders.
Since variables have known ranges, most divisions cancel, and what is left proves whether a load is
aligned. This is the only place where index arithmetic is simplified.

Under a stack of views, an index holds the same part many times over. So whatever looks inside one
is cached, or it would take time exponential in their number.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from wgslfuse.symbolic.dynamic import (
    Extent,
    always_le,
    as_u32,
    common_factor,
    is_dynamic,
    long_division,
    lower_bound,
    maximum,
    memoized,
    minimum,
    upper_bound,
)
from wgslfuse.symbolic.shapes import Shape, broadcast_strides, row_major_strides

MAX_ELEMENTS = 1 << 31
"""Positions are u32, with room left for the surplus threads of the last workgroups."""


@dataclass(frozen=True)
class Var:
    """A WGSL variable, which lies in `range(extent)` wherever its value matters."""

    name: str
    extent: Extent

    @property
    def index(self) -> Index:
        return Index(((self, 1),)) if upper_bound(self.extent) > 1 else ZERO

    @property
    def wgsl(self) -> str:
        return self.name


@dataclass(frozen=True)
class Quotient:
    of: Index
    by: Extent

    @property
    def wgsl(self) -> str:
        return f"{self.of.bracketed} / {as_u32(self.by, bracketed=True)}"


@dataclass(frozen=True)
class Remainder:
    of: Index
    by: Extent

    @property
    def wgsl(self) -> str:
        return f"{self.of.bracketed} % {as_u32(self.by, bracketed=True)}"


Atom = Var | Quotient | Remainder
Term = tuple[Atom, Extent]


class Index:
    """`offset + sum(atom * scale)`, in a canonical order. It never changes."""

    def __init__(self, terms: tuple[Term, ...] = (), offset: Extent = 0) -> None:
        self.terms = terms
        self.offset = offset
        self._hash = hash((terms, offset))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Index) or self._hash != other._hash:
            return False
        return self.terms == other.terms and self.offset == other.offset

    def __repr__(self) -> str:
        return f"Index({self.wgsl})"

    def __add__(self, other: Index | Extent) -> Index:
        if not isinstance(other, Index):
            return Index(self.terms, self.offset + other)
        return _add(self, other)

    def __sub__(self, other: Index | Extent) -> Index:
        return self + other * -1

    def __mul__(self, factor: Extent) -> Index:
        return _multiply(self, factor)

    def __floordiv__(self, divisor: Extent) -> Index:
        return _quotient(self, divisor)

    def __mod__(self, divisor: Extent) -> Index:
        return _remainder(self, divisor)

    @cached_property
    def bounds(self) -> tuple[Extent, Extent]:
        """The least and the greatest value."""
        low = high = self.offset
        for atom, scale in self.terms:
            first, last = (end * scale for end in _atom_bounds(atom))
            if lower_bound(scale) < 0:
                first, last = minimum(first, last), maximum(first, last)
            low, high = low + first, high + last
        return low, high

    @cached_property
    def atoms(self) -> tuple[Atom, ...]:
        """Every atom, at any depth."""
        found: dict[Atom, None] = {}
        for atom, _ in self.terms:
            found |= dict.fromkeys((atom,) if isinstance(atom, Var) else (atom, *atom.of.atoms))
        return tuple(found)

    @cached_property
    def variables(self) -> frozenset[Var]:
        return frozenset(atom for atom in self.atoms if isinstance(atom, Var))

    @cached_property
    def reads_dims(self) -> bool:
        """Whether its WGSL does."""
        nested = (atom for atom, _ in self.terms if not isinstance(atom, Var))
        return is_dynamic(self.offset, *(scale for _, scale in self.terms)) or any(
            is_dynamic(atom.by) or atom.of.reads_dims for atom in nested
        )

    @cached_property
    def wgsl(self) -> str:
        offset = self.offset
        if not self.terms:  # Below 0 it wraps, as it would at run time.
            return as_u32(offset if is_dynamic(offset) else offset % (1 << 32))
        parts = [(_scaled(a, _magnitude(scale)), upper_bound(scale) > 0) for a, scale in self.terms]
        if offset:
            is_added = upper_bound(offset) > 0
            parts.append((as_u32(_magnitude(offset), bracketed=not is_added), is_added))
        added = " + ".join(text for text, positive in parts if positive) or "0u"
        return " - ".join([added, *(text for text, positive in parts if not positive)])

    @property
    def bracketed(self) -> str:
        """Its WGSL, fit to stand beside any operator."""
        return self.wgsl if isinstance(_lone_atom(self), Var) else f"({self.wgsl})"

    def within(self, extent: Extent) -> bool:
        return lower_bound(self.bounds[0]) >= 0 and always_le(self.bounds[1] + 1, extent)

    def is_multiple_of(self, step: Extent) -> bool:
        return _split(self, step)[1] == ZERO

    def substitute(self, values: Mapping[Var, Index]) -> Index:
        return _substitute(self, tuple(values.items()))


ZERO, ONE = Index(), Index((), 1)


@memoized
def restride(index: Index, shape: Shape, strides: Shape) -> Index:
    """The address, under `strides`, of the element at row-major position `index` in `shape`."""
    runs: list[tuple[Extent, Extent]] = []
    for extent, stride in zip(shape, strides, strict=True):
        if extent == 1:
            continue
        if runs and runs[-1][1] == extent * stride:
            extent *= runs.pop()[0]
        runs.append((extent, stride))
    address = ZERO
    steps = row_major_strides([extent for extent, _ in runs])
    for position, ((extent, stride), step) in enumerate(zip(runs, steps, strict=True)):
        if stride:
            coordinate = index // step
            address += (coordinate % extent if position else coordinate) * stride
    return address


def broadcast_index(index: Index, shape: Shape, source: Shape) -> Index:
    """The element of `source` that broadcasting puts at position `index` of `shape`."""
    if shape == source:
        return index
    return restride(index, shape, tuple(broadcast_strides(source, len(shape))))


@memoized
def _add(a: Index, b: Index) -> Index:
    return _rejoin(_collect(a.terms + b.terms, a.offset + b.offset))


@memoized
def _multiply(index: Index, factor: Extent) -> Index:
    scaled = ((atom, scale * factor) for atom, scale in index.terms)
    return _collect(scaled, index.offset * factor)


@memoized
def _quotient(index: Index, divisor: Extent) -> Index:
    whole, rest = _split(index, divisor)
    if rest.within(divisor):
        return whole
    if not rest.terms and lower_bound(rest.offset) >= 0:
        return whole + rest.offset // divisor
    if factored := _factor(rest, divisor):
        step, steps, _ = factored
        return whole + steps // (divisor // step)
    match _lone_atom(rest):
        case Quotient(of, by):
            return whole + of // (by * divisor)
        case Remainder(of, by) if by % divisor == 0:
            return whole + of // divisor % (by // divisor)
    return whole + Index(((Quotient(rest, divisor), 1),))


@memoized
def _remainder(index: Index, divisor: Extent) -> Index:
    _, rest = _split(index, divisor)
    if rest.within(divisor):
        return rest
    if not rest.terms and lower_bound(rest.offset) >= 0:
        return Index((), rest.offset % divisor)
    if factored := _factor(rest, divisor):
        step, steps, within_step = factored
        return steps % (divisor // step) * step + within_step
    match _lone_atom(rest):
        case Remainder(of, by) if by % divisor == 0:
            return of % divisor
    return Index(((Remainder(rest, divisor), 1),))


@memoized
def _substitute(index: Index, values: tuple[tuple[Var, Index], ...]) -> Index:
    total = Index((), index.offset)
    for atom, scale in index.terms:
        match atom:
            case Var():
                total += dict(values).get(atom, atom.index) * scale
            case Quotient(of, by):
                total += _substitute(of, values) // by * scale
            case Remainder(of, by):
                total += _substitute(of, values) % by * scale
    return total


@memoized
def _split(index: Index, step: Extent) -> tuple[Index, Index]:
    """`(whole, rest)` such that `index == whole * step + rest`.

    A rest that could be negative would wrap in a u32 before it is divided, so then the index
    stays in one piece.
    """
    whole = tuple((atom, scale // step) for atom, scale in index.terms if scale % step == 0)
    steps, offset = long_division(index.offset, step)
    rest = Index(tuple((atom, scale) for atom, scale in index.terms if scale % step), offset)
    return (ZERO, index) if lower_bound(rest.bounds[0]) < 0 else (Index(whole, steps), rest)


def _factor(index: Index, divisor: Extent) -> tuple[Extent, Index, Index] | None:
    """A factor of `divisor` that `index` splits on with no carry, and the two parts."""
    steps = dict.fromkeys(common_factor(scale, divisor) for _, scale in index.terms)
    for step in sorted((step for step in steps if step != 1), key=upper_bound, reverse=True):
        whole, rest = _split(index, step)
        if rest.within(step):
            return step, whole, rest
    return None


def _lone_atom(index: Index) -> Atom | None:
    if len(index.terms) == 1 and index.terms[0][1] == 1 and not index.offset:
        return index.terms[0][0]
    return None


def _atom_bounds(atom: Atom) -> tuple[Extent, Extent]:
    match atom:
        case Var():
            return 0, atom.extent - 1
        case Quotient(of, by):
            return of.bounds[0] // by, of.bounds[1] // by
        case Remainder(_, by):
            return 0, by - 1


def _scaled(atom: Atom, scale: Extent) -> str:
    if scale == 1:
        return atom.wgsl
    factor = as_u32(scale, bracketed=True)
    return f"{atom.wgsl} * {factor}" if isinstance(atom, Var) else f"({atom.wgsl}) * {factor}"


def _magnitude(number: Extent) -> Extent:
    return number if upper_bound(number) > 0 else -number


def _collect(terms: Iterable[Term], offset: Extent) -> Index:
    scales: dict[Atom, Extent] = {}
    for atom, scale in terms:
        scales[atom] = scales.get(atom, 0) + scale
    kept = [(atom, scale) for atom, scale in scales.items() if scale]
    if len(kept) > 1:
        kept.sort(key=lambda term: (-upper_bound(_magnitude(term[1])), term[0].wgsl))
    return Index(tuple(kept), offset)


def _rejoin(index: Index) -> Index:
    """Turns `x / n * n + x % n` back into `x`, which is how contiguous axes merge."""
    for low, scale in index.terms:
        if not isinstance(low, Remainder):
            continue
        for high, high_scale in index.terms:
            if high_scale != scale * low.by:
                continue
            upper, quotient = Index(((high, 1),)), low.of // low.by
            if upper == quotient:
                joined = low.of
            elif isinstance(high, Remainder) and upper == quotient % high.by:
                joined = low.of % (low.by * high.by)
            else:
                continue
            others = tuple(term for term in index.terms if term[0] not in (low, high))
            return Index(others, index.offset) + joined * scale
    return index
