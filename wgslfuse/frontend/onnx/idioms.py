"""Rules that give a named op for what an exporter has spelled out."""

import math
from collections.abc import Iterator, Sequence

from numpy.polynomial import Polynomial

from wgslfuse.frontend.onnx.rewriting import Rule
from wgslfuse.frontend.onnx.simplifying import swaps_last_two
from wgslfuse.frontend.onnx.terms import Term, op, transposed_weight
from wgslfuse.frontend.onnx.values import shortest

_SAME_CONSTANT = 1e-5
"""Exporters round their constants, and some models write them with five digits."""
_DEEPEST_FORMULA = 6
_ROOT = math.sqrt(2 / math.pi)
_GELUS = {"erf": ("none", [0, math.sqrt(0.5)]), "tanh": ("tanh", [0, _ROOT, 0, _ROOT * 0.044715])}
"""By the function in each: its name, and the polynomial in x that the function is given."""


def _either_way(term: Term, name: str) -> Iterator[Sequence[Term]]:
    if term.op == name:
        yield from (term.operands, term.operands[::-1])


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
    for x, gain in _either_way(term, "mul"):
        is_bare = x.arguments.keys() <= {"x", "eps"}
        if x.op in ("layer_norm", "rms_norm") and is_bare and _is_a_vector_for(gain, x):
            return x.given(weight=gain)
    for x, bias in _either_way(term, "add"):
        is_bare = "bias" not in x.arguments
        if x.op in ("layer_norm", "linear") and is_bare and _is_a_vector_for(bias, x):
            return x.given(bias=bias)
    return None


def _row_mean_of(term: Term) -> Term | None:
    is_of_rows = term.op == "mean" and term.node.attrs["axis"] == (term.rank - 1,)
    return term.operands[0] if is_of_rows and term.node.attrs["keepdims"] else None


def _norm(term: Term) -> Term | None:
    pairs = [(x, y) for x, y in _either_way(term, "mul") if y.op == "rsqrt"]
    if term.op == "div" and term.operands[1].op == "sqrt":
        pairs.append((term.operands[0], term.operands[1]))
    for x, root in pairs:
        for mean, eps in _either_way(root.operands[0], "add"):
            if eps.constant is not None and _row_mean_of(mean) is op("square", x):
                is_centred = x.op == "sub" and _row_mean_of(x.operands[1]) is x.operands[0]
                return (
                    op("layer_norm", x.operands[0], eps=eps)
                    if is_centred
                    else op("rms_norm", x, eps=eps)
                )
    return None


def _unscaled(term: Term) -> tuple[Term, float]:
    """Less the numbers that multiply it, and their product."""
    factor = 1.0
    while True:
        match term:
            case Term("mul", [x, y]) if y.constant:
                term, factor = x, factor * y.constant
            case Term("mul", [y, x]) if y.constant:
                term, factor = x, factor * y.constant
            case Term("div", [x, y]) if y.constant:
                term, factor = x, factor / y.constant
            case _:
                return term, factor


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
    pairs = zip(found, wanted, strict=False)
    return len(found) == len(wanted) and all(
        math.isclose(*p, rel_tol=_SAME_CONSTANT) for p in pairs
    )


def _activation(term: Term) -> Term | None:
    product, outer = _unscaled(term)
    for left, right in _either_way(product, "mul"):
        if right.op in ("sigmoid", "hardsigmoid") and right.operands[0] is left and outer == 1:
            return op("silu" if right.op == "sigmoid" else "hardswish", left)
        gate, gain = _unscaled(right)
        for curve, one in _either_way(gate, "add"):
            if curve.op not in _GELUS or one.constant != 1:
                continue
            approximate, wanted = _GELUS[curve.op]
            for x, half in ((left, 1.0), _unscaled(left)):
                inner = _polynomial(curve.operands[0], x)
                if inner and _are_close([outer * gain * half, *inner.coef], [0.5, *wanted]):
                    return op("gelu", x, approximate)
    return None


def _softmax_of_masked_rows(term: Term) -> Term | None:
    """PyTorch turns their NaN into 0, which a spec's softmax gives by itself."""
    match term:
        case Term("where", [Term("isnan", [tested]), zero, Term("softmax") as weights]):
            return weights if tested is weights and zero.constant == 0 else None
    return None


def _unrepeated(heads: Term) -> Term:
    """Keys or values, before they were repeated for each query head that shares them."""
    match heads:
        case Term("reshape", [Term("expand", [Term("reshape", [x]) as apart]) as copies]):
            alike = apart.shape == (*x.shape[:-2], 1, *x.shape[-2:])
            others = (heads.shape[:-3], heads.shape[-2:]) == (x.shape[:-3], x.shape[-2:])
            if alike and others and copies.shape[:-3] == x.shape[:-2]:
                return x
    return heads


def _attention(term: Term) -> Term | None:
    """What this misses still reaches the same kernels, since the compiler looks for it too."""
    if term.op != "matmul" or (weights := term.operands[0]).op != "softmax":
        return None
    if weights.node.attrs["axis"] != (weights.rank - 1,):
        return None
    scores, mask = weights.operands[0], None
    match scores:
        case Term("where", [seen, x, hidden]) if hidden.constant == -math.inf:
            scores, mask = x, seen
        case Term("where", [unseen, hidden, x]) if hidden.constant == -math.inf:
            scores, mask = x, op("bitwise_not", unseen)
    for scaled, *bias in ([scores], *_either_way(scores, "add")):
        product, scale = _unscaled(scaled)
        if product.op == "matmul":
            (q, q_scale), (keys, k_scale) = map(_unscaled, product.operands)
            k, v = op("transpose", keys), term.operands[1]
            if swaps_last_two(keys):
                k, more = _unscaled(keys.operands[0])
                k_scale *= more
            if _unrepeated(k).shape[:-1] == _unrepeated(v).shape[:-1]:
                k, v = _unrepeated(k), _unrepeated(v)
            named = op(
                "attention", q, k, v, mask, *bias, scale=_scale(scale * q_scale * k_scale, q)
            )
            return named if named.shape == term.shape else None
    return None


def _mask_for_bias(term: Term) -> Term | None:
    match term.op, term.arguments.get("bias"):
        case "attention", Term("where", [seen, zero, hidden]) if "mask" not in term.arguments:
            if (zero.constant, hidden.constant) == (0, -math.inf):
                return term.given(mask=seen, bias=None)
    return None


def _scale(scale: float, q: Term) -> float | None:
    """None for the usual one."""
    is_usual = isinstance(depth := q.shape[-1], int) and math.isclose(
        scale, depth**-0.5, rel_tol=1e-6
    )
    return None if is_usual else shortest(scale)


RULES: tuple[Rule, ...] = (
    *(
        _linear,
        _norm,
        _with_weights,
        _activation,
    ),
    *(_softmax_of_masked_rows, _attention, _mask_for_bias),
)
