"""Rules that give `attention` for its spelled-out form, and the cheapest mask that is the same.

What they miss still reaches the same kernels, since the compiler looks for that form too.
"""

import math
from collections.abc import Iterator

import numpy as np

from wgslfuse.frontend.onnx.matching import (
    counted,
    either_way,
    swaps_last_two,
    unexpanded,
    unscaled,
)
from wgslfuse.frontend.onnx.rewriting import Rule
from wgslfuse.frontend.onnx.terms import Term, op
from wgslfuse.frontend.onnx.values import shortest
from wgslfuse.graph.promotion import I32

_SWALLOWING = -1e30
"""Beside any key that is seen, one with a score this low has a weight of exactly 0."""


def _softmax_of_masked_rows(term: Term) -> Term | None:
    """Exporters put zeros in place of their NaN. A spec's softmax gives those by itself."""
    match term:
        case Term("where", [is_masked, zero, Term("softmax", [scores]) as weights]):
            if zero.constant != 0 or weights.node.attrs["axis"] != (weights.rank - 1,):
                return None
            if is_masked is op("isnan", weights):
                return weights
            match is_masked:
                case Term("eq", [Term("max", [bias]) as peak, low]) if low.constant == -math.inf:
                    is_added = scores.op == "add" and unexpanded(bias) in scores.operands
                    return weights if is_added and peak is op("max", bias, -1, True) else None
    return None


def _attention(term: Term) -> Term | None:
    match term:
        case Term("matmul", [Term("cast", [Term("softmax") as weights]) as rounded, v]):
            # A model of halves rounds them so. A kernel may, and need not.
            return weights @ v if rounded.arguments["dtype"] in ("f16", "bf16") else None
        case Term("matmul", [Term("softmax", [scores]) as weights, v]):
            if weights.node.attrs["axis"] != (weights.rank - 1,):
                return None
        case _:
            return None
    scores, mask = _unmasked(scores) or (scores, None)
    for scaled, *bias in ([scores], *either_way(scores, "add")):
        product, scale = unscaled(scaled)
        if product.op == "matmul":
            (q, q_scale), (keys, k_scale) = map(unscaled, product.operands)
            k, more = (
                unscaled(keys.operands[0]) if swaps_last_two(keys) else (op("transpose", keys), 1)
            )
            if _unrepeated(k).shape[:-1] == _unrepeated(v).shape[:-1]:
                k, v = _unrepeated(k), _unrepeated(v)
            scale *= q_scale * k_scale * more
            named = op("attention", q, k, v, mask, *bias, scale=_unless_usual(scale, q))
            return named if named.shape == term.shape else None
    return None


def _unmasked(scores: Term) -> tuple[Term, Term] | None:
    """What they are where a query sees a key, and the mask."""
    if scores.op == "where":
        condition, a, b = scores.operands
        for seen, kept, hidden in ((condition, a, b), (_opposite(condition), b, a)):
            low = hidden.constant or 0
            if low == -math.inf or (low < _SWALLOWING and _is_causal(seen)):
                return kept, seen
    return None


def _opposite(condition: Term) -> Term:
    has_no_nan = condition.node.element is I32
    others = {"eq": "ne"} | ({"gt": "le", "lt": "ge"} if has_no_nan else {})
    if condition.op in others:
        return op(others[condition.op], *condition.operands)
    return op("bitwise_not", condition)


def _unless_usual(scale: float, q: Term) -> float | None:
    depth = q.shape[-1]
    is_usual = isinstance(depth, int) and math.isclose(scale, depth**-0.5, rel_tol=1e-6)
    return None if is_usual else shortest(scale)


def _unrepeated(heads: Term) -> Term:
    """Keys or values, before they were repeated for each query head that shares them."""
    match heads:
        case Term("reshape", [Term("expand", [Term("reshape", [x]) as apart]) as copies]):
            alike = apart.shape == (*x.shape[:-2], 1, *x.shape[-2:])
            others = (heads.shape[:-3], heads.shape[-2:]) == (x.shape[:-3], x.shape[-2:])
            if alike and others and copies.shape[:-3] == x.shape[:-2]:
                return x
    return heads


def _cheaper_mask(term: Term) -> Term | None:
    """A mask for a bias that only hides; and `causal`, which skips tiles, for a triangle."""
    if term.op != "attention" or "causal" in term.arguments:
        return None
    if mask := term.arguments.get("mask"):
        for triangle, *rest in ([mask], *either_way(mask, "bitwise_and")):
            if _is_causal(triangle) and all(other.node.is_logical for other in rest):
                return term.given(mask=rest[0] if rest else None, causal=True)
    elif (bias := term.arguments.get("bias")) and (found := _unmasked(_matrices_of(bias))):
        kept, seen = found
        return term.given(mask=seen, bias=None) if kept.constant == 0 else None
    return None


def _matrices_of(term: Term) -> Term:
    """Less any view that only repeats one matrix."""
    while term.op in ("reshape", "expand") and _is_one_matrix(x := term.operands[0], term):
        term = x
    return term


def _is_one_matrix(x: Term, view: Term) -> bool:
    return x.shape[-2:] == view.shape[-2:] and x.node.size == math.prod(x.shape[-2:])


def _is_causal(mask: Term) -> bool:
    """Whether it is square, and not 0 just on and below its diagonal."""
    mask = _matrices_of(mask)
    if mask.rank < 2 or (side := mask.shape[-1]) != mask.shape[-2] or side == 1:
        return False
    match mask:
        case Term("le", [cols, rows]) | Term("ge", [rows, cols]):
            return counted(cols) == counted(rows) == cols.shape[-1] and rows.shape[-2:] == (side, 1)
        case Term("ne", [x, zero]) if zero.constant == 0:
            return _is_causal(x)
        case Term("cast", [x]) if mask.node.is_logical:
            return _is_causal(x)
        case Term("tril", [x]):
            return bool(unexpanded(x).constant)
        case Term("index", [x]):
            return all(_starts(mask.arguments["key"])) and _is_causal(x)
        case Term("weight"):
            array = mask.arguments["array"]
            return bool(((array != 0) == np.tri(array.shape[-1], dtype=bool)).all())
    return False


def _starts(key: tuple[object, ...]) -> Iterator[bool]:
    """Whether each pick keeps its axis from the first element on."""
    return (isinstance(pick, slice) and pick == slice(pick.stop) for pick in key)


RULES: tuple[Rule, ...] = _softmax_of_masked_rows, _attention, _cheaper_mask
