"""The ops, for use in a function under `wgslfuse.fuse`."""

# Generated from the op table by `python -m wgslfuse.frontend.tracing.stub`.

from collections.abc import Sequence
from math import inf
from typing import Literal

from numpy.typing import ArrayLike, DTypeLike

from wgslfuse.frontend.tracing.traced import Operand, TopK, Traced

__all__ = [
    "abs",
    "add",
    "arange",
    "argmax",
    "argmin",
    "attention",
    "avg_pool2d",
    "batch_norm",
    "bitwise_and",
    "bitwise_left_shift",
    "bitwise_not",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "cast",
    "ceil",
    "chunk",
    "clamp",
    "concat",
    "conv1d",
    "conv2d",
    "cos",
    "cumsum",
    "div",
    "elu",
    "embedding",
    "eq",
    "erf",
    "exp",
    "expand",
    "flatten",
    "flip",
    "floor",
    "floor_divide",
    "gather",
    "ge",
    "gelu",
    "group_norm",
    "gt",
    "hardsigmoid",
    "hardswish",
    "index_select",
    "interpolate",
    "isinf",
    "isnan",
    "layer_norm",
    "le",
    "leaky_relu",
    "linear",
    "log",
    "log1p",
    "log_softmax",
    "logsumexp",
    "lt",
    "matmul",
    "matvec",
    "max",
    "max_pool2d",
    "maximum",
    "mean",
    "min",
    "minimum",
    "mish",
    "mul",
    "ne",
    "neg",
    "pad",
    "permute",
    "pow",
    "reciprocal",
    "relu",
    "remainder",
    "reshape",
    "rms_norm",
    "round",
    "rsqrt",
    "scale",
    "sigmoid",
    "sign",
    "silu",
    "sin",
    "softmax",
    "softplus",
    "split",
    "sqrt",
    "square",
    "squeeze",
    "stack",
    "sub",
    "sum",
    "tanh",
    "tensor",
    "topk",
    "transpose",
    "tril",
    "triu",
    "unsqueeze",
    "var",
    "where",
]

def add(x: Operand, y: Operand) -> Traced:
    """Gives x + y."""

def sub(x: Operand, y: Operand) -> Traced:
    """Gives x - y."""

def mul(x: Operand, y: Operand) -> Traced:
    """Gives x * y."""

def div(x: Operand, y: Operand) -> Traced:
    """Gives x / y."""

def pow(x: Operand, y: Operand) -> Traced:
    """Gives x ** y, also for a negative or zero x."""

def minimum(x: Operand, y: Operand) -> Traced:
    """Gives the lesser of x and y."""

def maximum(x: Operand, y: Operand) -> Traced:
    """Gives the greater of x and y."""

def scale(x: Operand, factor: Operand) -> Traced:
    """Gives x * factor."""

def neg(x: Operand) -> Traced:
    """Gives -x."""

def abs(x: Operand) -> Traced:
    """Gives the magnitude of x."""

def sign(x: Operand) -> Traced:
    """Gives -1, 0 or 1."""

def floor(x: Operand) -> Traced:
    """Gives x rounded down."""

def ceil(x: Operand) -> Traced:
    """Gives x rounded up."""

def round(x: Operand) -> Traced:
    """Gives the nearest integer; ties go to the even one."""

def square(x: Operand) -> Traced:
    """Gives x * x."""

def sqrt(x: Operand) -> Traced:
    """Gives the square root."""

def rsqrt(x: Operand) -> Traced:
    """Gives 1 / sqrt(x)."""

def reciprocal(x: Operand) -> Traced:
    """Gives 1 / x."""

def exp(x: Operand) -> Traced:
    """Gives e ** x."""

def log(x: Operand) -> Traced:
    """Gives the natural logarithm."""

def log1p(x: Operand) -> Traced:
    """Gives log(1 + x), accurate near 0."""

def sin(x: Operand) -> Traced:
    """Gives the sine, in radians."""

def cos(x: Operand) -> Traced:
    """Gives the cosine, in radians."""

def erf(x: Operand) -> Traced:
    """Gives the error function."""

def tanh(x: Operand) -> Traced:
    """Gives the hyperbolic tangent."""

def sigmoid(x: Operand) -> Traced:
    """Gives 1 / (1 + exp(-x))."""

def relu(x: Operand) -> Traced:
    """Gives maximum(x, 0)."""

def silu(x: Operand) -> Traced:
    """Gives x * sigmoid(x)."""

def softplus(x: Operand) -> Traced:
    """Gives log(1 + exp(x))."""

def mish(x: Operand) -> Traced:
    """Gives x * tanh(softplus(x))."""

def hardsigmoid(x: Operand) -> Traced:
    """Gives clamp(x / 6 + 0.5, 0, 1)."""

def hardswish(x: Operand) -> Traced:
    """Gives x * hardsigmoid(x)."""

def leaky_relu(x: Operand, alpha: Operand | None = 0.01) -> Traced:
    """Gives x where x > 0, else alpha * x."""

def elu(x: Operand, alpha: Operand | None = 1.0) -> Traced:
    """Gives x where x > 0, else alpha * (exp(x) - 1)."""

def gelu(x: Operand, approximate: Literal["none", "tanh"] = "none") -> Traced:
    """Gives x times the normal distribution's CDF at x."""

def clamp(x: Operand, min: Operand | None = -inf, max: Operand | None = inf) -> Traced:
    """Gives x held between min and max."""

def where(cond: Operand, a: Operand, b: Operand) -> Traced:
    """Gives a where cond is not 0, else b."""

def lt(x: Operand, y: Operand) -> Traced:
    """Gives 1 where x < y, else 0."""

def le(x: Operand, y: Operand) -> Traced:
    """Gives 1 where x <= y, else 0."""

def gt(x: Operand, y: Operand) -> Traced:
    """Gives 1 where x > y, else 0."""

def ge(x: Operand, y: Operand) -> Traced:
    """Gives 1 where x >= y, else 0."""

def eq(x: Operand, y: Operand) -> Traced:
    """Gives 1 where x == y, else 0."""

def ne(x: Operand, y: Operand) -> Traced:
    """Gives 1 where x != y, else 0."""

def isnan(x: Operand) -> Traced:
    """Gives 1 where x is NaN, else 0."""

def isinf(x: Operand) -> Traced:
    """Gives 1 where x is inf or -inf, else 0."""

def floor_divide(x: Operand, y: Operand) -> Traced:
    """Gives x // y, rounded down; 0 where y is 0."""

def remainder(x: Operand, y: Operand) -> Traced:
    """Gives x % y, with the sign of y; 0 where y is 0."""

def bitwise_and(x: Operand, y: Operand) -> Traced:
    """Gives x & y, bit by bit."""

def bitwise_or(x: Operand, y: Operand) -> Traced:
    """Gives x | y, bit by bit."""

def bitwise_xor(x: Operand, y: Operand) -> Traced:
    """Gives x ^ y, bit by bit."""

def bitwise_not(x: Operand) -> Traced:
    """Gives ~x; of a comparison or a bool, its opposite."""

def bitwise_left_shift(x: Operand, y: Operand) -> Traced:
    """Gives x << y."""

def bitwise_right_shift(x: Operand, y: Operand) -> Traced:
    """Gives x >> y."""

def cast(x: Operand, dtype: DTypeLike) -> Traced:
    """Gives x as a dtype holds it: toward zero and saturated, for an integer."""

def arange(start: float, stop: float | None = None, step: float = 1) -> Traced:
    """Gives the numbers from start up to stop; with one argument, from 0 up to that."""

def tensor(data: ArrayLike) -> Traced:
    """Gives the numbers of a list, or of a list of lists."""

def sum(x: Operand, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Traced:
    """Gives the sum. With no `axis`, it takes them all."""

def max(x: Operand, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Traced:
    """Gives the greatest value. With no `axis`, it takes them all."""

def min(x: Operand, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Traced:
    """Gives the least value. With no `axis`, it takes them all."""

def mean(x: Operand, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Traced:
    """Gives the mean. With no `axis`, it takes them all."""

def var(
    x: Operand,
    axis: int | Sequence[int] | None = None,
    keepdims: bool = False,
    correction: float = 1.0,
) -> Traced:
    """Gives squared deviations over count - correction. With no `axis`, it takes them all."""

def logsumexp(
    x: Operand,
    axis: int | Sequence[int] | None = None,
    keepdims: bool = False,
) -> Traced:
    """Gives log(sum(exp(x))), with no overflow. With no `axis`, it takes them all."""

def softmax(x: Operand, axis: int | Sequence[int] = -1) -> Traced:
    """Gives exp(x) / sum(exp(x)); 0 where masked by -inf."""

def log_softmax(x: Operand, axis: int | Sequence[int] = -1) -> Traced:
    """Gives x - logsumexp(x)."""

def layer_norm(
    x: Operand,
    weight: Operand | None = 1.0,
    bias: Operand | None = 0.0,
    eps: Operand | None = 1e-05,
) -> Traced:
    """Gives x at mean 0 and variance 1 on its last axis."""

def rms_norm(x: Operand, weight: Operand | None = 1.0, eps: Operand | None = 1e-06) -> Traced:
    """Gives x at root mean square 1 on its last axis."""

def batch_norm(
    x: Operand,
    running_mean: Operand,
    running_var: Operand,
    weight: Operand | None = 1.0,
    bias: Operand | None = 0.0,
    eps: Operand | None = 1e-05,
) -> Traced:
    """Gives x at mean 0 and variance 1, by each channel's known statistics."""

def group_norm(
    x: Operand,
    num_groups: int,
    weight: Operand | None = 1.0,
    bias: Operand | None = 0.0,
    eps: Operand | None = 1e-05,
) -> Traced:
    """Gives x at mean 0 and variance 1 in each group of channels."""

def argmax(x: Operand, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Traced:
    """Gives where the greatest value first is. With no `axis`, it takes them all."""

def argmin(x: Operand, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Traced:
    """Gives where the least value first is. With no `axis`, it takes them all."""

def topk(x: Operand, k: int) -> TopK:
    """Gives the k greatest on the last axis, in order, and their indices."""

def cumsum(x: Operand, axis: int) -> Traced:
    """Gives the running sum along an axis."""

def matmul(a: Operand, b: Operand) -> Traced:
    """Gives a @ b, with NumPy's batch rules."""

def matvec(m: Operand, v: Operand) -> Traced:
    """Gives [..., n, k] times [..., k]."""

def linear(x: Operand, weight: Operand, bias: Operand | None = 0.0) -> Traced:
    """Gives x @ transpose(weight) + bias."""

def conv1d(
    x: Operand,
    weight: Operand,
    bias: Operand | None = 0.0,
    stride: int = 1,
    padding: int | Sequence[int] | Literal["same", "valid"] = 0,
    dilation: int = 1,
    groups: int = 1,
) -> Traced:
    """Gives x convolved along its last axis."""

def conv2d(
    x: Operand,
    weight: Operand,
    bias: Operand | None = 0.0,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] | Literal["same", "valid"] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
) -> Traced:
    """Gives x convolved, in NCHW."""

def attention(
    q: Operand,
    k: Operand,
    v: Operand,
    mask: Operand | None = 1.0,
    bias: Operand | None = 0.0,
    causal: bool = False,
    scale: Operand | Literal["auto"] | None = "auto",
) -> Traced:
    """Gives softmax(q @ transpose(k) * scale + bias) @ v."""

def max_pool2d(
    x: Operand,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    ceil_mode: bool = False,
) -> Traced:
    """Gives the greatest value of each window, in NCHW."""

def avg_pool2d(
    x: Operand,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Traced:
    """Gives the mean of each window, in NCHW."""

def pad(
    x: Operand,
    pad: int | Sequence[int],
    mode: Literal["constant", "reflect", "replicate"] = "constant",
    value: Operand | None = 0,
) -> Traced:
    """Gives x with more before and after its last axes, or less."""

def interpolate(
    x: Operand,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: Literal["nearest", "bilinear"] = "nearest",
    align_corners: bool = False,
) -> Traced:
    """Gives images in NCHW, at another size."""

def embedding(ids: Operand, table: Operand) -> Traced:
    """Gives the rows of table at ids; 0 for one out of range."""

def index_select(x: Operand, axis: int, index: Operand) -> Traced:
    """Gives the slices of x at index, along an axis; 0 for one out of range."""

def gather(x: Operand, axis: int, index: Operand) -> Traced:
    """Gives for each element of index, x at that place along an axis; 0 for one out of range."""

def reshape(x: Operand, shape: int | Sequence[int]) -> Traced:
    """Gives x in another shape; one extent may be -1."""

def transpose(x: Operand, a: int = -2, b: int = -1) -> Traced:
    """Gives x with two axes swapped."""

def permute(x: Operand, axes: int | Sequence[int]) -> Traced:
    """Gives x with its axes in this order."""

def expand(x: Operand, shape: int | Sequence[int]) -> Traced:
    """Gives x broadcast to a shape; -1 keeps an extent."""

def flip(x: Operand, axes: int | Sequence[int]) -> Traced:
    """Gives x backwards along these axes."""

def concat(tensors: Sequence[Operand], axis: int = 0) -> Traced:
    """Gives the tensors, joined along an axis."""

def stack(tensors: Sequence[Operand], axis: int = 0) -> Traced:
    """Gives the tensors, side by side along a new axis."""

def flatten(x: Operand, start_dim: int = 0, end_dim: int = -1) -> Traced:
    """Gives x with a run of axes made one."""

def squeeze(x: Operand, axis: int | Sequence[int] | None = None) -> Traced:
    """Gives x without axes of extent 1. With no `axis`, it takes them all."""

def unsqueeze(x: Operand, axis: int) -> Traced:
    """Gives x with an axis of 1 more."""

def split(x: Operand, sizes: int | Sequence[int], axis: int = 0) -> tuple[Traced, ...]:
    """Gives pieces of x, of these sizes along an axis."""

def chunk(x: Operand, chunks: int, axis: int = 0) -> tuple[Traced, ...]:
    """Gives x in equal pieces along an axis."""

def tril(x: Operand, diagonal: Operand | None = 0) -> Traced:
    """Gives x on and below a diagonal, and 0 elsewhere."""

def triu(x: Operand, diagonal: Operand | None = 0) -> Traced:
    """Gives x on and above a diagonal, and 0 elsewhere."""
