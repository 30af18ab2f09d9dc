"""The running state of one reduction, as a thread goes over its share of a row."""

from collections.abc import Callable, Sequence
from functools import partial

from wgslfuse.compiler.kernels.reduce.long_rows import EXP_SUM
from wgslfuse.compiler.kernels.reduce.teams import Masks, Team, folded
from wgslfuse.compiler.wgsl.values import Value, literal
from wgslfuse.graph.formulas import builtin
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import Reduction
from wgslfuse.plan.dtypes import F32_MAX
from wgslfuse.plan.elements import ElementType
from wgslfuse.symbolic.index import Index

_ZERO, _LOWEST = (literal(number, ElementType.F32) for number in (0, -F32_MAX))
_TRUE, _FALSE = (Value.scalar(ElementType.BOOL, word) for word in ("true", "false"))


class Accumulator:
    def __init__(self, op: Reduction, neutral: Callable[[], Value], team: Team) -> None:
        """`neutral` gives a value that leaves the result as it is. That may take a load."""
        self._op = op
        self._neutral = neutral
        self._team = team
        self._held: Value | None = None
        self._is_empty: Value | None = None
        if team.schedule.is_resident:
            return
        self._held = team.variable("running", _ZERO if op.identity is None else neutral())
        if op.identity is None:
            # A flag, since a load ahead of the loop can double a kernel's time on NVIDIA.
            self._is_empty = team.emitter.code.var(_TRUE, "is_empty")

    def add(self, values: Sequence[Value], masks: Masks) -> None:
        team, name = self._team, self._op.name
        if any(masks):
            values = team.masked(values, masks, self._neutral())
        mine = team.fold_in_thread(name, values)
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

    def total(self) -> Value:
        assert self._held is not None
        return self._team.fold_in_team(self._op.name, self._held)


class ExpSumAccumulator:
    """Keeps the sum of `exp(x - peak)`, where `peak` is the greatest `x` so far."""

    _RESCALED = "{total} * exp({peak} - {new_peak})"

    def __init__(self, first: Callable[[], Value], team: Team) -> None:
        self._first = first
        self._team = team
        self._peak = team.variable("peak", _LOWEST)
        self._total = team.variable("running", _ZERO)

    def add(self, values: Sequence[Value], masks: Masks) -> None:
        team = self._team
        if any(masks):
            values = team.masked(values, masks, self._first())
        new_peak = self._apply("max({a}, {b})", a=self._peak, b=team.fold_in_thread("max", values))
        terms = [self._apply("exp({x} - {peak})", x=value, peak=new_peak) for value in values]
        more = team.fold_in_thread("sum", team.masked(terms, masks, _ZERO))
        state = {"total": self._total, "peak": self._peak}
        total = self._apply(self._RESCALED + " + {more}", **state, new_peak=new_peak, more=more)
        team.emitter.code.assign(self._total, total)
        team.emitter.code.assign(self._peak, new_peak)

    def total(self) -> Value:
        peak = self._team.fold_in_team("max", self._peak)
        mine = self._apply(self._RESCALED, total=self._total, peak=self._peak, new_peak=peak)
        return self._team.fold_in_team("sum", mine)

    def _apply(self, formula: str, **operands: Value) -> Value:
        return self._team.emitter.apply(builtin(formula), operands)


def accumulator_for(node: Node, first: Index, team: Team) -> Accumulator | ExpSumAccumulator:
    """`first` is where the team's row starts. Counting that element twice changes no maximum."""
    op = node.op
    assert isinstance(op, Reduction)
    first_element = partial(team.emitter.value, node.operands[0], first)
    if op is EXP_SUM:
        return ExpSumAccumulator(first_element, team)
    if op.identity is None:
        return Accumulator(op, first_element, team)
    return Accumulator(op, partial(literal, op.identity, node.element), team)
