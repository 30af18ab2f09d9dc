"""A thread's lanes: the four or eight elements that it works on together."""

from wgslfuse.compiler.code import QUAD, Code, Value
from wgslfuse.symbolic.dynamic import always_le, is_dynamic, u32
from wgslfuse.symbolic.index import Index, Var


class Lanes:
    """Knows which variables differ from lane to lane, and so how an index does."""

    def __init__(self, count: int, code: Code) -> None:
        self.count = count
        self.quads = count // QUAD
        self._code = code
        self._lane = Var("lane", count)
        self._spread: dict[Var, tuple[Index, int]] = {}

    def spread(self, extent: int, first: Index, step: int = 1) -> Var:
        """A position that is `first` in the first lane, and goes up by `step` in each other."""
        # Named by what it stands for, so that asking again gives the same variable.
        var = Var(f"{first} by {step}", extent)
        self._spread[var] = first, step
        return var

    def position_in(self, index: Index) -> Var:
        [var] = index.variables & self._spread.keys()
        return var

    def reach(self, var: Var) -> int:
        """How many positions the lanes span."""
        return (self.count - 1) * self._spread[var][1] + 1

    def uniform(self, index: Index) -> Index | None:
        """`index`, if it is the same in every lane."""
        by_lane = self._by_lane(index)
        return None if self._lane in by_lane.variables else by_lane

    def consecutive(self, index: Index) -> Index | None:
        """`index` in the first lane, if it goes up by one in each other."""
        first = self._by_lane(index) - self._lane.index
        return None if self._lane in first.variables else first

    def pattern(self, index: Index) -> tuple[Index, list[int]] | None:
        """The least of `index` over the lanes and how far past it each lies, if that is fixed."""
        by_lane = self._by_lane(index)
        each = [by_lane.substitute({self._lane: Index((), lane)}) for lane in range(self.count)]
        gaps = [address - each[0] for address in each]
        if any(gap.terms or is_dynamic(gap.offset) for gap in gaps):
            return None
        lowest = min(gap.offset for gap in gaps)
        return each[0] + lowest, [gap.offset - lowest for gap in gaps]

    def each(self, index: Index) -> tuple[str, ...]:
        """`index` in every lane, as `vec4u`s."""
        var = self.position_in(index)
        first, step = self._spread[var]
        start = "" if first == Index() else f"{first} + "
        offsets = [f"{lane * step}u" for lane in range(self.count)]
        quads = [", ".join(offsets[at : at + QUAD]) for at in range(0, self.count, QUAD)]
        positions = self._code.let_each([f"{start}vec4u({quad})" for quad in quads], "i")
        if index == var.index:
            return positions
        return self._code.let_each([str(renamed(index, var, name)) for name in positions], "i")

    def below(self, index: Index, bound: int) -> Value:
        """`index < bound`: one `bool` if the lanes are sure to agree."""
        by_lane = self._by_lane(index)
        if self._lane not in by_lane.variables:
            return Value.scalar(f"{by_lane} < {u32(bound)}")
        first = self.consecutive(index)
        if first is not None and first.is_multiple_of(self.count) and bound % self.count == 0:
            return Value.scalar(f"{first} < {u32(bound)}")
        tests = [f"{quad} < vec4u({u32(bound)})" for quad in self.each(index)]
        return Value(self._code.let_each(tests, "live"), is_vector=True)

    def inside(self, index: Index, extent: int) -> Value | None:
        """Whether `index` is in `range(extent)`, or None if it always is. Below 0, a u32 wraps."""
        if index.within(extent):
            return None
        if (first := self.consecutive(index)) is None:
            return self.below(index, extent)
        positions = [first + lane for lane in range(self.count)]
        tests = ["true" if at.within(extent) else f"{at} < {u32(extent)}" for at in positions]
        quads = [f"vec4({', '.join(tests[at : at + QUAD])})" for at in range(0, self.count, QUAD)]
        return Value(self._code.let_each(quads, "live"), is_vector=True)

    def live(self, var: Var) -> Value | None:
        """The lanes in which `var` is within its extent, or None if it always is."""
        first, _ = self._spread[var]
        if always_le(first.bounds[1] + self.reach(var), var.extent):
            return None
        return self.below(var.index, var.extent)

    def _by_lane(self, index: Index) -> Index:
        values = {}
        for var in index.variables & self._spread.keys():
            first, step = self._spread[var]
            values[var] = first + self._lane.index * step
        return index.substitute(values) if values else index


def renamed(index: Index, var: Var, name: str) -> Index:
    return index.substitute({var: Var(name, var.extent).index})
