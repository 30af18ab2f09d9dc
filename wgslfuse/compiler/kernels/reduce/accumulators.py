"""The running state of one reduction, as a thread goes over its share of a row."""

from collections.abc import Sequence

from wgslfuse.compiler.kernels.reduce.long_rows import EXP_SUM
from wgslfuse.compiler.kernels.reduce.teams import Masks, Team, folded
from wgslfuse.compiler.wgsl.values import Value
from wgslfuse.graph.formulas import builtin
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import Reduction
from wgslfuse.plan.dtypes import F32_MAX
from wgslfuse.plan.elements import ElementType


class Accumulator:
    def __init__(self, op: Reduction, type: ElementType, team: Team) -> None:
        self._op = op
        self._team = team
        self._held: Value | None = None
        if not team.schedule.is_resident:
            self._held = team.variable("running", op.identity, type)

    def add(self, values: Sequence[Value], masks: Masks) -> None:
        team, name = self._team, self._op.name
        partial = team.fold_in_thread(name, team.masked(values, masks, self._op.identity))
        if self._held is None:
            self._held = partial
            return
        pairs = zip(self._held.parts, partial.parts, strict=True)
        updated = Value(partial.type, tuple(folded(name, p) for p in pairs), partial.is_vector)
        team.emitter.code.assign(self._held, updated)

    def total(self) -> Value:
        assert self._held is not None
        return self._team.fold_in_team(self._op.name, self._held)


class ExpSumAccumulator:
    """Keeps the sum of `exp(x - peak)`, where `peak` is the greatest `x` so far."""

    _RESCALED = "{total} * exp({peak} - {new_peak})"

    def __init__(self, team: Team) -> None:
        self._team = team
        self._peak = team.variable("peak", -F32_MAX, ElementType.F32)
        self._total = team.variable("running", 0.0, ElementType.F32)

    def add(self, values: Sequence[Value], masks: Masks) -> None:
        team = self._team
        values = team.masked(values, masks, EXP_SUM.identity)
        new_peak = self._apply("max({a}, {b})", a=self._peak, b=team.fold_in_thread("max", values))
        terms = [self._apply("exp({x} - {peak})", x=value, peak=new_peak) for value in values]
        more = team.fold_in_thread("sum", terms)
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


def accumulator_for(node: Node, team: Team) -> Accumulator | ExpSumAccumulator:
    assert isinstance(node.op, Reduction)
    if node.op is EXP_SUM:
        return ExpSumAccumulator(team)
    return Accumulator(node.op, node.element, team)
