"""Reductions, searches and scans."""

import math
from collections.abc import Callable

from wgslfuse.frontend.onnx.terms import Term, make, op
from wgslfuse.frontend.onnx.translation import Site, Translation
from wgslfuse.graph.shape_rules import resolve_axis
from wgslfuse.support.errors import SpecError

_MAX_FACTORS = 64

Reduce = Callable[[str, Term], Term]
"""Applies one of a spec's reductions, on the node's axes."""


def _reduction(name: str, formula: Callable[[Reduce, Term], Term]) -> Translation:
    def translate(
        x: Term, axes: list[int] | None = None, *, keepdims: int, noop_with_empty_axes: int = 0
    ) -> Term:
        def reduce(spec_op: str, term: Term) -> Term:
            if not x.shape or (noop_with_empty_axes and not axes):
                return term
            chosen = sorted({resolve_axis(axis, x.shape) for axis in axes or range(x.rank)})
            if spec_op == "prod":
                return _product(term, chosen, keepdims)
            return op(spec_op, term, _as_written(chosen, x), bool(keepdims))

        return formula(reduce, x)

    return Translation(name, translate)


def _as_written(axes: list[int], x: Term) -> int | list[int]:
    """As a person would write them."""
    return axes if len(axes) > 1 else -1 if axes[0] == x.rank - 1 else axes[0]


def _product(x: Term, axes: list[int], keepdims: int) -> Term:
    for axis in reversed(axes):
        if not isinstance(count := x.shape[axis], int) or count > _MAX_FACTORS:
            raise SpecError(f"it takes axes of a fixed length, up to {_MAX_FACTORS}")
        first, *others = (x.along(axis, slice(i, i + 1) if keepdims else i) for i in range(count))
        x = math.prod(others, start=first)
    return x


def _search(name: str) -> Translation:
    def translate(x: Term, *, axis: int, keepdims: int, select_last_index: int = 0) -> Term:
        if not select_last_index:
            return op(name.lower(), x, axis, bool(keepdims))
        from_the_end = op(name.lower(), op("flip", x, axis), axis, bool(keepdims))
        return op("sub", x.shape[axis] - 1, from_the_end)

    return Translation(name, translate)


def _top_k(x: Term, k: int, *, axis: int, largest: int, sorted: int, site: Site) -> list[Term]:
    """Its results are sorted even where they need not be."""

    def in_order(term: Term) -> Term:
        return term if largest else op("bitwise_not" if site.dtype.is_integer else "neg", term)

    rows = in_order(op("transpose", x, axis, -1))
    values, indices = (make("topk", {"x": rows, "k": k}, part) for part in (0, 1))
    return [op("transpose", result, axis, -1) for result in (in_order(values), indices)]


def _cumsum(x: Term, axis: int, *, exclusive: int, reverse: int) -> Term:
    axis = resolve_axis(axis, x.shape)
    x = op("flip", x, axis) if reverse else x
    if exclusive:
        x = op("pad", x, [*[0, 0] * (x.rank - axis - 1), 1, -1])
    sums = op("cumsum", x, axis)
    return op("flip", sums, axis) if reverse else sums


TRANSLATIONS = (
    _reduction("ReduceSum", lambda reduce, x: reduce("sum", x)),
    _reduction("ReduceMean", lambda reduce, x: reduce("mean", x)),
    _reduction("ReduceMax", lambda reduce, x: reduce("max", x)),
    _reduction("ReduceMin", lambda reduce, x: reduce("min", x)),
    _reduction("ReduceProd", lambda reduce, x: reduce("prod", x)),
    _reduction("ReduceL1", lambda reduce, x: reduce("sum", op("abs", x))),
    _reduction("ReduceL2", lambda reduce, x: op("sqrt", reduce("sum", x * x))),
    _reduction("ReduceSumSquare", lambda reduce, x: reduce("sum", x * x)),
    _reduction("ReduceLogSum", lambda reduce, x: op("log", reduce("sum", x))),
    _reduction("ReduceLogSumExp", lambda reduce, x: reduce("logsumexp", x)),
    _search("ArgMax"),
    _search("ArgMin"),
    Translation("TopK", _top_k),
    Translation("CumSum", _cumsum),
    Translation("NegativeLogLikelihoodLoss"),
    Translation("SoftmaxCrossEntropyLoss"),
)
