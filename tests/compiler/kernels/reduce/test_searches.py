"""`argmax`, `argmin`, reductions of integers, and sums over quantised rows."""

import numpy as np
import pytest

from tests.helpers.harness import dispatch_count, program_of, spec_of

ROWS = [
    ([4, 1], 1),
    ([70, 5], 1),
    ([9, 1000], 1),
    ([520, 4200], 1),
    ([70001], "all"),
    ([3, 5, 7], "all"),
    ([37, 20], 0),
    ([3000, 16], 0),
    ([2, 700, 3], 1),
]


@pytest.mark.slow
@pytest.mark.crossed
@pytest.mark.parametrize(("shape", "axis"), ROWS, ids=str)
@pytest.mark.parametrize("dtype", [{}, {"dtype": "u4"}], ids=["floats", "many equals"])
def test_the_first_extreme_is_found(form, shape, axis, dtype):
    steps = f"a = argmax(x, {axis})", f"b = argmin(x * 3, {axis}, true)", f"c = sum(x > 1, {axis})"
    form.check(spec_of({"x": {"shape": shape, **dtype}}, *steps, outputs=list("abc")), [True])


@pytest.mark.slow
@pytest.mark.crossed
@pytest.mark.parametrize(("shape", "axis"), ROWS[1:], ids=str)
def test_every_setting_finds_it(form, shape, axis):
    step = f"argmax(round(x) - mean(x * 0, {axis}, true), {axis})"
    program = program_of(spec_of({"x": shape}, step), form.dtype, form.target)
    last = len(program.kernels) - 1
    for settings in program.writers[last].candidates:
        form.check_program(program.with_kernel(last, program.writers[last].write(settings)))


@pytest.mark.parametrize("length", [5, 1001, 70001])
def test_a_row_with_no_greatest_still_gives_an_index_in_range(f32, length):
    x = np.stack([np.full(length, -np.inf), np.full(length, np.nan)])
    masked, undefined = f32.run({"x": x}, "argmax(x, 1)")
    assert masked == 0 and 0 <= undefined < length


@pytest.mark.slow
@pytest.mark.crossed
@pytest.mark.parametrize("dtype", ["q4", "q8"])
@pytest.mark.parametrize(
    ("rows", "out", "depth"),
    [(1, 8, 32), (1, 7, 96), (1, 2052, 1120), (3, 6, 4096), (7, 36, 96), (1, 2, 40000)],
)
def test_a_few_rows_by_a_quantised_matrix(form, dtype, rows, out, depth):
    inputs = {"x": [rows, depth], "w": {"shape": [out, depth], "dtype": dtype}, "b": [out]}
    steps = "a = silu(linear(x, w, b) / 16)", "c = w @ transpose(x + 1)"
    form.check(spec_of(inputs, *steps, outputs=["a", "c"]), [True])


@pytest.mark.no_device
@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize("rows", [1, 64])
def test_dequantising_joins_the_product(fused, rows):
    inputs = {"x": [rows, 256], "w": {"shape": [512, 256], "dtype": "q4"}}
    assert dispatch_count(spec_of(inputs, "linear(x, w)"), fused=fused) == 1
