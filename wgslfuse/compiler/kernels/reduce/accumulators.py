"""The running state of one reduction, as a thread goes over its share of a row."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

from wgslfuse.compiler.kernels.reduce.long_rows import EXP_SUM, MOMENTS
from wgslfuse.compiler.kernels.reduce.teams import Masks, Team, folded
from wgslfuse.compiler.wgsl.expr import wgsl
from wgslfuse.compiler.wgsl.values import Value, literal
from wgslfuse.graph.formulas import builtin, infix
from wgslfuse.graph.nodes import Node, Op
from wgslfuse.graph.op_kinds import Reduction
from wgslfuse.graph.ops import OPS
from wgslfuse.graph.ops.searching import ArgReduction
from wgslfuse.plan.dtypes import F32_MAX
from wgslfuse.plan.elements import ElementType
from wgslfuse.symbolic.index import ZERO, Index

_MAX = cast(Reduction, OPS["max"])
_ZERO, _LOWEST = (literal(number, ElementType.F32) for number in (0, -F32_MAX))
_TRUE, _FALSE = (Value.scalar(ElementType.BOOL, word) for word in ("true", "false"))


class Accumulator:
    def __init__(
        self, op: Reduction, type: ElementType, neutral: Callable[[], Value], team: Team
    ) -> None:
        """`neutral` gives a value that leaves the result as it is. That may take a load."""
        self._op = op
        self._neutral = neutral
        self._team = team
        self._held: Value | None = None
        self._is_empty: Value | None = None
        if team.schedule.is_resident:
            return
        self._held = team.variable("running", literal(op.identity or 0, type))
        if op.identity is None:
            # A flag, since a load ahead of the loop can double a kernel's time on NVIDIA.
            self._is_empty = team.emitter.code.var(_TRUE, "is_empty")

    def add(self, values: Sequence[Value], masks: Masks, _: Sequence[Index]) -> None:
        if any(masks):
            values = self._team.masked(values, masks, self._neutral())
        if self._team.schedule.deals and self._held and self._op.name == "sum":
            # With many sums in flight, one chain for each takes the fewest instructions.
            quads = [v.quad(quad) for v in values for quad in range(self._team.emitter.lanes.quads)]
            terms = [wgsl("{}.{}", quad, lane) for quad in quads for lane in "xyzw"]
            chain = Value.scalar(self._held.type, folded("sum", [*self._held.parts, *terms]))
            self._team.emitter.code.assign(self._held, chain)
            return
        self._join(self._team.fold_in_thread(self._op.name, values))

    def add_scaled(self, pairs: Sequence[tuple[Value, Value]], masks: Masks) -> None:
        """For a sum along rows, of terms and the one scale of each load."""
        team, sums = self._team, []
        for (terms, scale), live in zip(pairs, masks, strict=True):
            total = team.fold_in_thread("sum", [team.emitter.masked(terms, live)])
            scale = team.emitter.masked(scale, live and Value.scalar(live.type, live.first_lane))
            sums.append(wgsl("{} * {}", total.first_lane, scale.first_lane))
        self._join(team.emitter.code.let(Value.scalar(total.type, folded("sum", sums))))

    def _join(self, mine: Value) -> None:
        team, name = self._team, self._op.name
        if self._held is None:
            self._held = mine
            return
        pairs = zip(self._held.parts, mine.parts, strict=True)
        updated = Value(mine.type, tuple(folded(name, p) for p in pairs), mine.is_vector)
        if self._is_empty:
            updated = self._is_empty.select(updated, mine, team.emitter.lanes.quads)
        team.emitter.code.assign(self._held, updated)
        if self._is_empty:
            team.emitter.code.assign(self._is_empty, _FALSE)

    @property
    def partial(self) -> Value:
        """The thread's own."""
        assert self._held is not None
        return self._held

    def totals(self) -> list[Value]:
        return [self._team.fold_in_team(self._op.name, self.partial)]


class ExpSumAccumulator:
    """Keeps the maximum, and the sum of `exp(x - peak)`, where `peak` is that or else finite."""

    _RESCALED = "{total} * exp({peak} - {new_peak})"

    def __init__(self, first: Callable[[], Value], team: Team) -> None:
        self._first = first
        self._team = team
        self._maximum = Accumulator(_MAX, ElementType.F32, first, team)
        self._peak = team.variable("peak", _LOWEST)
        self._total = team.variable("running", _ZERO)

    def add(self, values: Sequence[Value], masks: Masks, cols: Sequence[Index]) -> None:
        team = self._team
        self._maximum.add(values, masks, cols)
        if any(masks):
            values = team.masked(values, masks, self._first())
        new_peak = self._apply("max({a}, {b})", a=self._peak, b=team.fold_in_thread("max", values))
        terms = [self._apply("exp({x} - {peak})", x=value, peak=new_peak) for value in values]
        more = team.fold_in_thread("sum", team.masked(terms, masks, _ZERO))
        state = {"total": self._total, "peak": self._peak}
        total = self._apply(self._RESCALED + " + {more}", **state, new_peak=new_peak, more=more)
        team.emitter.code.assign(self._total, total)
        team.emitter.code.assign(self._peak, new_peak)

    def totals(self) -> list[Value]:
        [maximum] = self._maximum.totals()
        peak = self._apply("max({a}, {b})", a=maximum, b=_LOWEST)
        mine = self._apply(self._RESCALED, total=self._total, peak=self._peak, new_peak=peak)
        return [maximum, self._team.fold_in_team("sum", mine)]

    def _apply(self, formula: str, **operands: Value) -> Value:
        return self._team.emitter.apply(builtin(formula), operands)


class MomentsAccumulator:
    """Keeps the sums of `x - pivot` and of its square. The pivot follows the mean so far."""

    def __init__(self, length: Value, team: Team) -> None:
        """`length` is that of the team's part of the row."""
        self._length = length
        self._team = team
        self._count = team.emitter.code.var(_ZERO, "count")
        names = "pivot", "deviations", "squares"
        self._pivot, self._deviations, self._squares = (team.variable(n, _ZERO) for n in names)

    def add(self, values: Sequence[Value], masks: Masks, _: Sequence[Index]) -> None:
        team, code = self._team, self._team.emitter.code
        count = self._apply("{count} + {more}", more=self._live_count(masks))
        total = team.fold_in_thread("sum", team.masked(values, masks, _ZERO))
        mean = "({count} * {pivot} + {total}) * (1.0 / max({new_count}, 1.0))"
        pivot = self._apply(mean, is_fenced=True, total=total, new_count=count)
        terms = [self._apply("{x} - {to}", is_fenced=True, x=x, to=pivot) for x in values]
        terms = team.masked(terms, masks, _ZERO)
        squares = [self._apply("{x} * {x}", x=term) for term in terms]
        sums = (team.fold_in_thread("sum", each) for each in (terms, squares))
        pairs = zip(self._moved_to(pivot), sums, strict=True)
        updated = [self._apply("{a} + {b}", a=a, b=b) for a, b in pairs]
        state = self._deviations, self._squares, self._pivot, self._count
        for variable, value in zip(state, (*updated, pivot, count), strict=True):
            code.assign(variable, value)

    def totals(self) -> list[Value]:
        fold = partial(self._team.fold_in_team, "sum")
        total = fold(self._apply("{count} * {pivot} + {deviations}"))
        pivot = self._apply("{total} / {length}", is_fenced=True, total=total, length=self._length)
        return [pivot, *map(fold, self._moved_to(pivot))]

    def _moved_to(self, pivot: Value) -> list[Value]:
        """The two sums, about another pivot."""
        shift = self._apply("{pivot} - {to}", is_fenced=True, to=pivot)
        moved = self._apply("{deviations} + {count} * {shift}", shift=shift)
        squares = "{squares} + {shift} * ({deviations} + {moved})"
        return [moved, self._apply(squares, shift=shift, moved=moved)]

    def _live_count(self, masks: Masks) -> Value:
        team = self._team
        lanes = team.emitter.lanes.count if team.schedule.rows.along else 1
        counts = [literal(lanes * masks.count(None), ElementType.F32).first_lane]
        for live in filter(None, masks):
            if live.is_vector:
                counts += (wgsl("dot(vec4f({}), vec4f(1.0))", quad) for quad in live.parts)
            else:
                counts.append(wgsl("select(0.0, {}, {})", f"{lanes}.0", live.first_lane))
        return Value.scalar(ElementType.F32, folded("sum", counts))

    def _apply(self, formula: str, is_fenced: bool = False, **operands: Value) -> Value:
        state = {"count": self._count, "pivot": self._pivot}
        state |= {"deviations": self._deviations, "squares": self._squares}
        named = {name: v for name, v in (state | operands).items() if f"{{{name}}}" in formula}
        return self._team.emitter.apply(infix(formula), named, is_fenced=is_fenced)


class ArgAccumulator:
    """Keeps the best value so far, and the first column that has it."""

    def __init__(self, node: Node, first: Callable[[], Value], start: Index, team: Team) -> None:
        assert isinstance(node.op, ArgReduction)
        self._extreme = node.op.extreme
        self._first = first
        self._start = start
        self._team = team
        self._last = team.emitter.integers(ZERO + (team.schedule.rows.length - 1))
        self._held: tuple[Value, Value] | None = None
        if not team.schedule.is_resident:  # A column below 0 stands for none.
            best = team.variable("best", literal(0, node.operands[0].element))
            self._held = best, team.variable("best_col", literal(-1, node.element))

    def add(self, values: Sequence[Value], masks: Masks, cols: Sequence[Index]) -> None:
        team, emitter = self._team, self._team.emitter
        places = list(map(emitter.integers, cols))
        if any(masks):
            values = team.masked(values, masks, self._first())
            places = team.masked(places, masks, emitter.integers(self._start))
        best = team.fold_in_thread(self._extreme, values)
        pairs = zip(values, places, strict=True)
        col = team.fold_in_thread("min", [self._if_equal(value, best, at) for value, at in pairs])
        if self._held is None:
            self._held = best, col
            return
        old, old_col = self._held
        beats = "({best} > {old})" if self._extreme == "max" else "({best} < {old})"
        test = "({old_col} < {zero}) | " + beats + " | (({best} == {old}) & ({col} < {old_col}))"
        known = {"old_col": old_col, "old": old, "best": best, "col": col}
        wins = emitter.apply(builtin(test), known, ElementType.BOOL)
        for variable, value in zip(self._held, (best, col), strict=True):
            emitter.code.assign(variable, wins.select(variable, value, emitter.lanes.quads))

    def totals(self) -> list[Value]:
        assert self._held is not None
        mine, col = self._held
        best = self._team.fold_in_team(self._extreme, mine)
        return [self._team.fold_in_team("min", self._if_equal(mine, best, col))]

    def _if_equal(self, a: Value, b: Value, col: Value) -> Value:
        """Else the last column, so that even a row of NaN gives one that is in range."""
        known = {"a": a, "b": b, "col": col, "last": self._last}
        choice = builtin("select({last}, {col}, ({a}) == ({b}))")
        return self._team.emitter.apply(choice, known, col.type)


AnyAccumulator = Accumulator | ExpSumAccumulator | MomentsAccumulator | ArgAccumulator


def accumulator_for(
    ops: Sequence[Op], node: Node, row: Index, start: Index, team: Team
) -> AnyAccumulator:
    """`start` is the team's first column. Counting that element twice changes no maximum."""
    op, walk = node.op, team.schedule.walk
    assert isinstance(op, Reduction)
    first = partial(team.emitter.value, node.operands[0], walk.rows.element(row, walk.col(start)))
    if EXP_SUM in ops:
        return ExpSumAccumulator(first, team)
    if ops == MOMENTS:
        length = wgsl("f32(min({}, {}))", walk.rows.span, ZERO + walk.rows.length - start)
        return MomentsAccumulator(Value.scalar(ElementType.F32, length), team)
    if isinstance(op, ArgReduction):
        return ArgAccumulator(node, first, walk.col(start), team)
    neutral = first if op.identity is None else partial(literal, op.identity, node.element)
    return Accumulator(op, node.element, neutral, team)


def found_together(node: Node, stage: Sequence[Node]) -> tuple[Op, ...]:
    """The ops whose results `totals` gives, for the accumulator of `node`."""
    assert node.op
    has_exp_sum = any(other.op is EXP_SUM and other.operands == node.operands for other in stage)
    if has_exp_sum and node.op in (_MAX, EXP_SUM):
        return _MAX, EXP_SUM
    return MOMENTS if node.op in MOMENTS else (node.op,)
