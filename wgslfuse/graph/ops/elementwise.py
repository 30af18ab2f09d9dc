"""The elementwise ops. One record here is all that a new one needs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from wgslfuse.graph.formulas import (
    COSTLY,
    Formula,
    bounded,
    builtin,
    gated_by,
    helper,
    infix,
    picks,
    predicate,
    scaling,
)
from wgslfuse.graph.nodes import Attrs, Node
from wgslfuse.graph.op_kinds import Elementwise
from wgslfuse.graph.params import Kind, Param
from wgslfuse.graph.promotion import CHOOSES, I32, KEEPS, PICKS
from wgslfuse.graph.special import erf, erfc
from wgslfuse.plan.elements import ElementType
from wgslfuse.support.arrays import Array

X = (Param("x"),)
XY = (Param("x"), Param("y"))


def _sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def _softplus(x: Array) -> Array:
    return np.asarray(np.logaddexp(x, 0))


def _hardsigmoid(x: Array) -> Array:
    return np.asarray(np.clip(x / 6 + 0.5, 0, 1))


def _where(cond: Array, a: Array, b: Array) -> Array:
    return np.where(cond != 0, a, b)


def _gelu(x: Array, approximate: str) -> Array:
    if approximate == "tanh":  # (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel.
        return np.asarray(x * _sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return np.asarray(0.5 * x * erfc(-x / math.sqrt(2)))


def _gelu_wgsl(node: Node) -> Formula:
    return bounded(helper("gelu_tanh")) if node.attrs["approximate"] == "tanh" else helper("gelu")


_PLAIN_POWERS: dict[float | None, Formula] = {
    -1: infix("1.0 / {x}"),
    -0.5: builtin("inverseSqrt({x})"),
    0.5: builtin("sqrt({x})"),
    1: picks("{x}"),
    2: infix("{x} * {x}"),
    3: infix("{x} * {x} * {x}"),
    4: infix("({x} * {x}) * ({x} * {x})"),
}


def _pow_wgsl(node: Node) -> Formula:
    return _PLAIN_POWERS.get(node.operands[1].constant, helper("power", "{x}, {y}"))


def _clamp_wgsl(node: Node) -> Formula:
    # Not WGSL's clamp, which is an error when constant bounds cross.
    _, low, high = node.operands
    if high.constant == math.inf:
        return picks("{x}" if low.constant == -math.inf else "max({x}, {min})")
    return picks("min({x}, {max})" if low.constant == -math.inf else "min(max({x}, {min}), {max})")


@dataclass(frozen=True, eq=False)
class _Clamp(Elementwise):
    def element_type(self, operands: Sequence[Node], attrs: Attrs) -> ElementType:
        """A bound that is left out makes no float."""
        x, *bounds = operands
        given = (bound for bound in bounds if abs(bound.constant or 0) < math.inf)
        return self.promotion.result_type([x, *given])


@dataclass(frozen=True, eq=False)
class _Test(Elementwise):
    def gives_logic(self, node: Node) -> bool:
        return True


def _comparison(name: str, symbol: str, compare: Callable[..., Array]) -> Elementwise:
    on_nan = "| unordered({x}, {y})" if symbol == "!=" else "& !unordered({x}, {y})"
    on_floats = predicate(f"({{x}} {symbol} {{y}}) {on_nan}", "unordered")
    on_integers = builtin(f"{{convert}}(({{x}}) {symbol} ({{y}}))")
    return _Test(
        name,
        XY,
        f"1 where x {symbol} y, else 0",
        lambda x, y: compare(x, y).astype(np.float64),
        lambda node: on_integers if node.element is I32 else on_floats,
        edge=lambda x, y: y,
        promotion=KEEPS,
    )


def _class_test(name: str, what: str, test: Callable[..., Array], helper: str) -> Elementwise:
    formula = predicate(f"{helper}({{x}})", helper)
    summary = f"1 where x is {what}, else 0"
    return _Test(name, X, summary, lambda x: test(x).astype(np.float64), formula)


def _abs_wgsl(node: Node) -> Formula:
    """Dawn spells an integer's `abs` as `max(x, -x)`, which `passes/fence.py` could not guard."""
    return picks("select({x}, -{x}, {x} < {zero})" if node.element is I32 else "abs({x})")


OPS = (
    Elementwise("add", XY, "x + y", np.add, infix("{x} + {y}"), promotion=KEEPS),
    Elementwise("sub", XY, "x - y", np.subtract, infix("{x} - {y}"), promotion=KEEPS),
    Elementwise("mul", XY, "x * y", np.multiply, scaling(infix("{x} * {y}")), promotion=KEEPS),
    Elementwise("div", XY, "x / y", np.divide, scaling(infix("{x} / {y}"))),
    Elementwise("pow", XY, "x ** y, also for a negative or zero x", np.power, _pow_wgsl),
    Elementwise(
        "minimum", XY, "the lesser of x and y", np.minimum, picks("min({x}, {y})"), promotion=PICKS
    ),
    Elementwise(
        "maximum", XY, "the greater of x and y", np.maximum, picks("max({x}, {y})"), promotion=PICKS
    ),
    Elementwise(
        "scale", (*X, Param("factor")), "x * factor", np.multiply, scaling(infix("{x} * {factor}"))
    ),
    Elementwise("neg", X, "-x", np.negative, picks("-{x}"), promotion=KEEPS),
    Elementwise("abs", X, "the magnitude of x", np.abs, _abs_wgsl, promotion=KEEPS),
    Elementwise("sign", X, "-1, 0 or 1", np.sign, builtin("sign({x})"), edge=np.zeros_like),
    Elementwise("floor", X, "x rounded down", np.floor, builtin("floor({x})"), edge=np.round),
    Elementwise("ceil", X, "x rounded up", np.ceil, builtin("ceil({x})"), edge=np.round),
    Elementwise(
        "round",
        X,
        "the nearest integer; ties go to the even one",
        np.round,
        builtin("round({x})"),
        edge=lambda x: np.floor(x) + 0.5,
    ),
    Elementwise("square", X, "x * x", np.square, scaling(infix("{x} * {x}"))),
    Elementwise("sqrt", X, "the square root", np.sqrt, builtin("sqrt({x})")),
    Elementwise("rsqrt", X, "1 / sqrt(x)", lambda x: 1 / np.sqrt(x), builtin("inverseSqrt({x})")),
    Elementwise("reciprocal", X, "1 / x", np.reciprocal, infix("1.0 / {x}")),
    Elementwise("exp", X, "e ** x", np.exp, builtin("exp({x})", COSTLY)),
    Elementwise("log", X, "the natural logarithm", np.log, helper("precise_log")),
    Elementwise("log1p", X, "log(1 + x), accurate near 0", np.log1p, helper("log1p")),
    Elementwise("sin", X, "the sine, in radians", np.sin, helper("precise_sin")),
    Elementwise("cos", X, "the cosine, in radians", np.cos, helper("precise_cos")),
    Elementwise("erf", X, "the error function", erf, helper("erf")),
    Elementwise("tanh", X, "the hyperbolic tangent", np.tanh, bounded(helper("precise_tanh"))),
    Elementwise("sigmoid", X, "1 / (1 + exp(-x))", _sigmoid, bounded(helper("sigmoid"))),
    Elementwise("relu", X, "maximum(x, 0)", lambda x: np.maximum(x, 0), picks("max({x}, {zero})")),
    Elementwise(
        "silu", X, "x * sigmoid(x)", lambda x: x * _sigmoid(x), bounded(gated_by("sigmoid"))
    ),
    Elementwise("softplus", X, "log(1 + exp(x))", _softplus, bounded(helper("softplus"))),
    Elementwise(
        "mish",
        X,
        "x * tanh(softplus(x))",
        lambda x: x * np.tanh(_softplus(x)),
        bounded(helper("mish")),
    ),
    Elementwise(
        "hardsigmoid", X, "clamp(x / 6 + 0.5, 0, 1)", _hardsigmoid, scaling(helper("hardsigmoid"))
    ),
    Elementwise(
        "hardswish",
        X,
        "x * hardsigmoid(x)",
        lambda x: x * _hardsigmoid(x),
        scaling(gated_by("hardsigmoid")),
    ),
    Elementwise(
        "leaky_relu",
        (*X, Param("alpha", default=0.01)),
        "x where x > 0, else alpha * x",
        lambda x, alpha: np.where(x > 0, x, alpha * x),
        scaling(builtin("select({alpha} * {x}, {x}, {x} > {zero})")),
    ),
    Elementwise(
        "elu",
        (*X, Param("alpha", default=1.0)),
        "x where x > 0, else alpha * (exp(x) - 1)",
        lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x)),
        helper("elu", "{x}, {alpha}"),
    ),
    Elementwise(
        "gelu",
        (*X, Param("approximate", Kind.CHOICE, "none", ("none", "tanh"))),
        "x times the normal distribution's CDF at x",
        _gelu,
        _gelu_wgsl,
    ),
    _Clamp(
        "clamp",
        (*X, Param("min", default=-math.inf), Param("max", default=math.inf)),
        "x held between min and max",
        lambda x, low, high: np.minimum(np.maximum(x, low), high),
        _clamp_wgsl,
        promotion=KEEPS,
    ),
    Elementwise(
        "where",
        (Param("cond"), Param("a"), Param("b")),
        "a where cond is not 0, else b",
        _where,
        picks("select({b}, {a}, {cond} != {zero})"),
        promotion=CHOOSES,
    ),
    _comparison("lt", "<", np.less),
    _comparison("le", "<=", np.less_equal),
    _comparison("gt", ">", np.greater),
    _comparison("ge", ">=", np.greater_equal),
    _comparison("eq", "==", np.equal),
    _comparison("ne", "!=", np.not_equal),
    _class_test("isnan", "NaN", np.isnan, "is_nan"),
    _class_test("isinf", "inf or -inf", np.isinf, "is_infinite"),
)
