"""Addresses for lanes that lie in one line of a tensor: a run of its last axis.

Where lines are no whole number of words, a few threads' lanes cross the end of one, and so each
lane needs an address of its own. All other threads can load words, after a test that they may.
"""

from collections.abc import Collection

from wgslfuse.compiler.wgsl.expr import Expr, joined, wgsl
from wgslfuse.symbolic.dynamic import Extent, is_dynamic, lower_bound, nominal
from wgslfuse.symbolic.index import ZERO, Atom, Index, Quotient, Var

SHORTEST_LINE = 256
"""In shorter ones, every subgroup has a thread that crosses, and would run both kinds of code."""


class Lines:
    def __init__(self, lane: Var, known: Collection[Var]) -> None:
        """The test may name only the `known` variables."""
        self._lane = lane
        self._known = {lane, *known}
        self._tests: dict[Expr, None] = {}
        self._straightened: dict[Index, Index] = {}

    @property
    def test(self) -> Expr | None:
        """Whether all that was assumed holds for a thread."""
        return joined(" && ", self._tests) if self._tests else None

    def straightened(self, index: Index) -> Index:
        """With the lane taken out of each quotient and remainder by a line's length."""
        if self._lane not in index.variables:
            return index
        if index not in self._straightened:
            terms = (self._atom(atom) * scale for atom, scale in index.terms)
            self._straightened[index] = sum(terms, ZERO + index.offset)
        return self._straightened[index]

    def keeps_to_one_side(self, first: Index, bound: Extent) -> bool:
        """Assumes that lanes from `first` on are all below `bound` or all past it, if it may."""
        if may := _is_long(bound) and self._can_test(first):
            test = wgsl("({0} >= {1} || {2} <= {1})", first, bound, first + self._lane.extent)
            self._tests[test] = None
        return may

    def _atom(self, atom: Atom) -> Index:
        if isinstance(atom, Var):
            return atom.index
        of, is_quotient = self.straightened(atom.of), isinstance(atom, Quotient)
        first = of.substitute({self._lane: ZERO})
        past = of - first
        is_steady = past.variables == {self._lane} and lower_bound(past.bounds[0]) >= 0
        # A divisor may be a line's length over a factor of the lane count.
        pace = nominal(self._lane.extent) // (nominal(past.bounds[1]) + 1) if is_steady else 0
        if not (pace and _is_long(atom.by * pace) and self._can_test(first)):
            return of // atom.by if is_quotient else of % atom.by
        self._tests[wgsl("{} < {}", first % atom.by + past.bounds[1], atom.by)] = None
        return first // atom.by if is_quotient else first % atom.by + past

    def _can_test(self, first: Index) -> bool:
        return first.variables <= self._known and lower_bound(first.bounds[0]) >= 0


def _is_long(length: Extent) -> bool:
    return is_dynamic(length) or nominal(length) >= SHORTEST_LINE
