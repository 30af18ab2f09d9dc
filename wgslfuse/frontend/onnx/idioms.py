"""Rules that give a named op for what an exporter has spelled out."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.polynomial import Polynomial

from wgslfuse.frontend.onnx.matching import either_way, swaps_last_two, unscaled
from wgslfuse.frontend.onnx.rewriting import Rule
from wgslfuse.frontend.onnx.terms import Term, op, transposed_weight

_SAME_CONSTANT = 1e-5
"""Exporters round their constants, and some models write them with five digits."""
_DEEPEST_FORMULA = 6
_ROOT = math.sqrt(2 / math.pi)
_GELUS = {"erf": ("none", [0, math.sqrt(0.5)]), "tanh": ("tanh", [0, _ROOT, 0, _ROOT * 0.044715])}
"""By the function in each: its name, and the polynomial in x that the function is given."""


def _is_a_vector_for(term: Term, x: Term) -> bool:
    return term.op == "weight" and term.shape == x.shape[-1:]


def _linear(term: Term) -> Term | None:
    match term:
        case Term("matmul", [x, Term("weight") as weight]) if weight.rank == 2:
            return op("linear", x, transposed_weight(weight))
        case Term("matmul", [x, Term("transpose", [Term("weight") as weight]) as turned]):
            return op("linear", x, weight) if swaps_last_two(turned) else None
        case Term("reshape", [Term("linear", [Term("reshape", [x]), _, *bias]) as product]):
            # `Gemm` takes only matrices, so a batch is flattened before it and restored after.
            fits = term.shape[-1:] == product.shape[-1:] and all(b.rank < 2 for b in bias)
            depth = product.operands[0].shape[-1]
            return product.given(x=op("reshape", x, (*term.shape[:-1], depth))) if fits else None
    return None


def _with_weights(term: Term) -> Term | None:
    """A gain or a bias goes into the op that it follows."""
    for x, gain in either_way(term, "mul"):
        is_bare = x.arguments.keys() <= {"x", "eps"}
        if x.op in ("layer_norm", "rms_norm") and is_bare and _is_a_vector_for(gain, x):
            return x.given(weight=gain)
    for x, bias in either_way(term, "add"):
        is_bare = "bias" not in x.arguments
        if x.op in ("layer_norm", "linear") and is_bare and _is_a_vector_for(bias, x):
            return x.given(bias=bias)
    return None


def _row_mean_of(term: Term) -> Term | None:
    is_of_rows = term.op == "mean" and term.node.attrs["axis"] == (term.rank - 1,)
    return term.operands[0] if is_of_rows and term.node.attrs["keepdims"] else None


def _norm(term: Term) -> Term | None:
    pairs = [(x, y) for x, y in either_way(term, "mul") if y.op == "rsqrt"]
    if term.op == "div" and term.operands[1].op == "sqrt":
        pairs.append((term.operands[0], term.operands[1]))
    for x, root in pairs:
        for mean, eps in either_way(root.operands[0], "add"):
            if eps.constant is not None and _row_mean_of(mean) is op("square", x):
                if x.op == "sub" and _row_mean_of(x.operands[1]) is x.operands[0]:
                    return op("layer_norm", x.operands[0], eps=eps)
                return op("rms_norm", x, eps=eps)
    return None


def _polynomial(term: Term, x: Term, depth: int = _DEEPEST_FORMULA) -> Polynomial | None:
    if term is x or term.constant is not None:
        return Polynomial([0, 1] if term is x else [term.constant or 0])
    if not depth or term.op not in ("add", "mul", "div", "square", "pow"):
        return None
    parts = [p for part in term.operands if (p := _polynomial(part, x, depth - 1)) is not None]
    if len(parts) < len(term.operands):
        return None
    last = term.operands[-1].constant
    match term.op, parts:
        case "add", [a, b]:
            return a + b
        case "mul", [a, b]:
            return a * b
        case "div", [a, _] if last:
            return a / last
        case "square", [a]:
            return a * a
        case "pow", [a, _] if last == 3:
            return a * a * a
    return None


def _are_close(found: Sequence[float], wanted: Sequence[float]) -> bool:
    return len(found) == len(wanted) and np.allclose(found, wanted, _SAME_CONSTANT, atol=0)


def _activation(term: Term) -> Term | None:
    product, outer = unscaled(term)
    for left, right in either_way(product, "mul"):
        if right.op in ("sigmoid", "hardsigmoid") and right.operands[0] is left and outer == 1:
            return op("silu" if right.op == "sigmoid" else "hardswish", left)
        gate, gain = unscaled(right)
        for curve, one in either_way(gate, "add"):
            if curve.op not in _GELUS or one.constant != 1:
                continue
            approximate, wanted = _GELUS[curve.op]
            for x, half in ((left, 1.0), unscaled(left)):
                inner = _polynomial(curve.operands[0], x)
                if inner and _are_close([outer * gain * half, *inner.coef], [0.5, *wanted]):
                    return op("gelu", x, approximate)
    return None


RULES: tuple[Rule, ...] = _linear, _norm, _with_weights, _activation
