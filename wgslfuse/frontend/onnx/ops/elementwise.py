"""Ops on each element."""

import math
from functools import reduce
from typing import Literal

import numpy as np

from wgslfuse.frontend.onnx.matching import unexpanded
from wgslfuse.frontend.onnx.terms import Term, op
from wgslfuse.frontend.onnx.translation import Site, Translation, direct
from wgslfuse.frontend.onnx.values import Value, as_dtype, constant, dtype_of, wrapped
from wgslfuse.graph.shape_rules import resolve_axis
from wgslfuse.plan.dtypes import DType
from wgslfuse.support.errors import SpecError

_SAME_NAMES = (
    *("Abs", "Add", "Ceil", "Cos", "Erf", "Exp", "Floor", "IsNaN", "Log", "Log1p", "Mish", "Mul"),
    *("Neg", "Reciprocal", "Round", "Sigmoid", "Sin", "Softplus", "Sqrt", "Sub", "Tanh", "Where"),
    "HardSwish",
)
_OTHER_NAMES = {
    "And": "bitwise_and",
    "BitwiseAnd": "bitwise_and",
    "BitwiseNot": "bitwise_not",
    "BitwiseOr": "bitwise_or",
    "BitwiseXor": "bitwise_xor",
    "Equal": "eq",
    "Greater": "gt",
    "GreaterOrEqual": "ge",
    "Less": "lt",
    "LessOrEqual": "le",
    "Not": "bitwise_not",
    "Or": "bitwise_or",
    "Xor": "bitwise_xor",
}
_MAX_INTEGER_POWER = 31
_HUGE = 1e9
"""Beside its square, 1 is nothing. Far beyond it, that square overflows."""


def _variadic(name: str, spec_op: str) -> Translation:
    return Translation(name, lambda *terms: reduce(lambda a, b: op(spec_op, a, b), terms))


def _div(x: Term, y: Term, *, site: Site) -> Term:
    """Integers round toward zero."""
    if not site.dtype.is_integer:
        return x / y
    return x // y + (op("ne", x % y, 0) & op("ne", x < 0, y < 0))


def _mod(x: Term, y: Term, *, fmod: Literal[0, 1], site: Site) -> Term:
    """It has the sign of y, or with `fmod`, that of x."""
    a, b = (op("abs", x), op("abs", y)) if fmod else (x, y)
    rest = a % b
    if not site.dtype.is_integer and not 0 < abs(y.constant or 0) < math.inf:
        # The standard says what a divisor of 0 or infinity gives, and a spec does not.
        nan = constant(np.array(math.nan), DType.F32, "nan")
        by_infinity = op("where", op("sign", a) * op("sign", b) < 0, b, a)
        is_invalid = op("bitwise_or", op("eq", b, 0), op("bitwise_not", op("abs", a) < math.inf))
        rest = op("where", is_invalid, nan, op("where", op("isinf", b), by_infinity, rest))
    return op("where", x < 0, -rest, rest) if fmod else rest


def _pow(x: Term, y: Term, *, site: Site) -> Term:
    power = unexpanded(y).constant
    if site.dtype.is_integer and power and power in range(_MAX_INTEGER_POWER + 1):
        return op("expand", reduce(Term.__mul__, [x] * int(power)), (x**y).shape)
    return x**y


def _sign(x: Term, *, site: Site) -> Term:
    return op("clamp", x, -1, 1) if site.dtype.is_integer else op("sign", x)


def _relu(x: Term, *, site: Site) -> Term:
    return op("maximum", x, 0) if site.dtype.is_integer else op("relu", x)


def _hard_sigmoid(x: Term, *, alpha: float, beta: float) -> Term:
    is_pytorchs = math.isclose(alpha, 1 / 6, rel_tol=1e-6) and beta == 0.5
    return op("hardsigmoid", x) if is_pytorchs else op("clamp", alpha * x + beta, 0, 1)


def _expm1(x: Term) -> Term:
    """`exp(x) - 1` would cancel near 0."""
    return op("tanh", x / 2) * (op("exp", x) + 1)


def _asinh(x: Term) -> Term:
    size = op("abs", x)
    near = op("log1p", size + x * x / (1 + op("sqrt", 1 + x * x)))
    return op("sign", x) * op("where", size < _HUGE, near, op("log", size) + math.log(2))


def _acosh(x: Term) -> Term:
    near = op("log1p", x - 1 + op("sqrt", (x - 1) * (x + 1)))
    return op("where", x < _HUGE, near, op("log", x) + math.log(2))


def _clip(x: Term, low: Value | None = None, high: Value | None = None) -> Term:
    """Exporters write a missing bound as the least or the greatest int64."""

    def is_open(bound: Value, sign: int) -> bool:
        array = bound.array
        return (
            array is not None
            and array.dtype == np.int64
            and bool((sign * 1.0 * array > 2**31).all())
        )

    bounds = (b.term if b and not is_open(b, sign) else None for b, sign in ((low, -1), (high, 1)))
    return op("clamp", x, *bounds)


def _gelu(x: Term, *, approximate: Literal["none", "tanh"]) -> Term:
    return op("gelu", x, approximate)


def _shift(x: Term, y: Term, *, direction: Literal["LEFT", "RIGHT"]) -> Term:
    return op(f"bitwise_{direction.lower()}_shift", x, y)


def _is_inf(x: Term, *, detect_negative: int, detect_positive: int) -> Term:
    if detect_negative and detect_positive:
        return op("isinf", x)
    return op("isinf", x) & (op("where", x < 0, detect_negative, detect_positive) > 0)


def _cast(x: Value, *, site: Site, to: int = 0, saturate: int = 1, round_mode: str = "") -> Term:
    """The last two are for 8-bit floats alone."""
    source, target = dtype_of(x.onnx_type), site.dtype
    if source is target or target is DType.F32 or (target.is_integer and source is DType.BOOL):
        return as_dtype(x.term, target)
    if source.is_integer and target.is_integer and target is not DType.BOOL:
        return wrapped(x.term, target)
    return op("cast", x.term, target.value)


def _cast_like(
    x: Value, like: Value, *, site: Site, saturate: int = 1, round_mode: str = ""
) -> Term:
    return _cast(x, site=site)


def _identity(x: Value) -> Value:
    return x


def _dropout(
    x: Value, ratio: Value | None = None, training_mode: bool = False, *, seed: int = 0
) -> tuple[Value, Term]:
    if training_mode:
        raise SpecError("training is not supported")
    return x, op("expand", op("cast", 1, "bool"), x.shape)


def _spread(values: Term, x: Term, axis: int, block_size: int) -> Term:
    """A scale or a zero point, in a shape that broadcasts to `x`."""
    if values.node.size == 1 and not block_size:
        return op("reshape", values, ())
    axis = resolve_axis(axis, x.shape)
    if not block_size:
        return op("reshape", values, (-1, *[1] * (x.rank - axis - 1)))
    return values.along(axis, op("arange", x.shape[axis]) // block_size)


def _dequantize(
    x: Term,
    scale: Term,
    zero: Term | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Term:
    centred = x - _spread(zero, x, axis, block_size) if zero else x
    return centred * _spread(scale, x, axis, block_size)


def _quantize(
    x: Term,
    scale: Term,
    zero: Term | None = None,
    *,
    site: Site,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    saturate: int = 1,
) -> Term:
    steps = op("round", x / _spread(scale, x, axis, block_size))
    return op(
        "cast", steps + _spread(zero, x, axis, block_size) if zero else steps, site.dtype.value
    )


TRANSLATIONS = (
    *(direct(name, name.lower()) for name in _SAME_NAMES),
    *(direct(name, spec_op) for name, spec_op in _OTHER_NAMES.items()),
    Translation("Clip", _clip),
    direct("PRelu", "leaky_relu"),
    _variadic("Max", "maximum"),
    _variadic("Min", "minimum"),
    _variadic("Sum", "add"),
    Translation("Mean", lambda *terms: sum(terms[1:], terms[0]) / len(terms)),
    Translation("Div", _div),
    Translation("Mod", _mod),
    Translation("Pow", _pow),
    Translation("Sign", _sign),
    Translation("Expm1", _expm1),
    Translation("Tan", lambda x: op("sin", x) / op("cos", x)),
    Translation("Sinh", lambda x: (_expm1(x) - _expm1(-x)) / 2),
    Translation("Cosh", lambda x: (op("exp", x) + op("exp", -x)) / 2),
    Translation("Asinh", _asinh),
    Translation("Acosh", _acosh),
    Translation("Atanh", lambda x: (op("log1p", x) - op("log1p", -x)) / 2),
    Translation("Relu", _relu),
    Translation("LeakyRelu", lambda x, *, alpha: op("leaky_relu", x, alpha)),
    Translation("ThresholdedRelu", lambda x, *, alpha: op("where", x > alpha, x, 0.0)),
    Translation("Elu", lambda x, *, alpha: op("elu", x, alpha)),
    Translation("Selu", lambda x, *, alpha, gamma: gamma * op("elu", x, alpha)),
    Translation(
        "Celu",
        lambda x, *, alpha: (
            op("relu", x) + op("minimum", alpha * _expm1(op("minimum", x, 0) / alpha), 0)
        ),
    ),
    Translation("Softsign", lambda x: x / (1 + op("abs", x))),
    Translation("Swish", lambda x, *, alpha: x * op("sigmoid", alpha * x)),
    Translation("HardSigmoid", _hard_sigmoid),
    Translation("Gelu", _gelu),
    Translation(
        "Shrink",
        lambda x, *, bias, lambd: op("where", op("abs", x) > lambd, x - op("sign", x) * bias, 0.0),
    ),
    Translation("GeGLU"),
    Translation("SwiGLU"),
    Translation("BitShift", _shift),
    Translation("IsInf", _is_inf),
    Translation("Cast", _cast),
    Translation("CastLike", _cast_like),
    Translation("Identity", _identity),
    Translation("Dropout", _dropout),
    Translation("DequantizeLinear", _dequantize),
    Translation("QuantizeLinear", _quantize),
)
