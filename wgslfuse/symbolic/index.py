"""Integer arithmetic on element positions, simplified as it is built.

Every address in a kernel is an `Index`: a sum of scaled variables, quotients and remainders.
Since variables have known ranges, most divisions cancel, and what is left proves whether a load is
aligned. This is the only place where index arithmetic is simplified.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from wgslfuse.symbolic.dynamic import (
    always_le,
    common_factor,
    is_dynamic,
    least,
    long_division,
    maximum,
    minimum,
    most,
    u32,
    u32_operand,
)
from wgslfuse.symbolic.shapes import broadcast_strides, row_major_strides

MAX_ELEMENTS = 1 << 31
"""Positions are u32, with room left for the surplus threads of the last workgroups."""


@dataclass(frozen=True)
class Var:
    """A WGSL variable, which lies in `range(extent)` wherever its value matters."""

    name: str
    extent: int

    @property
    def index(self) -> Index:
        return Index(((self, 1),)) if most(self.extent) > 1 else Index()

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Quotient:
    of: Index
    by: int

    def __str__(self) -> str:
        return f"{self.of.as_operand()} / {u32_operand(self.by)}"


@dataclass(frozen=True)
class Remainder:
    of: Index
    by: int

    def __str__(self) -> str:
        return f"{self.of.as_operand()} % {u32_operand(self.by)}"


Atom = Var | Quotient | Remainder
Term = tuple[Atom, int]


@dataclass(frozen=True)
class Index:
    """`offset + sum(atom * scale)`, in a canonical order. `str` gives its WGSL."""

    terms: tuple[Term, ...] = ()
    offset: int = 0

    def __add__(self, other: Index | int) -> Index:
        if isinstance(other, int):
            return Index(self.terms, self.offset + other)
        return _rejoin(_collect(self.terms + other.terms, self.offset + other.offset))

    def __sub__(self, other: Index | int) -> Index:
        return self + other * -1

    def __mul__(self, factor: int) -> Index:
        scaled = ((atom, scale * factor) for atom, scale in self.terms)
        return _collect(scaled, self.offset * factor)

    def __floordiv__(self, divisor: int) -> Index:
        whole, rest = self._split(divisor)
        if rest.within(divisor):
            return whole
        if not rest.terms and least(rest.offset) >= 0:
            return whole + rest.offset // divisor
        if factored := rest._factor(divisor):
            step, steps, _ = factored
            return whole + steps // (divisor // step)
        match rest._lone_atom():
            case Quotient(of, by):
                return whole + of // (by * divisor)
            case Remainder(of, by) if by % divisor == 0:
                return whole + of // divisor % (by // divisor)
        return whole + Index(((Quotient(rest, divisor), 1),))

    def __mod__(self, divisor: int) -> Index:
        _, rest = self._split(divisor)
        if rest.within(divisor):
            return rest
        if not rest.terms and least(rest.offset) >= 0:
            return Index((), rest.offset % divisor)
        if factored := rest._factor(divisor):
            step, steps, within_step = factored
            return steps % (divisor // step) * step + within_step
        match rest._lone_atom():
            case Remainder(of, by) if by % divisor == 0:
                return of % divisor
        return Index(((Remainder(rest, divisor), 1),))

    @cached_property
    def bounds(self) -> tuple[int, int]:
        """The least and the greatest value."""
        low = high = self.offset
        for atom, scale in self.terms:
            first, last = (end * scale for end in _atom_bounds(atom))
            if least(scale) < 0:
                first, last = minimum(first, last), maximum(first, last)
            low, high = low + first, high + last
        return low, high

    @cached_property
    def variables(self) -> frozenset[Var]:
        return frozenset(atom for atom in self.atoms() if isinstance(atom, Var))

    def atoms(self) -> Iterator[Atom]:
        """Every atom, at any depth."""
        for atom, _ in self.terms:
            yield atom
            if not isinstance(atom, Var):
                yield from atom.of.atoms()

    def within(self, extent: int) -> bool:
        return least(self.bounds[0]) >= 0 and always_le(self.bounds[1] + 1, extent)

    def is_multiple_of(self, step: int) -> bool:
        return self._split(step)[1] == Index()

    def substitute(self, values: Mapping[Var, Index]) -> Index:
        total = Index((), self.offset)
        for atom, scale in self.terms:
            match atom:
                case Var():
                    total += values.get(atom, atom.index) * scale
                case Quotient(of, by):
                    total += of.substitute(values) // by * scale
                case Remainder(of, by):
                    total += of.substitute(values) % by * scale
        return total

    def __str__(self) -> str:
        if not self.terms:  # Below 0 it wraps, as it would at run time.
            return u32(self.offset if is_dynamic(self.offset) else self.offset % (1 << 32))
        parts = [(_scaled(atom, _magnitude(scale)), most(scale) > 0) for atom, scale in self.terms]
        if self.offset:
            is_added = most(self.offset) > 0
            parts.append((u32(self.offset) if is_added else u32_operand(-self.offset), is_added))
        added = " + ".join(text for text, positive in parts if positive) or "0u"
        return " - ".join([added, *(text for text, positive in parts if not positive)])

    def as_operand(self) -> str:
        return str(self) if isinstance(self._lone_atom(), Var) else f"({self})"

    def _lone_atom(self) -> Atom | None:
        if len(self.terms) == 1 and self.terms[0][1] == 1 and not self.offset:
            return self.terms[0][0]
        return None

    def _split(self, step: int) -> tuple[Index, Index]:
        """`(whole, rest)` such that `self == whole * step + rest`.

        A rest that could be negative would wrap in a u32 before it is divided, so then the index
        stays in one piece.
        """
        whole = tuple((atom, scale // step) for atom, scale in self.terms if scale % step == 0)
        steps, offset = long_division(self.offset, step)
        rest = Index(tuple((atom, scale) for atom, scale in self.terms if scale % step), offset)
        return (Index(), self) if least(rest.bounds[0]) < 0 else (Index(whole, steps), rest)

    def _factor(self, divisor: int) -> tuple[int, Index, Index] | None:
        """A factor of `divisor` that this index splits on with no carry, and the two parts."""
        steps = dict.fromkeys(common_factor(scale, divisor) for _, scale in self.terms)
        for step in sorted((step for step in steps if step != 1), key=most, reverse=True):
            whole, rest = self._split(step)
            if rest.within(step):
                return step, whole, rest
        return None


def restride(index: Index, shape: Sequence[int], strides: Sequence[int]) -> Index:
    """The address, under `strides`, of the element at row-major position `index` in `shape`."""
    runs: list[tuple[int, int]] = []
    for extent, stride in zip(shape, strides, strict=True):
        if extent == 1:
            continue
        if runs and runs[-1][1] == extent * stride:
            extent *= runs.pop()[0]
        runs.append((extent, stride))
    address = Index()
    steps = row_major_strides([extent for extent, _ in runs])
    for position, ((extent, stride), step) in enumerate(zip(runs, steps, strict=True)):
        if stride:
            coordinate = index // step
            address += (coordinate % extent if position else coordinate) * stride
    return address


def broadcast_index(index: Index, shape: Sequence[int], source: Sequence[int]) -> Index:
    """The element of `source` that broadcasting puts at position `index` of `shape`."""
    if shape == source:
        return index
    return restride(index, shape, broadcast_strides(source, len(shape)))


def _atom_bounds(atom: Atom) -> tuple[int, int]:
    match atom:
        case Var():
            return 0, atom.extent - 1
        case Quotient(of, by):
            return of.bounds[0] // by, of.bounds[1] // by
        case Remainder(_, by):
            return 0, by - 1


def _scaled(atom: Atom, scale: int) -> str:
    if scale == 1:
        return str(atom)
    factor = u32_operand(scale)
    return f"{atom} * {factor}" if isinstance(atom, Var) else f"({atom}) * {factor}"


def _magnitude(number: int) -> int:
    return number if most(number) > 0 else -number


def _collect(terms: Iterable[Term], offset: int) -> Index:
    scales: dict[Atom, int] = {}
    for atom, scale in terms:
        scales[atom] = scales.get(atom, 0) + scale
    kept = [(atom, scale) for atom, scale in scales.items() if scale]
    if len(kept) > 1:
        kept.sort(key=lambda term: (-most(_magnitude(term[1])), str(term[0])))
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
