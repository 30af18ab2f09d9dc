"""Look-ups, windows and resampling: right at awkward sizes, and fused into their readers."""

import numpy as np
import pytest

from tests.helpers.harness import dispatch_count, program_of, spec_of


def ids(shape, reach):
    return {"shape": shape, "dtype": "i32", "range": [-reach, reach]}


IMAGE_INPUTS = {"x": ["n", 3, "h", "w"], "k": [6, 3, 3, 3], "i": ids([2, 5], 20)}
IMAGE_STEPS = [
    "x[i]",
    "x[:, :, i, 1:]",
    "x[..., i]",
    "x[0, None, :, i[0, 0]]",
    "transpose(x)[:, :, i % 3] * 2",
    "gather(x, 3, expand(i, [2, 3, 2, 5]))",
    "gather(x, 1, argmax(x, 1, true))",
    "embedding(i, x[0, 0])[..., i]",
    "tensor([0.5, 1.5, 2.5])[:, None, None] * x + tensor([[3, 4]])[0, i[0, 0]]",
    f"tensor({[n / 7 for n in range(20)]})[i]",
    "x + arange(1.0, 2.5, 0.5)[:, None, None] * arange(w, 0, -1)",
    "flip(x, [1, -1]) + tril(x, 1) - triu(x)",
    "concat(split(x, [1, w - 1], -1), 3) * chunk(flatten(x, 1, 2), 3, 1)[1][:, None]",
    "squeeze(unsqueeze(x[:1], 2)) + 1",
    "pad(x, [1, 2, 0, 3])",
    "pad(x, [8, -1, -1, 2, 1, 0], value=-2.5)",
    "pad(x, [3, 2, 1, 4], mode=reflect)",
    "pad(x, [0, 9], mode=replicate)",
    "interpolate(x, scale_factor=2)",
    "interpolate(x, [7, 5])",
    "interpolate(x, scale_factor=2, mode=bilinear)",
    "interpolate(x, scale_factor=[0.6, 1.5], mode=bilinear)",
    "interpolate(x, [4, 31], mode=bilinear, align_corners=true)",
    "max_pool2d(x - 5, 3, 2, 1)",
    "max_pool2d(x, 3, 1, 1)",
    "max_pool2d(x, 2, ceil_mode=true)",
    "max_pool2d(x - 5, [2, 3], 2, 1, 2, true)",
    "avg_pool2d(x, 3, 2, 1, true, false)",
    "avg_pool2d(x, [h, w])",
    "conv2d(abs(pad(x, [1, 1, 1, 1], mode=reflect)), abs(k))",
    "conv2d(abs(interpolate(x, scale_factor=2)), abs(k), padding=1)",
    "conv1d(abs(x[:, :, 0]), abs(k[:, :, 0]), bias=1, stride=2, padding=[2, 1])",
    "batch_norm(x, k[0, :, 0, 0], abs(k[1, :, 0, 0]) + 1, k[2, :, 0, 0], 1)",
    "group_norm(x, 3, k[0, :, 0, 0])",
]


def on_images(step, h, w, **keys):
    return spec_of(IMAGE_INPUTS, step, sizes={"n": 2, "h": h, "w": w}, **keys)


@pytest.mark.crossed
@pytest.mark.parametrize("step", IMAGE_STEPS)
@pytest.mark.parametrize("size", [(7, 13), pytest.param((8, 32), marks=pytest.mark.slow)], ids=str)
def test_it_matches_the_reference(form, step, size):
    form.check(on_images(step, *size))


@pytest.mark.slow
@pytest.mark.crossed
@pytest.mark.parametrize("step", [s for s in IMAGE_STEPS if "[2, 3, 2, 5]" not in s])
def test_one_build_serves_every_batch(form, step):
    spec = on_images(step, 6, 8, dynamic={"n": [1, 5]})
    program = program_of(spec, form.dtype, form.target)
    for n in (1, 5):
        form.check_at(spec, program, n=n)


@pytest.mark.parametrize(
    "step",
    [
        "pad(x, [2, 1], mode=reflect) + pad(x, [0, 3], value=1) * pad(x, [3, 0], mode=replicate)",
        "interpolate(x[None, None], scale_factor=2, mode=bilinear)",
        "interpolate(x[None, None], [3, 9])",
        "flip(tril(x, n - 4), [1]) * arange(n, 2 * n)",
        "x[:, arange(-20, 20)]",
    ],
)
def test_one_build_serves_every_width(f32, step):
    spec = spec_of({"x": [3, "n"]}, step, dynamic={"n": [3, 17]}, sizes={"n": 8})
    program = program_of(spec, "f32", f32.target)
    for n in (3, 8, 17):
        f32.check_at(spec, program, n=n)


@pytest.mark.parametrize("cols", [3, 8])
def test_an_index_out_of_range_gives_0_even_beside_nan(form, cols):
    spec = spec_of({"x": [2, cols], "i": ids([5], 2)}, "x[i]")
    x = np.stack([np.full(cols, np.nan), np.full(cols, np.nan)])
    [out] = form.run_spec(spec, {"x": x, "i": [2, -3, 2**31 - 1, -(2**31), 2**29]}).values()
    assert not out.any()


def test_a_pool_of_minus_infinity_keeps_it(form):
    out = form.run({"x": np.full((1, 4, 4), -np.inf)}, "max_pool2d(x, 3, 2, 1)")
    assert (out == -np.inf).all()


@pytest.mark.no_device
@pytest.mark.parametrize(
    "step",
    [
        "layer_norm(embedding(i, x[0, 0]) + 1)",
        "x[0, 0][i] @ x[0, 0]",
        "conv2d(pad(x, [1, 1, 1, 1], mode=reflect), k)",
        "conv2d(pad(x, [0, 1, 0, 1], value=1), k, stride=2)",
        "conv2d(interpolate(x, scale_factor=2), k, padding=1)",
        "relu(batch_norm(conv2d(x, k)[:, :], k[:, 0, 0, 0], k[:, 1, 0, 0]))",
        "max_pool2d(relu(x), 3, 2, 1) + 1",
        "silu(group_norm(x, 3))",
        "interpolate(x, scale_factor=2, mode=bilinear) * 2",
    ],
)
def test_it_is_one_kernel(step):
    assert dispatch_count(on_images(step, 16, 16)) == 1


@pytest.mark.no_device
def test_rows_are_looked_up_in_whole_words():
    spec = spec_of({"table": [100, 64], "i": ids([9], 100)}, "table[i]")
    assert "_gather" not in program_of(spec, "f16").plan.dispatches[0].source
