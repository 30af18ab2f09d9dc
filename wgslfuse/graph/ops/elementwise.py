"""The elementwise ops. One record here is all that a new one needs."""

import math
from collections.abc import Callable

import numpy as np

from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op import Elementwise
from wgslfuse.graph.params import Kind, Param
from wgslfuse.graph.special import erf, erfc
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


def _gelu_wgsl(node: Node) -> str:
    return "gelu_tanh({x})" if node.attrs["approximate"] == "tanh" else "gelu({x})"


_PLAIN_POWERS: dict[float | None, str] = {
    -1: "1.0 / {x}",
    -0.5: "inverseSqrt({x})",
    0.5: "sqrt({x})",
    1: "{x}",
    2: "{x} * {x}",
    3: "{x} * {x} * {x}",
    4: "({x} * {x}) * ({x} * {x})",
}


def _pow_wgsl(node: Node) -> str:
    return _PLAIN_POWERS.get(node.operands[1].constant, "power({x}, {y})")


def _clamp_wgsl(node: Node) -> str:
    # Not WGSL's clamp, which is an error when constant bounds cross.
    _, low, high = node.operands
    raised = "{x}" if low.constant == -math.inf else "max({x}, {min})"
    return raised if high.constant == math.inf else f"min({raised}, {{max}})"


def _comparison(name: str, symbol: str, compare: Callable[..., Array]) -> Elementwise:
    return Elementwise(
        name,
        XY,
        f"1 where x {symbol} y, else 0",
        lambda x, y: compare(x, y).astype(np.float64),
        f"vec4f({{x}} {symbol} {{y}})",
        edge=lambda x, y: y,
    )


OPS = (
    Elementwise("add", XY, "x + y", np.add, "{x} + {y}"),
    Elementwise("sub", XY, "x - y", np.subtract, "{x} - {y}"),
    Elementwise("mul", XY, "x * y", np.multiply, "{x} * {y}"),
    Elementwise("div", XY, "x / y", np.divide, "{x} / {y}"),
    Elementwise("pow", XY, "x ** y, also for a negative or zero x", np.power, _pow_wgsl),
    Elementwise("minimum", XY, "the lesser of x and y", np.minimum, "min({x}, {y})"),
    Elementwise("maximum", XY, "the greater of x and y", np.maximum, "max({x}, {y})"),
    Elementwise("scale", (*X, Param("factor")), "x * factor", np.multiply, "{x} * {factor}"),
    Elementwise("neg", X, "-x", np.negative, "-{x}"),
    Elementwise("abs", X, "the magnitude of x", np.abs, "abs({x})"),
    Elementwise("sign", X, "-1, 0 or 1", np.sign, "sign({x})", edge=np.zeros_like),
    Elementwise("floor", X, "x rounded down", np.floor, "floor({x})", edge=np.round),
    Elementwise("ceil", X, "x rounded up", np.ceil, "ceil({x})", edge=np.round),
    Elementwise(
        "round",
        X,
        "the nearest integer; ties go to the even one",
        np.round,
        "round({x})",
        edge=lambda x: np.floor(x) + 0.5,
    ),
    Elementwise("square", X, "x * x", np.square, "{x} * {x}"),
    Elementwise("sqrt", X, "the square root", np.sqrt, "sqrt({x})"),
    Elementwise("rsqrt", X, "1 / sqrt(x)", lambda x: 1 / np.sqrt(x), "inverseSqrt({x})"),
    Elementwise("reciprocal", X, "1 / x", np.reciprocal, "1.0 / {x}"),
    Elementwise("exp", X, "e ** x", np.exp, "exp({x})"),
    Elementwise("log", X, "the natural logarithm", np.log, "precise_log({x})"),
    Elementwise("log1p", X, "log(1 + x), accurate near 0", np.log1p, "log1p({x})"),
    Elementwise("sin", X, "the sine, in radians", np.sin, "precise_sin({x})"),
    Elementwise("cos", X, "the cosine, in radians", np.cos, "precise_cos({x})"),
    Elementwise("erf", X, "the error function", erf, "erf({x})"),
    Elementwise("tanh", X, "the hyperbolic tangent", np.tanh, "precise_tanh({x})"),
    Elementwise("sigmoid", X, "1 / (1 + exp(-x))", _sigmoid, "sigmoid({x})"),
    Elementwise("relu", X, "maximum(x, 0)", lambda x: np.maximum(x, 0), "max({x}, vec4f(0.0))"),
    Elementwise("silu", X, "x * sigmoid(x)", lambda x: x * _sigmoid(x), "{x} * sigmoid({x})"),
    Elementwise("softplus", X, "log(1 + exp(x))", _softplus, "softplus({x})"),
    Elementwise(
        "mish", X, "x * tanh(softplus(x))", lambda x: x * np.tanh(_softplus(x)), "mish({x})"
    ),
    Elementwise("hardsigmoid", X, "clamp(x / 6 + 0.5, 0, 1)", _hardsigmoid, "hardsigmoid({x})"),
    Elementwise(
        "hardswish",
        X,
        "x * hardsigmoid(x)",
        lambda x: x * _hardsigmoid(x),
        "{x} * hardsigmoid({x})",
    ),
    Elementwise(
        "leaky_relu",
        (*X, Param("alpha", default=0.01)),
        "x where x > 0, else alpha * x",
        lambda x, alpha: np.where(x > 0, x, alpha * x),
        "select({alpha} * {x}, {x}, {x} > vec4f(0.0))",
    ),
    Elementwise(
        "elu",
        (*X, Param("alpha", default=1.0)),
        "x where x > 0, else alpha * (exp(x) - 1)",
        lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x)),
        "elu({x}, {alpha})",
    ),
    Elementwise(
        "gelu",
        (*X, Param("approximate", Kind.CHOICE, "none", ("none", "tanh"))),
        "x times the normal distribution's CDF at x",
        _gelu,
        _gelu_wgsl,
    ),
    Elementwise(
        "clamp",
        (*X, Param("min", default=-math.inf), Param("max", default=math.inf)),
        "x held between min and max",
        lambda x, low, high: np.minimum(np.maximum(x, low), high),
        _clamp_wgsl,
    ),
    Elementwise(
        "where",
        (Param("cond"), Param("a"), Param("b")),
        "a where cond is not 0, else b",
        _where,
        "select({b}, {a}, {cond} != vec4f(0.0))",
    ),
    _comparison("lt", "<", np.less),
    _comparison("le", "<=", np.less_equal),
    _comparison("gt", ">", np.greater),
    _comparison("ge", ">=", np.greater_equal),
    _comparison("eq", "==", np.equal),
    _comparison("ne", "!=", np.not_equal),
)
