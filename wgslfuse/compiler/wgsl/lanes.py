"""A thread's lanes: the elements that it works on together, mostly four or eight."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from wgslfuse.compiler.wgsl.code import Code
from wgslfuse.compiler.wgsl.expr import Expr, Piece, joined, wgsl
from wgslfuse.compiler.wgsl.lines import Lines
from wgslfuse.compiler.wgsl.values import QUAD, Value
from wgslfuse.plan.elements import ElementType
from wgslfuse.symbolic.dynamic import Extent, always_le, is_dynamic, nominal
from wgslfuse.symbolic.index import ZERO, Index, Var


class Lanes:
    """Knows which variables differ from lane to lane, and so how an index does."""

    def __init__(self, count: int, code: Code) -> None:
        assert count in (4, 8, 16, 32), f"a thread cannot have {count} lanes"
        self.count = count
        self.quads = count // QUAD
        self._code = code
        self._lane = Var("lane", count)
        self._ramps: dict[Var, tuple[Index, Index]] = {}
        """Each one's first lane, and how far past that any lane lies."""
        self._scattered: dict[Var, Value] = {}
        self._lines: Lines | None = None

    @contextmanager
    def within_lines(self, known: Collection[Var]) -> Iterator[Lines]:
        """In the block, lanes are taken not to cross the end of a long line. Gives the test."""
        self._lines = Lines(self._lane, known)
        yield self._lines
        self._lines = None

    @property
    def is_within_lines(self) -> bool:
        return self._lines is not None

    def ramp(self, extent: Extent, first: Index, step: int = 1, run: int = 1) -> Var:
        """A position that is `first` in the first lane, and goes up by `step` in each other.

        With a `run`, so many lanes are consecutive before each step.
        """
        lane = self._lane.index
        past = lane // run * step + lane % run
        # Named by what it stands for, so that asking again gives the same variable.
        var = Var((first + past).wgsl, extent)
        self._ramps[var] = first, past
        return var

    def shared_out(
        self, extent: Extent, thread: Index, threads: int, start: Index | int, consecutive: bool
    ) -> Var:
        """A ramp, as `threads` share the positions from `start` on: in runs, or taking turns."""
        if consecutive:
            return self.ramp(extent, thread * self.count + start)
        return self.ramp(extent, thread + start, step=threads)

    def scattered(self, extent: Extent, positions: Value) -> Var:
        """A position that follows no rule from lane to lane."""
        positions = self._code.let(positions, "i")
        self._scattered[var := Var(positions.parts[0].text, extent)] = positions
        return var

    def is_scattered(self, index: Index) -> bool:
        return not index.variables.isdisjoint(self._scattered)

    def ramp_in(self, index: Index) -> Var:
        [var] = index.variables & (self._ramps.keys() | self._scattered.keys())
        return var

    def are_paired(self, index: Index) -> bool:
        """Whether its ramp goes in runs of lanes."""
        return any(
            len(self._ramps[ramp][1].terms) > 1 for ramp in index.variables & self._ramps.keys()
        )

    def reach(self, ramp: Var) -> int:
        """How many positions the lanes span."""
        return nominal(self._ramps[ramp][1].bounds[1]) + 1

    def uniform(self, index: Index) -> Index | None:
        """`index`, if it is the same in every lane."""
        by_lane = self._by_lane(index)
        return None if self._lane in by_lane.variables or self.is_scattered(index) else by_lane

    def consecutive(self, index: Index) -> Index | None:
        """`index` in the first lane, if it goes up by one in each other."""
        first = self._by_lane(index) - self._lane.index
        return None if self._lane in first.variables else first

    def is_a_word(self, index: Index) -> bool:
        """Whether it is consecutive, from a multiple of the lane count."""
        first = self.consecutive(index)
        return first is not None and first.is_multiple_of(self.count)

    def pattern(self, index: Index) -> tuple[Index, list[int]] | None:
        """The least of `index` over the lanes and how far past it each lies, if that is fixed."""
        if self.is_scattered(index):
            return None
        by_lane = self._by_lane(index)
        first, gaps = by_lane.substitute({self._lane: ZERO}), [0]
        for lane in range(1, self.count):
            gap = by_lane.substitute({self._lane: ZERO + lane}) - first
            if gap.terms or is_dynamic(gap.offset):
                return None
            gaps.append(nominal(gap.offset))
        return first + min(gaps), [gap - min(gaps) for gap in gaps]

    def each(self, index: Index) -> Value:
        """`index` in every lane."""
        ramp = self.ramp_in(index)
        if not (positions := self._scattered.get(ramp)):
            first, past = self._ramps[ramp]
            gaps = (past.substitute({self._lane: ZERO + lane}) for lane in range(self.count))
            positions = self._past(first, [nominal(gap.offset) for gap in gaps])
        if index == ramp.index:
            return positions
        indices = (renamed(index, ramp, name.text) for name in positions.parts)
        return self._code.let(Value.vector(ElementType.U32, indices), "i")

    def positions(self, index: Index) -> Value:
        """As `each`, in the cheapest form: one number, if the lanes agree."""
        if (shared := self.uniform(index)) is not None:
            return self._code.let(Value.scalar(ElementType.U32, shared), "i")
        return self._past(*pattern) if (pattern := self.pattern(index)) else self.each(index)

    def in_quads(self, constructor: str, lanes: Sequence[Piece]) -> list[Expr]:
        fours = (lanes[at : at + QUAD] for at in range(0, self.count, QUAD))
        return [wgsl("{}({})", constructor, joined(", ", four)) for four in fours]

    def below(self, index: Index, bound: Extent) -> Value:
        """`index < bound`: one `bool` if the lanes are sure to agree."""
        if (shared := self.uniform(index)) is not None:
            return less_than(shared, bound)
        first = self.consecutive(index)
        if first is not None and first.is_multiple_of(self.count) and bound % self.count == 0:
            return less_than(first, bound)
        if first is not None and self._lines and self._lines.keeps_to_one_side(first, bound):
            return less_than(first, bound)
        tests = (wgsl("{} < vec4u({})", quad, bound) for quad in self.each(index).parts)
        return self._code.let(Value.vector(ElementType.BOOL, tests), "live")

    def inside(self, index: Index, extent: Extent) -> Value | None:
        """Whether `index` is in `range(extent)`, or None if it always is. Below 0, a u32 wraps."""
        if index.within(extent):
            return None
        if self.uniform(index) is not None or not self.pattern(index):
            return self.below(index, extent)
        return self._each_inside(index, extent)

    def _each_inside(self, index: Index, extent: Extent) -> Value:
        first, gaps = self.pattern(index) or (ZERO, [])
        tests = [_is_inside(first + gap, extent) for gap in gaps]
        return self._code.let(Value.vector(ElementType.BOOL, self.in_quads("vec4", tests)), "live")

    def both(self, a: Value | None, b: Value | None) -> Value | None:
        """Of two masks."""
        if not (a and b):
            return a or b
        return self._code.let(
            a.select(Value.scalar(ElementType.BOOL, "false"), b, self.quads), "live"
        )

    def live(self, ramp: Var) -> Value | None:
        """The lanes in which `ramp` is within its extent, or None if it always is."""
        first, _ = self._ramps[ramp]
        if first.within(ramp.extent - self.reach(ramp) + 1):
            return None
        if self.consecutive(ramp.index) is None:  # Most lanes are then known to be in, or out.
            return self._each_inside(ramp.index, ramp.extent)
        return self.below(ramp.index, ramp.extent)

    def _past(self, first: Index, gaps: Sequence[int]) -> Value:
        quads = self.in_quads("vec4u", gaps)
        if first != ZERO:
            quads = [wgsl("{} + {}", first, quad) for quad in quads]
        return self._code.let(Value.vector(ElementType.U32, quads), "i")

    def _by_lane(self, index: Index) -> Index:
        values = {}
        for ramp in index.variables & self._ramps.keys():
            first, past = self._ramps[ramp]
            values[ramp] = first + past
        by_lane = index.substitute(values) if values else index
        return self._lines.straightened(by_lane) if self._lines else by_lane


def _is_inside(position: Index, extent: Extent) -> Piece:
    if position.within(extent):
        return "true"
    return "false" if always_le(extent, position.bounds[0]) else wgsl("{} < {}", position, extent)


def less_than(position: Piece, bound: Extent) -> Value:
    """For a position that is the same in every lane."""
    return Value.scalar(ElementType.BOOL, wgsl("{} < {}", position, bound))


def renamed(index: Index, var: Var, name: str) -> Index:
    return index.substitute({var: Var(name, var.extent).index})
