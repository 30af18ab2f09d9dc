"""Extents that are set at run time, and what can be proved of them.

A `Dynamic` is an `int` that keeps its formula, so shapes and strides are worked out by the same
code whether or not they are known.

- Arithmetic, `==` and `always_le` go by the formula. They hold for every value that the dims may
  take, so `n % 4 == 0` is a proof.
- `<`, `min`, `max`, `range` and `int` see the value at the size that is being built. That is right
  for choosing what is fastest, and never for what a kernel must get right.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product

from wgslfuse.plan.uniforms import Field
from wgslfuse.support.errors import LimitError
from wgslfuse.symbolic.rules import OPERATIONS, Operation, Rule, as_text, chained

# A product of sums grows exponentially as it is multiplied out, so formulas are bounded.
MAX_WRITTEN_WEIGHT = 512
"""Of an extent or a number in a spec. The addresses that are worked out from it weigh more."""
_MAX_WEIGHT = 8192
_TERM_WEIGHT = 4
_DIVISION_WEIGHT = 16


@dataclass(frozen=True)
class _Unsolved:
    """A `div`, `mod`, `min` or `max` that is no polynomial."""

    op: str
    a: int
    b: int


_Factor = Field | _Unsolved
_Monomial = tuple[_Factor, ...]
_Term = tuple[_Monomial, int]


class Dynamic(int):
    """A polynomial in dims, with its terms of highest degree first."""

    terms: tuple[_Term, ...]
    weight: int

    @staticmethod
    def of(dim: Field) -> int:
        return _total([((dim,), 1)])

    def __add__(self, other: int) -> int:
        return _total(self.terms + _terms(other)) if isinstance(other, int) else NotImplemented

    def __mul__(self, other: int) -> int:
        if not isinstance(other, int):
            return NotImplemented
        check_weight(len(self.terms) * len(_terms(other)))
        return _total((a + b, m * n) for (a, m), (b, n) in product(self.terms, _terms(other)))

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> int:
        return self * -1

    def __sub__(self, other: int) -> int:
        return self + -other

    def __rsub__(self, other: int) -> int:
        return -self + other

    def __divmod__(self, other: int) -> tuple[int, int]:
        return _divide(self, other)

    def __rdivmod__(self, other: int) -> tuple[int, int]:
        return _divide(other, self)

    def __floordiv__(self, other: int) -> int:
        return _divide(self, other)[0]

    def __rfloordiv__(self, other: int) -> int:
        return _divide(other, self)[0]

    def __mod__(self, other: int) -> int:
        return _divide(self, other)[1]

    def __rmod__(self, other: int) -> int:
        return _divide(other, self)[1]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dynamic) and self.terms == other.terms

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.terms)

    def __bool__(self) -> bool:
        return True

    def __str__(self) -> str:
        return as_text(rule_for(self))

    def __format__(self, _: str) -> str:
        return str(self)

    def __repr__(self) -> str:
        return as_text(rule_for(self, lambda dim: f"{dim.member}({dim.value} of {dim.largest})"))

    @cached_property
    def bounds(self) -> tuple[int, int]:
        """Each factor is its least value plus an excess, which shows that `a * b - a >= 0`."""
        expanded: dict[_Monomial, int] = defaultdict(int)
        for monomial, scale in self.terms:
            for picks in product((False, True), repeat=len(monomial)):
                pairs = list(zip(monomial, picks, strict=True))
                least = math.prod(_range(factor)[0] for factor, excess in pairs if not excess)
                expanded[tuple(factor for factor, excess in pairs if excess)] += scale * least
        low = high = expanded.pop((), 0)
        for monomial, scale in expanded.items():
            reach = scale * math.prod(most - least for least, most in map(_range, monomial))
            low, high = low + min(reach, 0), high + max(reach, 0)
        return low, high


def is_dynamic(*extents: int) -> bool:
    return Dynamic in map(type, extents)


def least(extent: int) -> int:
    return extent.bounds[0] if isinstance(extent, Dynamic) else extent


def most(extent: int) -> int:
    return extent.bounds[1] if isinstance(extent, Dynamic) else extent


def always_le(a: int, b: int) -> bool:
    return least(b - a) >= 0


def minimum(a: int, b: int) -> int:
    return a if always_le(a, b) else b if always_le(b, a) else _unsolved("min", a, b)


def maximum(a: int, b: int) -> int:
    return b if always_le(a, b) else a if always_le(b, a) else _unsolved("max", a, b)


def common_factor(a: int, b: int) -> int:
    """One that always divides both: the greatest, unless both are sums."""
    if not is_dynamic(a, b):
        return math.gcd(a, b)
    for candidate, other in ((a, b), (b, a)):
        if least(candidate) > 0 and other % candidate == 0:
            return candidate
    terms = _terms(a) + _terms(b)
    shared = reduce(Counter.__and__, (Counter(monomial) for monomial, _ in terms))
    factors = tuple(factor for factor in shared.elements() if _range(factor)[0] > 0)
    return _total([(factors, math.gcd(*(scale for _, scale in terms)))])


def long_division(a: int, b: int) -> tuple[int, int]:
    """`(whole, rest)` with `a == whole * b + rest`: `divmod`, as far as the formulas divide."""
    whole, rest = 0, a
    while is_dynamic(rest, b) and (step := _leading_quotient(rest, b)):
        whole, rest = whole + step, rest - step * b
    if not is_dynamic(rest, b):
        return whole + rest // b, rest % b
    return (whole - 1, rest + b) if _is_remainder(rest + b, b) else (whole, rest)


def u32(extent: int) -> str:
    """Its WGSL."""
    if not isinstance(extent, Dynamic):
        return f"{extent}u"
    return as_text(rule_for(extent, lambda dim: dim.wgsl), suffix="u", division="/")


def u32_operand(extent: int) -> str:
    """Its WGSL, fit to stand beside any operator."""
    return f"({text})" if " " in (text := u32(extent)) else text


def rule_for(extent: int, name: Callable[[Field], str] = lambda dim: dim.name) -> Rule:
    """With shared factors taken out of sums."""

    def of_factor(factor: _Factor) -> Rule:
        if isinstance(factor, Field):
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


def _terms(extent: int) -> tuple[_Term, ...]:
    return extent.terms if isinstance(extent, Dynamic) else (((), extent),)


def _total(terms: Iterable[_Term]) -> int:
    scales: dict[_Monomial, int] = defaultdict(int)
    for monomial, scale in terms:
        scales[tuple(sorted(monomial, key=repr)) if len(monomial) > 1 else monomial] += scale
    kept = [(monomial, scale) for monomial, scale in scales.items() if scale]
    check_weight(weight := sum(map(_weight, kept)))
    value = sum(scale * math.prod(map(_value, monomial)) for monomial, scale in kept)
    if not any(monomial for monomial, _ in kept):
        return value
    if len(kept) > 1:
        kept.sort(key=lambda term: (-len(term[0]), list(map(repr, term[0]))))
    total = Dynamic(value)
    total.terms, total.weight = tuple(kept), weight
    return total


def _weight(term: _Term) -> int:
    """The work of finding its bounds, which doubles with each factor, and of writing it out."""
    monomial, scale = term
    weight = _TERM_WEIGHT + (1 << len(monomial)) + scale.bit_length() // 32
    for factor in monomial:
        if isinstance(factor, _Unsolved):
            operands = [x for x in (factor.a, factor.b) if isinstance(x, Dynamic)]
            weight += _DIVISION_WEIGHT + sum(operand.weight for operand in operands)
    return weight


def check_weight(weight: int, limit: int = _MAX_WEIGHT) -> None:
    if weight > limit:
        raise LimitError(
            "a formula in dynamic dims is too large once it is multiplied out",
            hint="make fewer of the dims in it dynamic",
        )


def _unsolved(op: str, a: int, b: int) -> int:
    low, high = _range(factor := _Unsolved(op, a, b))
    return low if low == high else _total([((factor,), 1)])


def _value(factor: _Factor) -> int:
    if isinstance(factor, Field):
        return int(factor.value)
    return OPERATIONS[factor.op](int(factor.a), int(factor.b))


def _range(factor: _Factor) -> tuple[int, int]:
    if isinstance(factor, Field):
        assert factor.largest is not None
        return 1, factor.largest
    if factor.op == "mod":
        return 0, most(factor.b) - 1
    # A divisor is at least 1, even where its bounds cannot show that.
    floor = 1 if factor.op == "div" else -math.inf
    ends = [
        OPERATIONS[factor.op](a, int(max(b, floor)))
        for a in (least(factor.a), most(factor.a))
        for b in (least(factor.b), most(factor.b))
    ]
    return min(ends), max(ends)


def _divide(a: int, b: int) -> tuple[int, int]:
    whole, rest = long_division(a, b)
    if _is_remainder(rest, b):
        return whole, rest
    if least(rest) < 0:  # As a u32, it would wrap.
        whole, rest = 0, a
    return whole + _unsolved("div", rest, b), _unsolved("mod", rest, b)


def _is_remainder(rest: int, divisor: int) -> bool:
    return least(rest) >= 0 and always_le(rest + 1, divisor)


def _leading_quotient(a: int, b: int) -> int:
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
