"""How far a plan's outputs are from the reference."""

import math
from bisect import bisect_left
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from wgslfuse.bench.check import allowances
from wgslfuse.bench.check.allowances import Intervals, Outputs
from wgslfuse.bench.check.edges import around_edges
from wgslfuse.bench.check.error import max_error
from wgslfuse.bench.check.footprint import float64_bytes, reference_bytes
from wgslfuse.bench.check.ranges import range_warnings
from wgslfuse.compiler.ir.pins import view_sources
from wgslfuse.graph.graph import Graph, Output
from wgslfuse.graph.ops.integers import CAST
from wgslfuse.graph.reference import Rounded, Rounding, Use, evaluate
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.elements import ElementType
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import LimitError, WgslfuseError
from wgslfuse.support.host_memory import check_host_memory


class NotFiniteError(WgslfuseError):
    """The reference holds NaN or +inf, so there is nothing to compare with."""


@dataclass(frozen=True)
class Deviation:
    output: str
    error: float
    tolerance: float
    noise: float = 0
    """What `error` leaves out, since any evaluation in f32 may suffer it."""
    is_ill_conditioned: bool = False
    """Rounding the reference's own steps to f32 moves it past the tolerance too."""
    storage_fault: str | None = None
    """If the code is right, and a value does not fit where it is stored: which, and the remedy."""

    is_of_integers: bool = False
    where: str | None = None
    """In a model: the step and the kernel, in place of an output's name."""

    @property
    def gross_error(self) -> float:
        return self.error + self.noise

    @property
    def is_wrong(self) -> bool:
        return self.error > self.tolerance

    def __str__(self) -> str:
        fault = f"max_error {self.error:.2g}, above {self.tolerance:g}"
        if self.is_of_integers:
            fault = "integers that differ from the reference's"
        elif math.isinf(self.error):
            fault = "elements that are unwritten, not finite, or wrongly not 0"
        if self.storage_fault:
            fault += f", since {self.storage_fault}"
        elif self.is_ill_conditioned:
            fault += " (NumPy in f32 steps misses it too: set `range` or `tolerance`)"
        return f"{self.where or repr(self.output)} has {fault}"


class Reference:
    """What a graph must give on some inputs, where a plan stores `rounding`.

    `dtype` is the case's.
    """

    def __init__(
        self,
        graph: Graph,
        inputs: Mapping[str, Array],
        rounding: Rounding,
        dtype: DType,
        tolerance: float | None = None,
    ) -> None:
        graph = replace(graph, outputs=tuple(map(_with_its_cast, graph.outputs)))
        self._graph, self._inputs, self._rounding = graph, inputs, rounding
        self._evaluate = partial(evaluate, graph, inputs, rounding=rounding)
        coarsest = partial(default_tolerance, dtype, *graph.temporaries.values(), *graph.roundings)
        self._tolerances = {
            o.name: coarsest(o.dtype) if tolerance is None else tolerance for o in graph.results
        } | {result.name: 0 for result in graph.results if result.dtype.is_integer}
        check_host_memory(reference_bytes(graph), "the reference")
        self._expected = self._evaluate()
        self._is_undone_by_rounding = bool(rounding) and not _all_defined(self._expected)
        if self._is_undone_by_rounding:
            exact = self._evaluate(rounding={})
            self._expected = {
                name: np.where(_is_defined(values), values, exact[name])
                for name, values in self._expected.items()
            }
        for name, values in self._expected.items():
            if not _is_defined(values).all():
                raise NotFiniteError(
                    f"the reference for '{name}' is not finite on this data",
                    hint=_cause_of_undefined(inputs),
                )

    def range_warnings(self) -> list[str]:
        return list(range_warnings(self._graph, self._inputs, self._expected))

    def measure(self, outputs: Outputs) -> list[Deviation]:
        """One Deviation for each output, less what rounding alone could have done."""
        try:
            return self._beyond_rounding(outputs, self._expected, ())
        except (LimitError, MemoryError):  # With no room to look for an excuse, there is none.
            return self._deviations(outputs, self._expected)

    def compare(self, outputs: Outputs) -> list[Deviation]:
        """As `measure`, and with the cause of what is wrong, where one can be found."""
        found = self.measure(outputs)
        if not _any_wrong(found):
            return found
        with suppress(LimitError, MemoryError):  # It is wrong all the same.
            if cause := self._storage_fault(outputs):
                return [replace(deviation, storage_fault=cause) for deviation in found]
            floats = (node for node in self._graph.nodes() if node.element is ElementType.F32)
            steps: Rounding = {**dict.fromkeys(floats, DType.F32), **self._rounding}
            check_host_memory(reference_bytes(self._graph), "the reference")
            in_f32 = self._deviations(self._evaluate(rounding=steps), self._expected)
            pairs = zip(found, in_f32, strict=True)
            return [replace(deviation, is_ill_conditioned=own.is_wrong) for deviation, own in pairs]
        return found

    def _beyond_rounding(
        self, outputs: Outputs, expected: Outputs, saturating: Container[Rounded]
    ) -> list[Deviation]:
        """Each allowance takes more runs of the reference, so it is found only if it is needed."""
        found = self._deviations(outputs, expected)
        if not _any_wrong(found):
            return found
        held = allowances.COPIES * float64_bytes(output.node for output in self._graph.results)
        check_host_memory(held + reference_bytes(self._graph), "the reference")
        edges = around_edges(self._graph, self._inputs, self._rounding, saturating, expected)
        found = self._deviations(outputs, expected, edges)
        return self._beyond_noise(outputs, expected, saturating, edges, found)

    def _beyond_noise(
        self,
        outputs: Outputs,
        expected: Outputs,
        saturating: Container[Rounded],
        edges: Intervals,
        gross: list[Deviation],
    ) -> list[Deviation]:
        """`gross` is what `edges` leave."""
        if not _any_wrong(gross):
            return gross
        reaches = allowances.noise_reaches(partial(self._evaluate, saturating=saturating), expected)
        first = next(reaches)
        exact = self._evaluate(rounding={}) if self._rounding else expected
        floats = (result.name for result in self._graph.results if not result.dtype.is_integer)
        zeros = {name for name in floats if allowances.cancels_to_zero(exact[name], first[name])}
        limits = {
            name: allowances.noise_limit(values, self._tolerances[name])
            for name, values in expected.items()
        } | dict.fromkeys(zeros, np.array(np.inf))
        at_best = self._deviations(outputs, expected, allowances.widened(edges, limits))
        if _any_wrong(at_best):
            return gross
        for reach in chain([first], reaches):
            allowed = {name: np.minimum(reach[name], limit) for name, limit in limits.items()}
            found = self._deviations(outputs, expected, allowances.widened(edges, allowed))
            if not _any_wrong(found):
                break
        return [
            net if net.output in zeros else replace(net, noise=whole.error - net.error)
            for net, whole in zip(found, gross, strict=True)
        ]

    def _deviations(
        self, outputs: Outputs, expected: Outputs, intervals: Intervals | None = None
    ) -> list[Deviation]:
        return [
            Deviation(
                o.name,
                max_error(
                    outputs[o.name], expected[o.name], o.dtype, (intervals or {}).get(o.name)
                ),
                self._tolerances[o.name],
                is_of_integers=o.dtype.is_integer,
            )
            for o in self._graph.results
        ]

    def _storage_fault(self, outputs: Outputs) -> str | None:
        """If `outputs` are what the plan's stores would give: the first store that does harm."""
        rounding = self._rounding
        in_order: list[Rounded] = []
        for node in self._graph.nodes():
            in_order += [*(Use(node, operand) for operand in node.operands), node]
        stored = [n for n in in_order if n in rounding and _may_saturate(rounding[n])]
        if not stored:
            return None
        check_host_memory(reference_bytes(self._graph), "the reference")
        as_stored = self._evaluate(saturating=rounding)
        if not _any_wrong(self._deviations(as_stored, self._expected)):
            return None
        # What a store has made NaN or +inf has no right value.
        rounded = self._evaluate() if self._is_undone_by_rounding else as_stored
        defined = {
            name: _is_defined(as_stored[name]) & _is_defined(rounded[name]) for name in rounded
        }
        actual, expected = (
            {name: np.where(defined[name], values[name], 0) for name in defined}
            for values in (outputs, as_stored)
        )
        if _any_wrong(self._beyond_rounding(actual, expected, rounding)):
            return None

        def first_that(harms: Callable[[Sequence[Rounded]], bool]) -> Rounded:
            earlier = range(len(stored) - 1)
            return stored[bisect_left(earlier, True, key=lambda last: harms(stored[: last + 1]))]

        if self._is_undone_by_rounding:
            culprit = first_that(self._rounding_undoes)
            effect = "rounds to where a later step has no result"
        else:
            culprit = first_that(self._saturating_harms)
            effect = f"saturates at ±{rounding[culprit].storage.largest:g}"
        return describe_store(self._graph, culprit, rounding[culprit], effect)

    def _saturating_harms(self, nodes: Sequence[Rounded]) -> bool:
        return _any_wrong(self._deviations(self._evaluate(saturating=set(nodes)), self._expected))

    def _rounding_undoes(self, nodes: Sequence[Rounded]) -> bool:
        return not _all_defined(self._evaluate(rounding={n: self._rounding[n] for n in nodes}))


def default_tolerance(*dtypes: DType) -> float:
    return max(dtype.storage.tolerance for dtype in dtypes)


def _with_its_cast(output: Output) -> Output:
    """Storing a float as an integer is a step, which rounding may tip."""
    if not output.dtype.is_integer or output.node.element is ElementType.I32:
        return output
    return replace(output, node=CAST.node([output.node], {"dtype": output.dtype}))


def _may_saturate(dtype: DType) -> bool:
    return dtype.storage.saturates and not dtype.is_integer


def _any_wrong(deviations: list[Deviation]) -> bool:
    return any(deviation.is_wrong for deviation in deviations)


def _is_defined(values: Array) -> Array:
    """-inf is a result like any other."""
    return values < np.inf


def _all_defined(outputs: Outputs) -> bool:
    return all(_is_defined(values).all() for values in outputs.values())


def _cause_of_undefined(inputs: Mapping[str, Array]) -> str:
    if name := next((n for n, values in inputs.items() if not _is_defined(values).all()), None):
        return f"input '{name}' holds NaN or +inf"
    return "set `range` on seeded inputs, as in `x: {shape: [n], range: [0.1, 2]}`"


def describe_store(graph: Graph, rounded: Rounded, dtype: DType, effect: str) -> str:
    node, how = rounded, f"is stored as {dtype}"
    if isinstance(node, Use):
        how = f"is rounded to {dtype} for {graph.describe(node.reader)} on subgroup matrices"
        node = node.value
    sources = view_sources(graph)  # A pin on any view of a value pins that value.
    named = (n for n in (node, *sources) if n in graph.labels and sources[n] is sources[node])
    node = next(named, node)
    name = graph.labels.get(node)
    pin = f"`temporaries: {{{name or 'NAME'}: f32}}`"
    verb = "change it to" if node in graph.temporaries else "add"
    remedy = f"{verb} {pin}" if name else f"give it a name, and add {pin}"
    return f"{graph.describe(node)} {how}, and {effect}: {remedy}"
