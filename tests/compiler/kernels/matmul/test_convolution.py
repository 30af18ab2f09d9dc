"""conv2d: as an implicit matmul, and as a direct kernel."""

from itertools import product

import numpy as np
import pytest

from tests.helpers.harness import graph_of, program_of, spec_for, spec_of
from wgslfuse.graph.reference import evaluate

pytestmark = [pytest.mark.sweep, pytest.mark.products]
SLOW = pytest.mark.slow


def by_definition(x, w, stride, padding, dilation, groups):
    top, left, bottom, right = padding
    height = (x.shape[2] + top + bottom - (w.shape[2] - 1) * dilation[0] - 1) // stride[0] + 1
    width = (x.shape[3] + left + right - (w.shape[3] - 1) * dilation[1] - 1) // stride[1] + 1
    out = np.zeros((len(x), len(w), height, width))
    for (n, o, i, j), (c, p, q) in product(np.ndindex(out.shape), np.ndindex(w.shape[1:])):
        row, col = i * stride[0] + p * dilation[0] - top, j * stride[1] + q * dilation[1] - left
        if 0 <= row < x.shape[2] and 0 <= col < x.shape[3]:
            channel = o // (len(w) // groups) * w.shape[1] + c
            out[n, o, i, j] += x[n, channel, row, col] * w[o, c, p, q]
    return out


@pytest.mark.parametrize(
    ("x", "w", "options", "schedule"),
    [
        ([2, 3, 8, 8], [6, 3, 3, 3], ([1, 1], [1, 1, 1, 1], [1, 1], 1), "tiles"),
        ([2, 6, 9, 11], [20, 3, 3, 2], ([2, 1], [0, 2, 1, 0], [1, 3], 2), "tiles"),
        ([2, 2, 9, 32], [9, 2, 2, 8], ([2, 8], [0, 0, 0, 0], [1, 1], 1), "tiles"),
        ([1, 3, 5, 21], [9, 3, 3, 8], ([1, 3], [1, 3, 1, 5], [1, 1], 1), "tiles"),
        ([3, 12, 6, 6], [8, 12, 1, 1], ([1, 1], [0, 0, 0, 0], [1, 1], 1), "tiles"),
        ([2, 3, 4, 16], [3, 1, 3, 3], ([1, 1], [1, 1, 1, 1], [1, 1], 3), "whole words"),
        ([1, 2, 7, 7], [2, 1, 5, 5], ([2, 2], [2, 2, 2, 2], [1, 1], 2), "reduce: "),
        ([1, 2, 5, 8], [4, 1, 3, 3], ([1, 1], [2, 2, 2, 2], [2, 2], 2), "2 rows that share"),
        ([1, 1, 9, 9], [1, 1, 9, 9], ([1, 1], [4, 4, 4, 4], [1, 1], 1), "reduce: "),
        ([1, 2, 2, 4], [2, 1, 1, 1], ([1, 1], [1, 4, 0, 0], [1, 1], 2), "pointwise"),
    ],
    ids=str,
)
@pytest.mark.crossed
def test_matches_the_definition_in_one_kernel(form, x, w, options, schedule):
    random = np.random.default_rng(0)
    arrays = {"x": random.integers(-3, 4, x), "w": random.integers(-3, 4, w)}
    # The 1 that the prologue adds must not reach the padding.
    step = "conv2d(x + 1, w, 0, {}, {}, {}, {})".format(*options)
    expected, spec = by_definition(arrays["x"] + 1, arrays["w"], *options), spec_for(arrays, step)
    np.testing.assert_array_equal(evaluate(graph_of(spec), arrays)["out"], expected)
    np.testing.assert_array_equal(form.run(arrays, step), expected)
    [kernel] = program_of(spec, form.dtype, form.target).kernels
    assert schedule in kernel.schedule


@pytest.mark.parametrize(
    ("x", "w", "options", "phrases"),
    [
        pytest.param(
            [1, 2, 8, 24],
            [2, 1, 9, 9],
            "padding=4, groups=2",
            ["4 rows that share", "9 taps"],
            marks=SLOW,
        ),
        ([1, 2, 5, 12], [2, 1, 9, 11], "padding=5, groups=2", ["whole words", "11 taps"]),
        pytest.param(
            [2, 3, 7, 7],
            [3, 1, 3, 5],
            "padding=[1, 2], groups=3",
            ["7 rows that share", "single"],
            marks=SLOW,
        ),
        ([1, 11, 6, 16], [3, 11, 3, 3], "padding=1", ["3 rows that share", "whole words", "taps"]),
        pytest.param(
            [2, 13, 5, 9],
            [2, 13, 3, 3],
            "stride=2, padding=1",
            ["single elements", "taps"],
            marks=SLOW,
        ),
        pytest.param(
            [1, 2, 127, 263], [7, 2, 1, 3], "padding=[0, 1]", ["7 rows that share"], marks=SLOW
        ),
    ],
    ids=str,
)
@pytest.mark.crossed
def test_windows_are_written_out_a_block_of_taps_at_a_time(form, x, w, options, phrases):
    spec = spec_of({"x": x, "w": w}, f"conv2d(x + 1, w, {options})")
    [kernel] = program_of(spec, "f16").kernels
    assert [phrase for phrase in phrases if phrase not in kernel.schedule] == []
    form.check(spec, [True])


def test_padding_is_zero_whatever_lies_beside_it_in_memory(form):
    x = np.ones((1, 2, 4, 8))
    x[0, 0] = -np.inf
    out = form.run({"x": x, "w": np.ones((2, 1, 3, 3))}, "conv2d(x, w, padding=1, groups=2)")
    np.testing.assert_array_equal(out[0, 1], np.outer([2, 3, 3, 2], [2, 3, 3, 3, 3, 3, 3, 2]))


@pytest.mark.slow
def test_a_residual_block_and_a_deep_convolution(form):
    small = {"range": [-0.1, 0.1]}
    spec = spec_of(
        {
            "x": [1, 8, 6, 6],
            "up": {"shape": [384, 8, 1, 1], **small},
            "down": {"shape": [8, 384, 3, 3], **small},
            "bias": [8],
        },
        {"conv2d": "up"},
        "relu",
        {"conv2d": {"weight": "down", "bias": "bias", "padding": "same"}},
        "relu(_ + x)",
    )
    program = form.check(spec)
    assert ["split" in kernel.schedule for kernel in program.kernels] == [False, True, False]


@pytest.mark.parametrize("groups", [1, 8])
@pytest.mark.parametrize("images", ["gelu(x0)", "softmax(x0)", "x0 + x1 + x2 + x3 + x4 + x5 + x6"])
@pytest.mark.crossed
def test_a_cut_stores_the_images_and_never_their_patches(f32, images, groups):
    inputs = {f"x{i}": [1, 8, 8, 8] for i in range(7)} | {"w": [8, 8 // groups, 3, 3]}
    program = program_of(spec_of(inputs, f"conv2d({images}, w, padding=1, groups={groups})"))
    assert [buffer.shape for buffer in program.plan.with_role("temp")] == [(1, 8, 8, 8)]
    f32.check_program(program)
