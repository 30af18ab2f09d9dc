"""Row programs on permuted and ragged tensors: each is one kernel, which follows its buffers."""

import numpy as np
import pytest

from tests.helpers.harness import plan_of, program_of, reason_codes, spec_of
from wgslfuse.compiler.kernels.reduce import family, rows, splits
from wgslfuse.plan.limits import required_limits

pytestmark = pytest.mark.sweep

STAGED, ALONG, ACROSS = "by way of workgroup memory", "along the row", "across rows"
THERE_AND_BACK = "layer_norm(permute(x, [0, 2, 3, 1])); x + permute(_, [0, 3, 1, 2])"
# What the schedule must say, under default limits and in f16.
LAYOUTS = [
    ([3, 13, 4, 6], THERE_AND_BACK, ["whole words", ACROSS]),
    ([3, 13, 7, 7], THERE_AND_BACK, ["single elements", ACROSS]),
    ([5, 3, 7, 16], "softmax(x); permute(_, [0, 2, 1, 3])", ["whole words", ALONG]),
    ([3, 41, 72], "rms_norm(transpose(x))", [ACROSS, STAGED]),
    ([2, 500, 45], "softmax(transpose(x))", [ACROSS, STAGED]),
    ([3, 41, 72], "transpose(rms_norm(x))", [ALONG, STAGED]),
    ([37, 3001], "transpose(log_softmax(x))", [ALONG, "streamed", STAGED]),
    ([3, 45, 24], "permute(softmax(x), [1, 2, 0])", [ALONG, STAGED]),
    ([1001, 3], "transpose(softmax(x))", ["1 thread to a row", STAGED]),
    ([3, 1001], "softmax(transpose(x))", [ACROSS, STAGED]),
    ([1001, 7], "layer_norm", ["1 thread to a row", STAGED]),
    ([5, 7, 33], "softmax(permute(x, [1, 0, 2]))", ["cut from whole words", STAGED]),
    ([5, 3, 301], "rms_norm(permute(x, [1, 0, 2]))", ["pairs"]),
    ([9, 8, 2, 4], "permute(softmax(x), [2, 0, 1, 3])", []),
    ([5, 45, 3], "softmax(x, 1)", ["single elements", ACROSS]),
    ([5, 9, 24], "sum(permute(x, [2, 1, 0]), 1)", ["whole words", ACROSS]),
    ([9, 5, 24], "argmax(permute(x, [2, 0, 1]))", ["1 row"]),
    ([301, 7], "argmax(x, 0)", ["strided along the row", "1 to a workgroup"]),
    ([9, 3, 37], "softmax(permute(x, [2, 0, 1]))", [ALONG, STAGED]),
    ([45, 1000], "transpose(rms_norm(x))", [ALONG, STAGED]),
]


def spec_for_layout(shape, steps, **keys):
    return spec_of({"x": shape}, *steps.split("; "), **keys)


@pytest.mark.parametrize(("shape", "steps", "phrases"), LAYOUTS, ids=str)
@pytest.mark.crossed
def test_each_layout_is_one_kernel_and_right(form, shape, steps, phrases):
    spec = spec_for_layout(shape, steps)
    portable = program_of(spec, "f16")
    [kernel] = portable.kernels
    assert [phrase for phrase in phrases if phrase not in kernel.schedule] == []
    assert required_limits(portable.plan) == {}
    form.check(spec, [True])


@pytest.mark.slow
@pytest.mark.crossed
@pytest.mark.parametrize(("shape", "steps"), [layout[:2] for layout in LAYOUTS[1::2]], ids=str)
def test_every_setting_is_right(form, shape, steps):
    program = program_of(spec_for_layout(shape, steps), form.dtype, form.target)
    for settings in program.writers[0].candidates[1:]:
        form.check_program(program.with_kernel(0, program.writers[0].write(settings)))


@pytest.mark.no_device
def test_a_norm_over_channels_moves_whole_words_and_nothing_twice():
    program = program_of(spec_for_layout([64, 96, 56, 56], THERE_AND_BACK), "f16")
    assert program.plan.bytes_moved == program.floor_bytes
    assert [kernel.slow for kernel in program.kernels] == [{}]


def test_outputs_of_any_type_are_staged_in_turn(form):
    steps = "p = softmax(x)", "best = (p == max(p, -1, true)) * 7", "half = cast(p * 200, u8)"
    outputs = {"p": "f32", "best": "i32", "half": "u8"}
    x = np.random.default_rng(0).permuted(np.tile([0, -1e4, -1e4, 0, -1e4], (99, 1)), axis=1)
    out = form.run({"x": x}, *steps, outputs=outputs)
    for name, value in (("p", 0.5), ("best", 7), ("half", 100)):
        np.testing.assert_array_equal(out[name], (x == 0) * value)


def test_a_value_and_its_transpose_are_stored_by_different_kernels(form):
    spec = spec_of({"x": [24, 40]}, "y = softmax(x)", "z = transpose(y)", outputs=["y", "z"])
    assert len(form.check(spec, [True]).kernels) == 2


def test_a_permuted_value_is_not_reduced_as_if_it_were_in_place(form):
    form.check(spec_of({"x": [24, 24]}, "softmax(transpose(softmax(x)))"), [True])
    form.check(spec_of({"x": [24, 24]}, "s = softmax(x)", "s + transpose(s)"), [True])


def test_long_rows_that_are_transposed_store_only_their_statistics(form, monkeypatch):
    monkeypatch.setattr(rows, "MANY_ELEMENTS", 0)
    program = form.check(spec_of({"x": [5, 4099]}, "transpose(softmax(x))"), [True])
    assert set(reason_codes(program)) == {"other-order"}
    assert {buffer.shape[0] for buffer in program.plan.with_role("temp")} == {5}
    assert sum(buffer.bytes for buffer in program.plan.with_role("temp")) <= 64


@pytest.mark.parametrize("shape", [[37, 5, 7], [40, 8, 3, 3], [3001, 3, 2]], ids=str)
@pytest.mark.parametrize("steps", ["softmax(x, {})", "x / sqrt(var(x, {0}, true))"])
@pytest.mark.crossed
def test_short_runs_are_first_reduced_across(form, monkeypatch, shape, steps):
    monkeypatch.setattr(splits, "LARGE", 0)
    axes = [0, *range(2, len(shape))]
    program = form.check(spec_of({"x": shape}, steps.format(axes)), [True])
    assert "short-runs" in reason_codes(program)
    assert [d.bindings[0].buffer for d in program.plan.dispatches].count("x") == 2


@pytest.mark.no_device
@pytest.mark.parametrize(
    ("shape", "step", "dispatches"),
    [
        ([40001, 33], "layer_norm", 1),
        ([4001, 333], "layer_norm", 1),
        ([41, 33333], "layer_norm", 2),
        ([33, 40001], "softmax(x, 0)", 2),
    ],
    ids=str,
)
def test_packed_rows_that_share_words_take_no_atomic_for_each_element(shape, step, dispatches):
    assert np.prod(shape) >= family.MAX_ATOMIC_STORES
    plan = plan_of(spec_of({"x": shape}, step), "f16")
    assert len(plan.dispatches) == dispatches
    assert "_scatter" not in plan.dispatches[-1].source
