"""The reduce family: every schedule, and its numbers."""

from dataclasses import replace

import numpy as np
import pytest

from tests.helpers.harness import Harness, plan_of, program_of, spec_of
from wgslfuse.compiler.kernels.reduce import across, along, schedule
from wgslfuse.compiler.kernels.reduce.rows import Rows
from wgslfuse.compiler.kernels.reduce.sizes import choose_schedule
from wgslfuse.compiler.kernels.reduce.splits import split_chunk
from wgslfuse.compiler.kernels.reduce.threads import MAX_STEPS
from wgslfuse.compiler.kernels.reduce.walk import Walk
from wgslfuse.plan.limits import required_limits
from wgslfuse.plan.target import DEFAULT_LIMITS, SUBGROUPS, WEB, Limit

pytestmark = pytest.mark.sweep

# A shape, the axes to reduce, and what the first kernel's schedule must say under default limits.
SCHEDULES = [
    ([1000, 2], [1], ["registers", "1 thread to a row", "by way of workgroup memory"]),
    ([301, 8], [1], ["registers", "whole words"]),
    ([301, 12], [1], ["registers", "whole words"]),
    ([301, 33], [1], ["registers", "by way of workgroup memory"]),
    ([37, 128], [1], ["registers", "whole words", "along the row"]),
    ([5, 1000], [1], ["registers", "whole words"]),
    ([3, 4097], [1], ["registers", "elements"]),
    ([1021], [0], ["1 row", "registers", "whole words"]),
    pytest.param([3, 20008], [1], ["streamed", "whole words"], marks=pytest.mark.slow),
    ([3, 20001], [1], ["streamed", "elements"]),
    ([3, 70008], [1], ["split", "whole words"]),
    pytest.param([3, 70001], [1], ["split", "elements"], marks=pytest.mark.slow),
    pytest.param([257, 511], [0, 1], ["1 row", "split"], marks=pytest.mark.slow),
    ([3, 1000], [0], ["registers", "across rows", "whole words"]),
    ([5, 33, 21], [1], ["registers", "across rows", "single elements"]),
    pytest.param(
        [2, 230, 136], [1], ["registers", "across rows", "whole words"], marks=pytest.mark.slow
    ),
    pytest.param(
        [3, 30, 35], [1], ["registers", "across rows", "single elements"], marks=pytest.mark.slow
    ),
    ([8, 260, 136], [1], ["streamed", "across rows", "whole words"]),
    pytest.param(
        [8, 260, 130], [1], ["streamed", "across rows", "single elements"], marks=pytest.mark.slow
    ),
    ([2049, 16], [0], ["split", "across rows", "whole words"]),
    ([40001, 3], [0], ["split", "across rows", "single elements"]),
    ([6, 5, 16], [0, 2], ["along the row", "whole words"]),
    ([3, 5, 7, 9], [0, 2], ["across rows", "single elements"]),
]


def every_kind(shape, axes):
    steps = [
        "h = x * 2 + bias",
        f"s = softmax(h, {axes}) * {np.prod([shape[axis] for axis in axes])}",
        f"v = var(h, {axes})",
        f"low = min(h, {axes}, true)",
    ]
    return spec_of({"x": shape, "bias": shape[-1:]}, *steps, outputs=["s", "v", "low", "h"])


@pytest.mark.parametrize(("shape", "axes", "phrases"), SCHEDULES, ids=str)
@pytest.mark.crossed
def test_each_schedule_is_reached_and_right(form, monkeypatch, shape, axes, phrases):
    if {"streamed", "across rows"} <= set(phrases):  # Or it would take millions of elements.
        monkeypatch.setattr(across, "VALUES_ACROSS", (8, 8))
    spec = every_kind(shape, axes)
    portable = program_of(spec, form.dtype)
    assert [phrase for phrase in phrases if phrase not in portable.kernels[0].schedule] == []
    assert required_limits(portable.plan) == {}
    form.check(spec, [True])


@pytest.mark.parametrize("length", [8, 24, 64, 96, 128, 384, 640, 1024, 4096])
@pytest.mark.parametrize("count", [1, 67])
@pytest.mark.parametrize("warp", [4, 32])
@pytest.mark.slow
@pytest.mark.crossed
def test_teams_of_any_size_with_and_without_subgroups(f32, monkeypatch, warp, count, length):
    """Shuffles narrower and wider than the adapter's subgroups, in full and ragged workgroups."""
    for module in (schedule, along):
        monkeypatch.setattr(module, "WARP", warp)
    x = np.random.default_rng(0).integers(-99, 99, (count, length))
    without = replace(f32.target, features=f32.target.features - {SUBGROUPS})
    for harness in (f32, Harness(f32.device, "f32", without)):
        out = harness.run({"x": x}, "sum(x - max(x, 1, true), 1)")
        np.testing.assert_array_equal(out, (x - x.max(1, keepdims=True)).sum(1))


@pytest.mark.no_device
@pytest.mark.parametrize("dtype", ["f32", "f16"])
@pytest.mark.parametrize("columns", [4096, 4097, 9001])
def test_a_large_sum_over_columns_fills_a_gpu(columns, dtype):
    first = plan_of(spec_of({"x": [8192, columns]}, "sum(x, 0)"), dtype).dispatches[0]
    assert np.prod(first.workgroups) >= 128


def test_subgroups_are_required_only_where_they_are_used():
    target = replace(WEB, features=frozenset([SUBGROUPS]))
    for step, features in [("softmax", (SUBGROUPS,)), ("sum(x, 0)", ()), ("relu", ())]:
        spec = spec_of({"x": [64, 1024]}, step)
        assert plan_of(spec, target=target).required_features == features
        assert plan_of(spec).required_features == ()


@pytest.mark.parametrize(("shape", "axes"), [([23, 4096], [1]), ([700, 640], [0])], ids=str)
def test_a_folded_grid(device, shape, axes):
    target = replace(WEB, limits={**DEFAULT_LIMITS, Limit.WORKGROUPS: 7})
    spec = spec_of({"x": shape}, f"max(x, {axes})")
    assert Harness(device, "f32", target).check(spec).plan.dispatches[0].workgroups[1] > 1


@pytest.mark.parametrize("is_along", [True, False])
@pytest.mark.parametrize("count", [1, 3, 64, 5000, 100_000])
def test_no_shape_makes_a_thread_loop_near_mesa_s_cap(count, is_along):
    for length in (n for n in (3**p for p in range(1, 20)) if n * count <= 1 << 31):
        rows = replace(Rows.of((count, length), [1]), along=is_along or count == 1)
        rows = replace(rows, chunk=split_chunk(rows, 4, WEB))
        schedule = choose_schedule(Walk.of(rows, 4), 1 if rows.chunk else 3, WEB)
        assert (rows.chunk or 0) % schedule.step_columns == 0
        assert (rows.chunk or length) / schedule.step_columns <= 2 * MAX_STEPS


def test_a_split_sum_is_exact_on_integers_and_the_same_on_every_run(f32):
    x = np.random.default_rng(0).integers(-9, 9, 1_000_003)
    assert f32.run({"x": x}, "sum") == x.sum()
    assert len({f32.run({"x": x}, "sin", "sum").tobytes() for _ in range(3)}) == 1


@pytest.mark.parametrize("length", [5000, 200_000])
def test_sums_accumulate_in_f32_and_partials_stay_f32(form, length):
    assert form.run({"x": np.full(length, 1000)}, "mean") == pytest.approx(1000, rel=form.rtol)


@pytest.mark.parametrize("length", [7, 1000, 20001, 70001])
@pytest.mark.slow
def test_variance_does_not_cancel_under_a_large_mean(f32, length):
    x = np.random.default_rng(0).normal(1e5, 1, (2, length)).astype(np.float32).astype(float)
    np.testing.assert_allclose(f32.run({"x": x}, "var(x, 1)"), x.var(1, ddof=1), rtol=1e-4)
    normal = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
    np.testing.assert_allclose(f32.run({"x": x}, "layer_norm"), normal, atol=1e-4)


@pytest.mark.parametrize("axis", [0, 1])
def test_one_pass_finds_the_variance_whatever_comes_first(f32, axis):
    x = np.random.default_rng(0).normal(1e4, 1, (9, 30001)).astype(np.float32).astype(float)
    x[0, :300], x[1, 0], x[2], x[3] = 0, -1e6, 7, np.sort(x[3])
    out = f32.run({"x": x if axis else x.T}, f"var(x, {axis})")
    # A GPU's division is inexact, so the mean of equal values may be off by its last bit.
    np.testing.assert_allclose(
        out, x.var(1, ddof=1), rtol=1e-5, atol=np.spacing(np.float32(7)) ** 2
    )


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("length", [5, pytest.param(40001, marks=pytest.mark.slow), 70001])
@pytest.mark.filterwarnings("ignore:.*f16 changes 1 of its whole numbers")
@pytest.mark.crossed
def test_masks_and_huge_logits(form, length, axis):
    x = np.full((3, length), -np.inf)
    x[1, [0, -1]] = 60000
    x[2, :], x[2, 2] = -60000, -50000
    softmax = np.zeros_like(x)
    softmax[1, [0, -1]], softmax[2, 2] = 0.5, 1

    def run(step):
        out = form.run({"x": x if axis else x.T}, f"{step}(x, {axis})")
        return out if axis else out.T

    np.testing.assert_allclose(run("softmax"), softmax, rtol=form.rtol)
    np.testing.assert_allclose(
        run("log_softmax")[:2, :2], [[-np.inf] * 2, [-0.693147, -np.inf]], rtol=form.rtol
    )
    np.testing.assert_allclose(run("logsumexp"), [-np.inf, 60000.69, -50000], rtol=form.rtol)
    np.testing.assert_allclose(run("max"), [-np.inf, 60000, -50000], rtol=form.rtol)


@pytest.mark.parametrize("length", [3, 33, 40, 301])
def test_nan_in_one_row_harms_no_other(form, length):
    x = np.ones((5, length))
    x[1], x[3] = np.nan, np.inf
    np.testing.assert_allclose(form.run({"x": x}, "softmax")[::2], 1 / length, rtol=form.rtol)


@pytest.mark.parametrize(("shape", "dispatches"), [([33, 4001], 1), ([33, 40001], 2)], ids=str)
def test_packed_rows_that_share_words(device, shape, dispatches):
    """A small tensor is written with atomics, and a large one by a second kernel."""
    program = Harness(device, "packed").check(spec_of({"x": shape}, "softmax(x, 0)"), [True])
    assert len(program.plan.dispatches) == dispatches
    assert ("atomicOr" in program.plan.dispatches[-1].source) == (dispatches == 1)


def test_a_row_read_backwards_beside_a_broadcast_whose_period_is_no_step(form):
    form.check(spec_of({"x": [2, 12, 3000], "bias": [3000]}, "softmax(x + bias, [1, 2])"), [True])
