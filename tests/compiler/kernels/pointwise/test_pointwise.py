"""Shapes, broadcasting, tails and grids."""

from dataclasses import replace

import numpy as np
import pytest

import wgslfuse
from tests.helpers.harness import SPECS, Harness, plan_of, program_of, spec_of
from wgslfuse.compiler.kernels.pointwise import settings
from wgslfuse.plan.target import DEFAULT_LIMITS, WEB, Limit

pytestmark = pytest.mark.sweep


@pytest.mark.parametrize("size", [1, 2, 3, 5, 7, 8, 9, 1023, 1025, 2047, 2049])
@pytest.mark.crossed
def test_tails(form, size):
    x = np.arange(size)
    np.testing.assert_array_equal(form.run({"x": x}, "1 - x"), 1 - x)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ([], []),
        ([5, 16], []),
        ([5, 16], [16]),
        ([5, 12], [12]),
        ([5, 16], [5, 1]),
        ([9, 13], [13]),
        ([9, 13], [9, 1]),
        ([50, 3], [3]),
        ([50, 3], [50, 1]),
        ([7, 1], [1, 9]),
        ([2, 3, 5, 5], [3, 1, 1]),
        ([2, 3, 5, 9], [2, 1, 5, 1]),
        ([3, 1, 5, 1, 8], [4, 1, 3, 1]),
        ([1, 1, 33], [33]),
    ],
    ids=str,
)
@pytest.mark.crossed
def test_broadcasting(form, left, right):
    a, b = (np.arange(np.prod(shape)).reshape(shape) for shape in (left, right))
    np.testing.assert_array_equal(form.run({"a": a, "b": b}, "a - 3 * b"), a - 3 * b)


@pytest.mark.parametrize("dtype", ["f32", "f16"])
def test_full_tensors_move_in_whole_words_at_odd_sizes(dtype):
    spec = spec_of({"x": [7, 3, 11, 11], "mu": [3, 1, 1], "w": [11]}, "(x - mu) * w")
    source = plan_of(spec, dtype).dispatches[0].source
    assert "in0[word]" in source
    assert "out0[word] =" in source
    assert "in0_at" not in source


def test_outputs_of_different_sizes_share_a_kernel(form):
    steps = "s = exp(k)", "b = bias * s", "y = x + b", "c = 2"
    spec = spec_of({"x": [300, 21], "bias": [21], "k": []}, *steps, outputs=["b", "y", "s", "c"])
    assert len(form.check(spec).plan.dispatches) == 1


def test_a_folded_grid_covers_every_element(device):
    target = replace(WEB, limits={**DEFAULT_LIMITS, Limit.WORKGROUPS: 4})
    program = Harness(device, "f32", target).check(spec_of({"x": [10 * 1024 + 1]}, "neg"))
    assert program.plan.dispatches[0].workgroups == (4, 3, 1)


def test_a_grid_that_grows_by_whole_rows_keeps_its_width(device):
    target = replace(WEB, limits={**DEFAULT_LIMITS, Limit.WORKGROUPS: 4})
    spec = spec_of({"x": ["n", 3 * 1024]}, "neg", sizes={"n": 2}, dynamic={"n": [1, 4]})
    harness = Harness(device, "f32", target)
    program = harness.check(spec)
    for n in (1, 4):
        assert program.plan.at({"n": n}).dispatches[0].workgroups == (3, n, 1)
        harness.check_at(spec, program, n=n)


def test_grids_fold_past_65535_workgroups():
    spec = wgslfuse.load(SPECS / "chain8.yaml")
    plan = plan_of(replace(spec, sizes={"large": spec.sizes["large"]}))
    assert plan.dispatches[0].workgroups == (32768, 2, 1)


@pytest.mark.parametrize("size", [1, 1020, 1029, 2049, 5000])
def test_two_words_to_a_thread(form, monkeypatch, size):
    monkeypatch.setattr(settings, "LARGE_WORDS", 0)
    spec = spec_of({"x": [size]}, "a = 1 - x", "b = x * x", outputs={"a": None, "b": "f32"})
    assert form.check(spec, [True]).kernels[0].settings.words == 2


def test_loads_that_both_sides_of_a_concat_need_are_made_once(f32):
    steps = "a = x[:, :8]", "b = x[:, 8:]", "concat([a * b, a + b + y], 1)"
    source = f32.check(spec_of({"x": [5, 16], "y": [8]}, *steps), [True]).kernels[0].dispatch.source
    before, branches = source.split("    var ", 1)
    assert (before.count("= in0["), branches.count("in0["), branches.count("in1[")) == (2, 0, 1)


@pytest.mark.parametrize(("channels", "kept"), [(2, 2), (3, 3), (4, 3), (4, 4)])
def test_pixels_become_planes(form, channels, kept):
    pixels = {"shape": [2, 5, 24, channels], "dtype": "u8"}
    spec = spec_of({"x": pixels}, f"permute(x[..., :{kept}] / 255, [0, 3, 1, 2])")
    assert f"each of {kept} planes" in form.check(spec).kernels[0].schedule


@pytest.mark.parametrize("dtype", ["f16", "bf16", "u8", "u4"])
def test_a_thread_stores_one_word_however_narrow_its_loads(form, dtype):
    spec = spec_of({"x": {"shape": [1027], "dtype": dtype}}, "y = x / 3", outputs={"y": "f32"})
    assert "4 elements per thread" in form.check(spec).kernels[0].schedule


RAGGED_LINES = {
    "x[1:-1, 1:-1] * 4 - x[2:, 1:-1] - x[:-2, 1:-1] - x[1:-1, 2:] - x[1:-1, :-2]": [5, 304],
    "x[:, 1:] - x[:, :-1] + b[1:]": [4, 302],
    "x * b + x[:, :1]": [5, 301],
    "concat([x, flip(x, -1), x[:, 3:]], -1)": [3, 299],
    "pad(x, [3, 2, 1, 0])": [3, 262],
}


@pytest.mark.crossed
@pytest.mark.parametrize("step", RAGGED_LINES)
@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16", "i32"])
def test_ragged_lines_are_loaded_as_words(form, step, dtype):
    shape = RAGGED_LINES[step]
    inputs = {"x": {"shape": shape, "dtype": dtype}} | ({"b": shape[-1:]} if "b" in step else {})
    [kernel] = form.check(spec_of(inputs, step), [True]).kernels
    assert "lie in one line" in kernel.dispatch.source or not kernel.slow


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ([37, 45], [1, 0]),
        ([40, 9, 3], [2, 1, 0]),
        ([41, 6, 8], [1, 0, 2]),
        ([3, 35, 2, 5], [2, 3, 1, 0]),
    ],
    ids=str,
)
@pytest.mark.crossed
def test_a_transpose_goes_in_tiles(form, shape, axes):
    x = np.arange(np.prod(shape)).reshape(shape)
    step = f"flatten(permute(x, {axes}))"
    np.testing.assert_array_equal(form.run({"x": x}, step), x.transpose(axes).ravel())
    assert "in tiles" in program_of(spec_of({"x": shape}, step), form.dtype).kernels[0].schedule


@pytest.mark.parametrize(
    ("inputs", "step"),
    [
        ({"x": [72, 136], "b": [136]}, "transpose(relu(x + b))"),
        ({"x": [3, 40, 5, 8], "b": [3, 8, 5, 40]}, "permute(x, [0, 3, 2, 1]) - b"),
        ({"x": [136, 32]}, "flip(transpose(x[:, 3:27]), 0)"),
        ({"x": {"shape": [48, 24], "dtype": "f32"}}, "flip(transpose(x), 1)"),
        ({"x": {"shape": [48, 24], "dtype": "u8"}}, "transpose(x) / 2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.crossed
def test_a_transpose_of_whole_words_goes_in_blocks(form, inputs, step):
    program = program_of(spec_of(inputs, step), form.dtype, form.target)
    [writer] = program.writers
    first, *_, last = (writer.write(s) for s in writer.candidates if s.words > 1)
    for kernel in (first, last):
        assert not kernel.slow
        form.check_program(program.with_kernel(0, kernel))


@pytest.mark.no_device
@pytest.mark.parametrize(
    ("shape", "axes", "dtype", "schedule"),
    [
        ([4096, 3, 768], [2, 1, 0], "f16", "64 elements per thread, in tiles for a transpose"),
        ([4096, 3, 768], [2, 1, 0], "f32", "4 elements per thread, in tiles for a transpose"),
        ([64, 3, 768], [2, 1, 0], "f16", "8 elements per thread, in tiles for a transpose"),
        ([3, 500, 8, 128], [1, 0, 3, 2], "f32", "4 elements per thread"),
        ([768, 24, 70, 3], [2, 0, 1, 3], "f32", "4 elements per thread, in tiles for a transpose"),
    ],
    ids=str,
)
def test_the_default_order_of_a_transpose(shape, axes, dtype, schedule):
    [kernel] = program_of(spec_of({"x": shape}, f"permute(x, {axes}) + 1"), dtype).kernels
    assert kernel.schedule == f"pointwise, {schedule}"


@pytest.mark.parametrize("shape", [[5, 13, 77], [3, 24, 64]], ids=str)
@pytest.mark.crossed
def test_a_small_transposed_input_goes_in_tiles_too(form, shape):
    spec = spec_of({"x": shape, "mean": shape[:0:-1]}, "x - transpose(mean)")
    assert "in tiles" in form.check(spec, [True]).kernels[0].schedule


def test_blocks_are_not_tried_where_a_thread_takes_planes():
    [writer] = program_of(spec_of({"x": [256, 4]}, "transpose(x) + 1")).writers
    assert {other.words for other in writer.candidates} == {1}


@pytest.mark.parametrize("shape", [[19, 1043], [2, 11, 1024], [13, 1026]], ids=str)
@pytest.mark.parametrize(
    "step",
    [
        "x[..., 2:, :] - 3 * x[..., :-2, :]",
        "x[..., 1:, 1:-1] - x[..., :-1, 2:] * x[..., :-1, :-2]",
        "x - pad(x, [0, 1, 1, 0])[..., :-1, 1:]",
    ],
)
@pytest.mark.crossed
def test_a_stencil_goes_in_tiles(form, shape, step):
    program = form.check(spec_of({"x": shape}, step), [True])
    is_long = shape[-1] - 2 * ("1:-1" in step) >= 1024 or form.dtype == "f32"
    assert ("for a stencil" in program.kernels[0].schedule) == is_long


@pytest.mark.slow
def test_every_tile_of_a_stencil_is_right(form):
    program = form.check(spec_of({"x": [21, 1101]}, "x[1:, 1:] - x[:-1, :-1]"), [True])
    for other in program.writers[0].candidates[1:]:
        form.check_program(program.with_kernel(0, program.writers[0].write(other)))
