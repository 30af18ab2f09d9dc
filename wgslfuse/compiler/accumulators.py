"""The running state of one reduction, as a thread goes over its share of a row."""

from collections.abc import Sequence

from wgslfuse.compiler.code import Value
from wgslfuse.compiler.long_rows import EXP_SUM
from wgslfuse.compiler.teamwork import Masks, Teamwork, folded
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op import Reduction
from wgslfuse.plan.dtypes import F32_MAX


class Accumulator:
    def __init__(self, op: Reduction, teamwork: Teamwork) -> None:
        self._op = op
        self._teamwork = teamwork
        self._held: Value | None = None
        if not teamwork.schedule.is_resident:
            self._held = teamwork.variable("running", op.identity)

    def add(self, values: Sequence[Value], masks: Masks) -> None:
        teamwork, name = self._teamwork, self._op.name
        partial = teamwork.in_thread(name, teamwork.masked(values, masks, self._op.identity))
        if self._held is None:
            self._held = partial
            return
        pairs = zip(self._held.parts, partial.parts, strict=True)
        updated = Value(tuple(folded(name, pair) for pair in pairs), partial.is_vector)
        teamwork.emitter.code.assign(self._held, updated)

    def total(self) -> Value:
        assert self._held is not None
        return self._teamwork.in_team(self._op.name, self._held)


class ExpSumAccumulator:
    """Keeps the sum of `exp(x - peak)`, where `peak` is the greatest `x` so far."""

    _RESCALED = "{total} * exp({peak} - {new_peak})"

    def __init__(self, teamwork: Teamwork) -> None:
        self._teamwork = teamwork
        self._peak = teamwork.variable("peak", -F32_MAX)
        self._total = teamwork.variable("running", 0.0)

    def add(self, values: Sequence[Value], masks: Masks) -> None:
        teamwork, emitter = self._teamwork, self._teamwork.emitter
        values = teamwork.masked(values, masks, EXP_SUM.identity)
        new_peak = emitter.apply("max({a}, {b})", a=self._peak, b=teamwork.in_thread("max", values))
        terms = [emitter.apply("exp({x} - {peak})", x=value, peak=new_peak) for value in values]
        more = teamwork.in_thread("sum", terms)
        total = emitter.apply(
            self._RESCALED + " + {more}",
            total=self._total,
            peak=self._peak,
            new_peak=new_peak,
            more=more,
        )
        emitter.code.assign(self._total, total)
        emitter.code.assign(self._peak, new_peak)

    def total(self) -> Value:
        teamwork = self._teamwork
        peak = teamwork.in_team("max", self._peak)
        mine = teamwork.emitter.apply(
            self._RESCALED, total=self._total, peak=self._peak, new_peak=peak
        )
        return teamwork.in_team("sum", mine)


def accumulator_for(node: Node, teamwork: Teamwork) -> Accumulator | ExpSumAccumulator:
    assert isinstance(node.op, Reduction)
    return ExpSumAccumulator(teamwork) if node.op is EXP_SUM else Accumulator(node.op, teamwork)
