"""The reference's own values, against answers that do not come from it."""

import math

import numpy as np
import pytest

from tests.helpers.harness import graph_of, spec_for, spec_of
from wgslfuse.bench.check.data import generate_inputs
from wgslfuse.graph.ops import OPS
from wgslfuse.graph.reference import evaluate
from wgslfuse.graph.special import erf, erfc
from wgslfuse.plan.dtypes import DType

pytestmark = pytest.mark.sweep

X = [-2.5, 0.0, 0.5]
KNOWN = {
    "add(x, 2)": [-0.5, 2, 2.5],
    "sub(x, 2)": [-4.5, -2, -1.5],
    "mul(x, 2)": [-5, 0, 1],
    "div(x, 2)": [-1.25, 0, 0.25],
    "pow(x, 3)": [-15.625, 0, 0.125],
    "pow(x, 0)": [1, 1, 1],
    "minimum(x, 0.25)": [-2.5, 0, 0.25],
    "maximum(x, 0.25)": [0.25, 0.25, 0.5],
    "scale(x, 3)": [-7.5, 0, 1.5],
    "neg(x)": [2.5, 0, -0.5],
    "abs(x)": [2.5, 0, 0.5],
    "sign(x)": [-1, 0, 1],
    "floor(x)": [-3, 0, 0],
    "ceil(x)": [-2, 0, 1],
    "round(x)": [-2, 0, 0],
    "round(x + 1)": [-2, 1, 2],
    "square(x)": [6.25, 0, 0.25],
    "sqrt(x + 6.5)": [2, 2.5495098, 2.6457513],
    "rsqrt(x + 6.5)": [0.5, 0.39223227, 0.37796447],
    "reciprocal(x + 2)": [-2, 0.5, 0.4],
    "exp(x)": [0.082084999, 1, 1.6487213],
    "log(x + 3.5)": [0, 1.252763, 1.3862944],
    "log1p(x + 2.5)": [0, 1.252763, 1.3862944],
    "sin(x)": [-0.59847214, 0, 0.47942554],
    "cos(x)": [-0.80114362, 1, 0.87758256],
    "erf(x)": [-0.99959305, 0, 0.52049988],
    "tanh(x)": [-0.9866143, 0, 0.46211716],
    "sigmoid(x)": [0.07585818, 0.5, 0.62245933],
    "relu(x)": [0, 0, 0.5],
    "silu(x)": [-0.18964545, 0, 0.31122967],
    "softplus(x)": [0.078889734, 0.69314718, 0.97407698],
    "mish(x)": [-0.19681620, 0, 0.37524521],
    "hardsigmoid(2 * x)": [0, 0.5, 2 / 3],
    "hardswish(x)": [-2.5 / 12, 0, 3.5 / 12],
    "leaky_relu(x)": [-0.025, 0, 0.5],
    "leaky_relu(x, alpha=2)": [-5, 0, 0.5],
    "elu(x)": [-0.917915, 0, 0.5],
    "elu(x, 2)": [-1.83583, 0, 0.5],
    "gelu(x)": [-0.015524163, 0, 0.34573123],
    "gelu(x, approximate=tanh)": [-0.015084266, 0, 0.34571401],
    "clamp(x, -1, 0.25)": [-1, 0, 0.25],
    "clamp(x, max=0.25)": [-2.5, 0, 0.25],
    "clamp(x, 1, -1)": [-1, -1, -1],
    "where(x, 1, 2)": [1, 2, 1],
    "lt(x, 0)": [1, 0, 0],
    "le(x, 0)": [1, 1, 0],
    "gt(x, 0)": [0, 0, 1],
    "ge(x, 0)": [0, 1, 1],
    "eq(x, 0)": [0, 1, 0],
    "ne(x, 0)": [1, 0, 1],
    "isnan(log(x))": [1, 0, 0],
    "isinf(log(x))": [0, 1, 0],
}
M = [[1, 2, 6], [0, -4, 4]]
KNOWN_ON_A_MATRIX = {
    "floor_divide(m, -4)": [[-1, -1, -2], [0, 1, -1]],
    "remainder(m, 5)": [[1, 2, 1], [0, 1, 4]],
    "cast(m * 40.9, i8)": [[40, 81, 127], [0, -128, 127]],
    "bitwise_and(cast(m, i32), 6)": [[0, 2, 6], [0, 4, 4]],
    "bitwise_or(m > 1, m < 0)": [[0, 1, 1], [0, 1, 1]],
    "bitwise_xor(cast(m, i32), 3)": [[2, 1, 5], [3, -1, 7]],
    "bitwise_not(cast(m, i32))": [[-2, -3, -7], [-1, 3, -5]],
    "bitwise_left_shift(cast(m, i32), 2)": [[4, 8, 24], [0, -16, 16]],
    "bitwise_right_shift(cast(m, i32), 1)": [[0, 1, 3], [0, -2, 2]],
    "arange(7, 0, -3) + m[0]": [8, 6, 7],
    "tensor([[1], [0.5]]) * m": [[1, 2, 6], [0, -2, 2]],
    "batch_norm(m, m[0], 3, 2, 1, eps=1)": [[1, 1, 1], [0, -5, -1]],
    "group_norm(m[:, :2], 1, eps=0)": [[-1, 1], [1, -1]],
    "argmax(m, 0)": [0, 0, 0],
    "argmin(m)": 4,
    "topk(m, 2)[1]": [[2, 1], [2, 0]],
    "cumsum(m, 1)": [[1, 3, 9], [0, -4, 0]],
    "conv1d(m, m[None, :, :2])": [[21, -2]],
    "max_pool2d(m[None], 2, 1)": [[[2, 6]]],
    "avg_pool2d(m[None], 2, 1)": [[[-0.25, 2]]],
    "pad(m[0], [2, 1], reflect)": [6, 2, 1, 2, 6, 2],
    "interpolate(m[None], 2)": [[[1, 2], [0, -4]]],
    "embedding(tensor([1, 1]), m)": [[0, -4, 4], [0, -4, 4]],
    "index_select(m, 1, tensor([-1, 3]))": [[6, 0], [4, 0]],
    "gather(m, 0, tensor([[1, 0]]))": [[0, 2]],
    "expand(m[0, :2], [2, -1])": [[1, 2], [1, 2]],
    "flip(m, 1)": [[6, 2, 1], [4, -4, 0]],
    "flatten(m)": [1, 2, 6, 0, -4, 4],
    "squeeze(m[:1])": [1, 2, 6],
    "unsqueeze(m[0], 1)": [[1], [2], [6]],
    "split(m, [1, 2], 1)[1]": [[2, 6], [-4, 4]],
    "chunk(m, 2, 1)[1]": [[6], [4]],
    "tril(m)": [[1, 0, 0], [0, -4, 0]],
    "triu(m, 1)": [[0, 2, 6], [0, 0, 4]],
    "sum(m)": 9,
    "sum(m, 0)": [1, -2, 10],
    "sum(m, axis=[0, -1], keepdims=true)": [[9]],
    "mean(m, dim=1, keepdim=True)": [[3], [0]],
    "max(m, -1)": [6, 4],
    "min(m, axis=all)": -4,
    "var(m, 1)": [7, 16],
    "var(m, 0, correction=0)": [0.25, 9, 1],
    "logsumexp(m, 0)": [1.3132617, 2.0024757, 6.126928],
    "logsumexp(m * 1000)": 6000,
    "softmax(m, 0)": [[0.73105858, 0.99752738, 0.88079708], [0.26894142, 0.0024726232, 0.11920292]],
    "log_softmax(m[0])": [-5.0247449, -4.0247449, -0.024744891],
    "layer_norm(m[1], 2, 1, eps=16 / 3)": [1, -1, 3],
    "layer_norm(m[1] / 1000)": [0, -0.87988269, 0.87988269],
    "rms_norm(m[1], m[0], eps=16 / 3)": [0, -2, 6],
    "rms_norm(m[1] / 1000)": [0, -1.1710801, 1.1710801],
    "matvec(m, m[0])": [41, 16],
    "matvec(m, m)": [[41, 16], [16, 32]],
    "matmul(m, transpose(m))": [[41, 16], [16, 32]],
    "matmul(m[0], m[1])": 16,
    "matmul(m[:, 0], m)": [1, 2, 6],
    "matmul(m[:, None], m[0])": [[41], [16]],
    "linear(m, m, m[0, :2])": [[42, 18], [17, 34]],
    "linear(m[1], m)": [16, 32],
    "conv2d(m[None], m[None, None, :, :2], 10)": [[[31, 8]]],
    "conv2d(m[None], m[None, None, :1], padding=same)": [[[14, 41, 14], [-24, 16, 4]]],
    "conv2d(m[None], m[None, None, :1, :2], dilation=2, padding=[0, 1], stride=[2, 1])": [
        [[4, 13, 2]]
    ],
    "conv2d(m[:, None], m[:, None, None, 1:], m[:, 0], groups=2)": [[[15, 41]], [[-16, 32]]],
    "attention(m, m, m, causal=true, scale=0)": [[1, 2, 6], [0.5, -1, 5]],
    "reshape(m, [3, -1])": [[1, 2], [6, 0], [-4, 4]],
    "transpose(m)": [[1, 0], [2, -4], [6, 4]],
    "permute(m[None], [2, 0, 1])": [[[1, 0]], [[2, -4]], [[6, 4]]],
    "concat([m[..., ::2], m[:, -2, None]], -1)": [[1, 6, 2], [0, 4, -4]],
    "stack([m[0], m[1]], -1)": [[1, 0], [2, -4], [6, 4]],
}


def reference(expression, **arrays):
    arrays = {name: np.array(values, np.float32) for name, values in arrays.items()}
    return evaluate(graph_of(spec_for(arrays, expression)), arrays)["out"]


@pytest.mark.parametrize(("expression", "expected"), KNOWN.items())
@pytest.mark.filterwarnings("ignore:.*clamp reads 1 as")
def test_known_answer(expression, expected):
    np.testing.assert_allclose(reference(expression, x=X), expected, rtol=1e-6)


@pytest.mark.parametrize(("expression", "expected"), KNOWN_ON_A_MATRIX.items())
@pytest.mark.filterwarnings("ignore:.*conv2d reads 10 as")
def test_known_answer_on_a_matrix(form, expression, expected):
    exact = reference(expression, m=M)
    assert exact.shape == np.shape(expected)
    np.testing.assert_allclose(exact, expected, rtol=1e-6)
    np.testing.assert_allclose(form.run({"m": M}, expression), expected, form.rtol, atol=1e-6)


def test_every_op_has_a_known_answer():
    assert {call.partition("(")[0] for call in KNOWN | KNOWN_ON_A_MATRIX} == set(OPS)


def test_error_function_agrees_with_the_standard_library():
    x = np.concatenate([np.linspace(-6, 25, 997), np.geomspace(1e-30, 1, 200)])
    np.testing.assert_allclose(erf(x), list(map(math.erf, x)), rtol=1e-9)
    np.testing.assert_allclose(erfc(x), list(map(math.erfc, x)), rtol=1e-9)


def test_rounds_where_the_plan_stores_and_nowhere_else():
    arrays = {"x": np.array([1, 60000], np.float16)}
    graph = graph_of(spec_for(arrays, "h = x * 1.5 + 0.0001", "y = h - x * 1.5"), "f16")
    [h] = [node for node, label in graph.labels.items() if label == "h"]
    assert evaluate(graph, arrays)["y"].tolist() == [np.float16(0.0001)] * 2
    assert evaluate(graph, arrays, {h: DType.F16})["y"].tolist() == [0, np.float16(0.0001)]
    saturated = evaluate(graph, arrays, {h: DType.F16}, saturating={h})
    assert saturated["y"].tolist() == [0, 65504 - 90000]


def test_slices_of_a_large_tensor_join_up():
    graph = graph_of(spec_of({"x": [700, 1000], "r": [700, 1], "c": [1000]}, "x * exp(r) + -c"))
    inputs = generate_inputs(graph)
    x, r, c = (values.astype(float) for values in inputs.values())
    np.testing.assert_array_equal(evaluate(graph, inputs)["out"], np.float32(x * np.exp(r) - c))
