"""What PyTorch and NumPy users write that is not read here, and what to write in its place."""

_OTHER_NAMES = {
    "abs": "absolute fabs",
    "attention": "scaled_dot_product_attention sdpa flash_attention",
    "avg_pool2d": "avg_pool average_pool",
    "bitwise_and": "logical_and",
    "bitwise_left_shift": "left_shift",
    "bitwise_not": "invert logical_not",
    "bitwise_or": "logical_or",
    "bitwise_right_shift": "right_shift",
    "bitwise_xor": "logical_xor",
    "cast": "astype to type",
    "clamp": "clip",
    "concat": "cat concatenate hstack vstack",
    "conv2d": "conv convolution",
    "div": "divide true_divide",
    "eq": "equal",
    "expand": "broadcast_to",
    "flatten": "ravel",
    "gather": "take_along_axis take_along_dim",
    "ge": "greater_equal",
    "gt": "greater",
    "index_select": "take",
    "interpolate": "resize upsample",
    "le": "less_equal",
    "linear": "dense",
    "log": "ln",
    "lt": "less",
    "matmul": "mm bmm dot gemm",
    "matvec": "mv gemv",
    "max": "amax",
    "max_pool2d": "max_pool",
    "maximum": "fmax",
    "mean": "average avg",
    "min": "amin",
    "minimum": "fmin",
    "mul": "multiply",
    "ne": "not_equal",
    "neg": "negative",
    "permute": "permute_dims movedim moveaxis",
    "pow": "power float_power",
    "remainder": "mod",
    "reshape": "view unflatten",
    "round": "rint around",
    "sigmoid": "expit logistic",
    "sign": "sgn",
    "silu": "swish",
    "sub": "subtract",
    "tensor": "array asarray",
    "transpose": "t swapaxes swapdims matrix_transpose",
    "unsqueeze": "expand_dims",
    "var": "variance",
}
_RECIPES = {
    "adaptive_avg_pool2d": "mean(x, [-2, -1], keepdims=true)",
    "addmm": "bias + a @ b",
    "clamp_max": "clamp(x, max=high)",
    "clamp_min": "clamp(x, min=low)",
    "einsum": "a @ b",
    "exp2": "2 ** x",
    "expm1": "exp(x) - 1",
    "hardtanh": "clamp(x, -1, 1)",
    "isfinite": "1 - isnan(x) - isinf(x)",
    "log10": "log(x) / log(10)",
    "log2": "log(x) / log(2)",
    "log_sigmoid": "-softplus(-x)",
    "masked_fill": "where(mask, value, x)",
    "norm": "sqrt(sum(square(x)))",
    "one_hot": "x[..., None] == arange(10)",
    "outer": "a[:, None] * b",
    "prelu": "leaky_relu(x, weight)",
    "relu6": "clamp(x, 0, 6)",
    "softmin": "softmax(-x)",
    "std": "sqrt(var(x))",
    "tan": "sin(x) / cos(x)",
}
NO_NORMALIZED_SHAPE = "it has no normalized_shape, and always takes the last axis"

ARGUMENT_HINTS = {
    ("layer_norm", "weight"): NO_NORMALIZED_SHAPE,
    ("rms_norm", "weight"): NO_NORMALIZED_SHAPE,
    ("max", "axis"): "for the greater of two values, write maximum(a, b)",
    ("min", "axis"): "for the lesser of two values, write minimum(a, b)",
}
"""By op and parameter, for an argument that the parameter refuses."""


def plain(name: str) -> str:
    """Ops are found in any letter case, and with or without underscores."""
    return name.lower().replace("_", "")


OTHER_OP_HINTS = {
    **{
        plain(other): f"did you mean '{name}'?"
        for name, others in _OTHER_NAMES.items()
        for other in others.split()
    },
    **{plain(other): f"write {recipe}" for other, recipe in _RECIPES.items()},
}


def other_op_hint(name: str) -> str | None:
    return OTHER_OP_HINTS.get(plain(name))
