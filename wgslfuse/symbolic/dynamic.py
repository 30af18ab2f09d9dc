"""Extents that are set at run time, and what can be proved of them.

An `Extent` is an `int`, or a `Dynamic`: a formula in the dynamic dims. Arithmetic, `==` and
`always_le` go by the formula. They hold for every value that the dims may take, so `n % 4 == 0` is
a proof.

A `Dynamic` has no `<`, and is no `int`. `nominal` gives its value at the size that is being built,
which is right for choosing what is fastest, and never for what a kernel must get right.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from itertools import product

from wgslfuse.support.errors import LimitError
from wgslfuse.symbolic.rules import OPERATIONS, Operation, Rule, as_text, chained

# A product of sums grows exponentially as it is multiplied out, so formulas are bounded.
MAX_WRITTEN_WEIGHT = 512
"""Of an extent or a number in a spec. The addresses that are worked out from it weigh more."""
_MAX_WEIGHT = 8192
_TERM_WEIGHT = 4
_DIVISION_WEIGHT = 16

memoized = lru_cache(maxsize=1 << 14)
"""A model's layers ask for the same few results many thousands of times."""


@dataclass(frozen=True)
class Dim:
    """A dynamic dim, which lies between `least` and `largest`."""

    name: str
    slot: int
    nominal: int
    largest: int
    least: int = 1

    @property
    def member(self) -> str:
        """Its name in WGSL: by position, so that no user's name can clash with the language."""
        return f"dim{self.slot}"

    @property
    def extent(self) -> Extent:
        return _total([((self,), 1)])

    def __repr__(self) -> str:
        # Terms are sorted by this text, and so it is in the code that tuning files name.
        known = f"name={self.name!r}, slot={self.slot}, nominal={self.nominal}"
        return f"Dim({known}, largest={self.largest})"


@dataclass(frozen=True)
class _Unsolved:
    """A `div`, `mod`, `min` or `max` that is no polynomial."""

    op: str
    a: Extent
    b: Extent


_Factor = Dim | _Unsolved
_Monomial = tuple[_Factor, ...]
_Term = tuple[_Monomial, int]


class Dynamic:
    """A polynomial in dims, with its terms of highest degree first."""

    def __init__(self, terms: tuple[_Term, ...], nominal: int, weight: int) -> None:
        self.terms = terms
        self.nominal = nominal
        self.weight = weight
        self._hash = hash(terms)

    def __add__(self, other: Extent) -> Extent:
        return _add(self, other)

    def __mul__(self, other: Extent) -> Extent:
        return _multiply(self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Extent:
        return self * -1

    def __sub__(self, other: Extent) -> Extent:
        return self + -other

    def __rsub__(self, other: int) -> Extent:
        return -self + other

    def __floordiv__(self, other: Extent) -> Extent:
        return _divide(self, other)[0]

    def __rfloordiv__(self, other: int) -> Extent:
        return _divide(other, self)[0]

    def __mod__(self, other: Extent) -> Extent:
        return _divide(self, other)[1]

    def __rmod__(self, other: int) -> Extent:
        return _divide(other, self)[1]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dynamic) and self.terms == other.terms

    def __hash__(self) -> int:
        return self._hash

    def __str__(self) -> str:
        return as_text(rule_for(self))

    def __format__(self, _: str) -> str:
        return str(self)

    def __repr__(self) -> str:
        return self._without_names

    @cached_property
    def _without_names(self) -> str:
        def describe(dim: Dim) -> str:
            least = f" from {dim.least}" * (dim.least != 1)
            return f"{dim.member}({dim.nominal} of {dim.largest}{least})"

        return as_text(rule_for(self, describe))

    @cached_property
    def bounds(self) -> tuple[int, int]:
        """Each factor is its least value plus an excess, which shows that `a * b - a >= 0`."""
        expanded: dict[_Monomial, int] = defaultdict(int)
        for monomial, scale in self.terms:
            for picks in product((False, True), repeat=len(monomial)):
                pairs = list(zip(monomial, picks, strict=True))
                base = math.prod(_range(factor)[0] for factor, excess in pairs if not excess)
                expanded[tuple(factor for factor, excess in pairs if excess)] += scale * base
        low = high = expanded.pop((), 0)
        for monomial, scale in expanded.items():
            reach = scale * math.prod(last - first for first, last in map(_range, monomial))
            low, high = low + min(reach, 0), high + max(reach, 0)
        return low, high


Extent = int | Dynamic


def is_dynamic(*values: object) -> bool:
    return Dynamic in map(type, values)


def nominal(extent: Extent) -> int:
    """Its value at the size that is being built."""
    return extent.nominal if isinstance(extent, Dynamic) else extent


def lower_bound(extent: Extent) -> int:
    return extent.bounds[0] if isinstance(extent, Dynamic) else extent


def upper_bound(extent: Extent) -> int:
    return extent.bounds[1] if isinstance(extent, Dynamic) else extent


def always_le(a: Extent, b: Extent) -> bool:
    return lower_bound(b - a) >= 0


def minimum(a: Extent, b: Extent) -> Extent:
    return a if always_le(a, b) else b if always_le(b, a) else _unsolved("min", a, b)


def maximum(a: Extent, b: Extent) -> Extent:
    return b if always_le(a, b) else a if always_le(b, a) else _unsolved("max", a, b)


@memoized
def common_factor(a: Extent, b: Extent) -> Extent:
    """One that always divides both: the greatest, unless both are sums."""
    if not (isinstance(a, Dynamic) or isinstance(b, Dynamic)):
        return math.gcd(a, b)
    for candidate, other in ((a, b), (b, a)):
        if lower_bound(candidate) > 0 and other % candidate == 0:
            return candidate
    terms = _terms(a) + _terms(b)
    shared = reduce(Counter.__and__, (Counter(monomial) for monomial, _ in terms))
    factors = tuple(factor for factor in shared.elements() if _range(factor)[0] > 0)
    return _total([(factors, math.gcd(*(scale for _, scale in terms)))])


@memoized
def long_division(a: Extent, b: Extent) -> tuple[Extent, Extent]:
    """`(whole, rest)` with `a == whole * b + rest`: `divmod`, as far as the formulas divide."""
    whole: Extent = 0
    rest = a
    while is_dynamic(rest, b) and (step := _leading_quotient(rest, b)):
        whole, rest = whole + step, rest - step * b
    if not is_dynamic(rest, b):
        return whole + rest // b, rest % b
    return (whole - 1, rest + b) if _is_remainder(rest + b, b) else (whole, rest)


@memoized
def as_u32(extent: Extent, bracketed: bool = False) -> str:
    """Its WGSL. If `bracketed`, it can stand beside any operator."""
    rule = (
        rule_for(extent, lambda dim: f"{dim.member}()") if is_dynamic(extent) else nominal(extent)
    )
    text = as_text(rule, suffix="u", division="/")
    return f"({text})" if bracketed and isinstance(rule, Operation) else text


def rule_for(extent: Extent, name: Callable[[Dim], str] = lambda dim: dim.name) -> Rule:
    """With shared factors taken out of sums."""

    def of_factor(factor: _Factor) -> Rule:
        if isinstance(factor, Dim):
            return name(factor)
        return Operation(factor.op, (rule_for(factor.a, name), rule_for(factor.b, name)))

    added: list[Rule] = []
    taken: list[Rule] = []
    terms = list(_terms(extent))
    while (shared := _shared_factor(terms)) is not None:
        inner = _total((_without(m, (shared,)), scale) for m, scale in terms if shared in m)
        added.append(chained("mul", [rule_for(inner, name), of_factor(shared)]))
        terms = [term for term in terms if shared not in term[0]]
    for monomial, scale in terms:
        times = [abs(scale)] * (abs(scale) != 1 or not monomial)
        (added if scale >= 0 else taken).append(chained("mul", [*map(of_factor, monomial), *times]))
    return chained("sub", [chained("add", added or [0]), *taken])


def check_weight(weight: int, limit: int = _MAX_WEIGHT) -> None:
    if weight > limit:
        raise LimitError(
            "a formula in dynamic dims is too large once it is multiplied out",
            hint="make fewer of the dims in it dynamic",
        )


def _terms(extent: Extent) -> tuple[_Term, ...]:
    return extent.terms if isinstance(extent, Dynamic) else (((), extent),)


@memoized
def _add(a: Dynamic, b: Extent) -> Extent:
    return _total(a.terms + _terms(b))


@memoized
def _multiply(a: Dynamic, b: Extent) -> Extent:
    check_weight(len(a.terms) * len(_terms(b)))
    return _total((x + y, m * n) for (x, m), (y, n) in product(a.terms, _terms(b)))


@memoized
def _divide(a: Extent, b: Extent) -> tuple[Extent, Extent]:
    whole, rest = long_division(a, b)
    if _is_remainder(rest, b):
        return whole, rest
    if lower_bound(rest) < 0:  # As a u32, it would wrap.
        whole, rest = 0, a
    return whole + _unsolved("div", rest, b), _unsolved("mod", rest, b)


def _total(terms: Iterable[_Term]) -> Extent:
    scales: dict[_Monomial, int] = defaultdict(int)
    for monomial, scale in terms:
        scales[tuple(sorted(monomial, key=repr)) if len(monomial) > 1 else monomial] += scale
    kept = [(monomial, scale) for monomial, scale in scales.items() if scale]
    check_weight(weight := sum(map(_weight, kept)))
    value = sum(scale * math.prod(map(_nominal, monomial)) for monomial, scale in kept)
    if not any(monomial for monomial, _ in kept):
        return value
    if len(kept) > 1:
        kept.sort(key=lambda term: (-len(term[0]), list(map(repr, term[0]))))
    return Dynamic(tuple(kept), value, weight)


def _weight(term: _Term) -> int:
    """The work of finding its bounds, which doubles with each factor, and of writing it out."""
    monomial, scale = term
    weight = _TERM_WEIGHT + (1 << len(monomial)) + scale.bit_length() // 32
    for factor in monomial:
        if isinstance(factor, _Unsolved):
            operands = [x for x in (factor.a, factor.b) if isinstance(x, Dynamic)]
            weight += _DIVISION_WEIGHT + sum(operand.weight for operand in operands)
    return weight


def _unsolved(op: str, a: Extent, b: Extent) -> Extent:
    low, high = _range(factor := _Unsolved(op, a, b))
    return low if low == high else _total([((factor,), 1)])


def _nominal(factor: _Factor) -> int:
    if isinstance(factor, Dim):
        return factor.nominal
    return OPERATIONS[factor.op](nominal(factor.a), nominal(factor.b))


def _range(factor: _Factor) -> tuple[int, int]:
    if isinstance(factor, Dim):
        return factor.least, factor.largest
    if factor.op == "mod":
        return 0, upper_bound(factor.b) - 1
    # A divisor is at least 1, even where its bounds cannot show that.
    floor = 1 if factor.op == "div" else -math.inf
    ends = [
        OPERATIONS[factor.op](a, int(max(b, floor)))
        for a in (lower_bound(factor.a), upper_bound(factor.a))
        for b in (lower_bound(factor.b), upper_bound(factor.b))
    ]
    return min(ends), max(ends)


def _is_remainder(rest: Extent, divisor: Extent) -> bool:
    return lower_bound(rest) >= 0 and always_le(rest + 1, divisor)


def _leading_quotient(a: Extent, b: Extent) -> Extent:
    """The first term of `a` that the leading term of `b` divides, divided by it. Else 0."""
    leading, leading_scale = _terms(b)[0]
    for monomial, scale in _terms(a):
        if scale % leading_scale == 0 and Counter(leading) <= Counter(monomial):
            return _total([(_without(monomial, leading), scale // leading_scale)])
    return 0


def _without(monomial: _Monomial, factors: _Monomial) -> _Monomial:
    return tuple((Counter(monomial) - Counter(factors)).elements())


def _shared_factor(terms: Iterable[_Term]) -> _Factor | None:
    counts = Counter(factor for monomial, _ in terms for factor in dict.fromkeys(monomial))
    return next((factor for factor, count in counts.most_common(1) if count > 1), None)
