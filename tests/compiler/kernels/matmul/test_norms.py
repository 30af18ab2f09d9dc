"""An RMS norm before a thin product."""

import pytest

from tests.helpers.harness import dispatch_count, spec_of

pytestmark = pytest.mark.sweep


@pytest.mark.parametrize(
    ("x", "w", "step"),
    [
        ([1, 64], [40, 64], "linear(rms_norm(x, g), w)"),
        ([1, 64], [520, 64], "silu(linear(rms_norm(x, g, eps=0.5), w))"),
        ([37], [9, 37], "linear(rms_norm(x), w) + g[0]"),
        ([3, 48], [20, 48], "linear(rms_norm(x, g), w)"),
        ([2, 40], [40, 24], "rms_norm(x, g) @ w"),
        ([2, 1, 32], [2, 32, 5], "rms_norm(x, g) @ w"),
        ([1, 64], [40, 64], "linear(x * rsqrt(sum(square(x), -1, keepdims=true) + 1) * g, w)"),
    ],
    ids=str,
)
def test_shares_its_kernel(form, x, w, step):
    program = form.check(spec_of({"x": x, "w": w, "g": x[-1:]}, step), [True])
    assert len(program.plan.dispatches) == 1


@pytest.mark.parametrize(
    "step",
    [
        "linear(x * rsqrt(sum(square(x), 0, keepdims=true) + 1) * g, w)",
        "linear(x * rsqrt(sum(square(x), 0)[:, None] + 1) * g, w)",
        "linear(x * rsqrt(sum(square(x + g), 1, keepdims=true)), w)",
        "linear(x * rsqrt(sum(square(x), 1, keepdims=true) + square(g[:, None])), w)",
        "linear(rms_norm(x) * g[:, None], w)",
        "linear(rms_norm(x) + g, w)",
    ],
)
def test_what_only_looks_like_one_is_right(form, step):
    form.check(spec_of({"x": [4, 4], "w": [24, 4], "g": [4]}, step), [True])


@pytest.mark.no_device
def test_a_large_product_does_not_sum_the_squares_again():
    inputs = {"x": [1, 4096], "w": [4096, 4096]}
    assert dispatch_count(spec_of(inputs, "linear(rms_norm(x), w)")) == 2
