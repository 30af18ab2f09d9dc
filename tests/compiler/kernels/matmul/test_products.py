"""matmul and linear: tiles, the thin shapes, and what fuses with them."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

from tests.helpers.harness import dispatch_count, plan_of, program_of, reason_codes, spec_of
from wgslfuse.compiler.ir.domain import domain_of
from wgslfuse.compiler.kernels.matmul.product import Product
from wgslfuse.compiler.kernels.matmul.tilings import SMALLEST_DEPTH, Tiling, split_depth
from wgslfuse.compiler.wgsl import expr
from wgslfuse.plan.limits import check_plan, required_limits
from wgslfuse.plan.target import WEB
from wgslfuse.symbolic.index import Index, Var

pytestmark = [pytest.mark.sweep, pytest.mark.products]

MESA_LOOP_CAP = 65535


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ([7], [7]),
        ([7], [2, 7, 5]),
        ([2, 6, 7], [7]),
        ([3, 20, 33], [33, 12]),
        ([20, 33], [3, 33, 9]),
        ([2, 1, 9, 40], [3, 40, 21]),
        ([40, 1], [1, 50]),
    ],
    ids=str,
)
def test_follows_numpy_s_rules(form, a, b):
    random = np.random.default_rng(0)
    a, b = random.integers(-3, 4, a), random.integers(-3, 4, b)
    np.testing.assert_array_equal(form.run({"a": a, "b": b}, "a @ b"), a @ b, strict=False)
    assert form.run({"a": a, "b": b}, {"matmul": "b"}).shape == (a @ b).shape


@pytest.mark.parametrize(
    ("a", "b", "step", "dispatches", "phrases"),
    [
        ([40, 24], [24, 36], "a @ b", 1, ["tiles: 40 by 36"]),
        ([5, 8, 24], [24, 36], "a @ b", 1, ["tiles: 40 by 36"]),
        ([2, 40, 24], [2, 24, 35], "a @ b", 1, ["tiles: 2 batches"]),
        ([9, 4100], [4100, 12], "relu(a @ b)", 2, ["tiles", "split over"]),
        ([1, 64], [300, 64], "linear(a, b)", 1, ["reduce: ", "along the row"]),
        ([4, 2000], [600, 2000], "linear(a, b)", 1, ["16 rows that share", "along the row"]),
        ([4, 200], [60, 200], "linear(a, b)", 1, [" 4 rows that share", "along the row"]),
        ([3, 100], [100, 64], "a @ b", 1, ["3 rows that share", "whole words", "across rows"]),
        ([3, 100], [100, 6], "a @ b", 1, ["3 rows that share", "single elements"]),
        ([70, 100], [100, 2], "a @ b", 1, ["2 rows that share", "along the row"]),
        ([2, 3000], [3000, 40], "a @ b", 2, ["2 rows that share", "split over"]),
        ([50, 8, 8], [50, 8, 8], "a @ b", 1, ["reduce: "]),
    ],
    ids=str,
)
@pytest.mark.crossed
def test_each_shape_takes_its_schedule(form, a, b, step, dispatches, phrases):
    program = form.check(spec_of({"a": a, "b": b}, step), [True])
    assert len(program.kernels) == dispatches
    assert [phrase for phrase in phrases if phrase not in program.kernels[0].schedule] == []


@pytest.mark.crossed
@pytest.mark.parametrize(
    ("a", "b", "step", "sums"),
    [
        ([7, 264], [4002, 264], "gelu(linear(a, b))", 14),
        ([4100, 264], [8, 264], "linear(a, b)", 32),
        ([6, 256], [256, 2056], "a @ b", 6),
    ],
    ids=str,
)
def test_without_matrices_a_few_more_rows_are_thin(form, a, b, step, sums):
    spec = spec_of({"a": a, "b": b}, step)
    assert f" {sums} rows that share" in program_of(spec).kernels[0].schedule
    form.check(spec, [True])


@pytest.mark.parametrize(
    ("step", "tiling"),
    [
        ("a @ b", Tiling(32, 64, 8, 8, 8, buffers=2)),
        ("a @ b", Tiling(16, 16, 16, 4, 8)),
        ("a @ transpose(c)", Tiling(16, 32, 16, 8, 4, interleaved=True)),
        ("transpose(b) @ b", Tiling(8, 64, 4, 4, 4, buffers=2)),
    ],
    ids=str,
)
def test_register_blocks_and_loads_of_every_kind(form, step, tiling):
    program = program_of(
        spec_of({"a": [45, 44], "b": [44, 76], "c": [37, 44]}, step), form.dtype, form.target
    )
    form.check_program(program.with_kernel(0, program.writers[0].write(tiling)))


def test_tails_add_nothing_whatever_lies_beyond_them(form):
    a, b = np.ones((20, 24)), np.ones((24, 20))
    a[:, 21:], b[21:] = -np.inf, -np.inf
    out = form.run({"a": a, "b": b}, "(a[:, :21] + 1) @ (b[:21] + 2)")
    np.testing.assert_array_equal(out, np.full((20, 20), 21 * 2 * 3))


def test_sums_are_f32_whatever_is_stored(form):
    a = np.tile([200.0, 200, -200, -200, 0.125, 0, 0, 0], (24, 1))
    out = form.run({"a": a, "b": np.full((8, 24), 200)}, "a @ b")
    np.testing.assert_array_equal(out, np.full((24, 24), 25))


def test_epilogues_and_cheap_prologues_join_the_kernel(form):
    spec = spec_of(
        {"x": [2, 19, 24], "w": [28, 24], "scale": [24], "b": [28], "r": [2, 19, 28]},
        "z = linear(relu(x * scale), w * 0.5, b)",
        "y = reshape(gelu(z) + r, [38, 28])",
        "half = z * 0.5",
        outputs={"y": None, "z": "f32", "half": "f16"},
    )
    assert len(form.check(spec).plan.dispatches) == 1


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ("relu(a @ a) @ a", "shared-operand"),
        ("softmax(a) @ a", "shared-operand"),
        ("softmax(a @ a)", "no-epilogue"),
        ("transpose(a @ a)", "no-epilogue"),
        ("silu(a @ a) * (a @ transpose(a))", "other-domain"),
        ("gelu(a) @ wide", "recomputed"),
    ],
)
def test_cuts_and_their_reasons(f32, step, reason):
    program = f32.check(spec_of({"a": [20, 20], "wide": [20, 500]}, step), [True])
    assert reason_codes(program) == [reason] and len(program.kernels) == 2


def test_costly_work_joins_a_load_that_few_tiles_repeat():
    assert dispatch_count(spec_of({"a": [900, 20], "b": [20, 64]}, "gelu(a) @ b")) == 1


@pytest.mark.parametrize(
    "steps",
    [
        ["z = a @ a", "y = z + sum(z * z)", "w = relu(z)"],
        ["z = a @ a + 1", "w = relu(z)", "y = z + softmax(a, 0)"],
        ["w = a @ a", "y = a @ a + 1"],
    ],
    ids=str,
)
def test_a_matmul_is_never_computed_twice(f32, steps):
    program = f32.check(spec_of({"a": [20, 20]}, *steps, outputs=["w", "y"]), [True])
    assert sum(kernel.schedule.startswith("matmul") for kernel in program.kernels) == 1


@pytest.mark.slow
def test_a_transformer_block(form):
    d = 32
    weights = {name: [d, d] for name in ("wq", "wk", "wv", "wo")}
    weights |= {"up": [4 * d, d], "down": [d, 4 * d]}
    inputs = {name: {"shape": shape, "range": [-0.3, 0.3]} for name, shape in weights.items()}
    spec = spec_of(
        {"x": [2, 20, d], **inputs},
        "n = layer_norm(x)",
        *(f"{p} = permute(reshape(linear(n, w{p}), [2, 20, 2, 16]), [0, 2, 1, 3])" for p in "qkv"),
        "softmax(q @ transpose(k) * 0.25) @ v",
        "h = x + linear(reshape(permute(_, [0, 2, 1, 3]), [2, 20, 32]), wo)",
        "h + linear(gelu(linear(layer_norm(h), up)), down)",
    )
    program = form.check(spec, [True])
    assert len(program.kernels) == 9
    assert len(program.fusion.cuts) == 8
    assert len(program.plan.with_role("temp")) == 4


def test_temporaries_of_different_shapes_share_a_buffer(f32):
    shapes = {"x": [24, 16], "a": [16, 40], "b": [40, 24], "c": [24, 64], "d": [64, 16]}
    plan = f32.check(spec_of(shapes, "x @ a @ b @ c @ d"), [True]).plan
    assert [buffer.shape for buffer in plan.with_role("temp")] == [(24, 64), (24, 24)]


@pytest.mark.parametrize("dtype", ["f32", "f16"])
@pytest.mark.parametrize(
    ("m", "k", "n"),
    [(4096, 4096, 4096), (577, 64, 577), (16, 4096, 4096), (4, 4096, 4096), (8, 99999, 8)],
)
def test_every_candidate_fits_the_web_s_limits(dtype, m, k, n):
    program = program_of(spec_of({"x": [m, k], "w": [n, k]}, "linear(x, w)"), dtype)
    for settings in program.writers[0].candidates:
        plan = program.with_kernel(0, program.writers[0].write(settings)).plan
        assert required_limits(plan) == {} and plan.required_features == ()


def test_a_long_depth_never_nears_mesa_s_loop_cap():
    chunk = split_depth(Product.of((2048, 1 << 19), (1 << 19, 2048)))
    assert chunk // SMALLEST_DEPTH < MESA_LOOP_CAP / 8


def test_a_grid_of_tiles_folds(device, f32):
    limits = {**WEB.limits, "maxComputeWorkgroupsPerDimension": 4}
    spec = spec_of({"a": [7, 20, 20]}, "a @ a")
    program = program_of(spec, target=replace(WEB, limits=limits))
    assert program.plan.dispatches[0].workgroups == (4, 2, 1)
    f32.check_program(program)


@pytest.mark.parametrize(
    ("x", "w", "step", "schedule"),
    [
        ([4, 8192], [151936, 8192], "linear(x, w)", "16 rows that share"),
        ([3, 9001], [9001, 200003], "x @ w", "3 rows that share"),
        ([64, 96, 112, 112], [96, 1, 9, 9], "conv2d(x, w, padding=4, groups=96)", "reduce: "),
        ([99, 96, 111, 113], [192, 1, 7, 7], "conv2d(x, w, padding=3, groups=96)", "reduce: "),
        ([16, 64, 512, 512], [64, 64, 5, 5], "conv2d(x, w, padding=2)", "tiles"),
    ],
    ids=str,
)
def test_terms_may_outnumber_what_a_u32_can_index(monkeypatch, x, w, step, schedule):
    divided = []

    def as_expr(piece, real=expr.as_expr):
        atoms = piece.atoms if isinstance(piece, Index) else ()
        divided.extend(atom.of.bounds[1] for atom in atoms if not isinstance(atom, Var))
        return real(piece)

    program = program_of(spec_of({"x": x, "w": w}, step))
    [writer] = program.writers
    monkeypatch.setattr(expr, "as_expr", as_expr)
    literals = re.findall(r"(\d+)u", writer.best().dispatch.source)
    assert schedule in program.kernels[0].schedule
    assert max([*map(int, literals), *divided]) < 1 << 32


@pytest.mark.parametrize(
    ("inputs", "steps", "outputs", "dispatches"),
    [
        ({"x": [20, 1100], "w": [24, 1100]}, ["y = softmax(linear(x, w))"], ["y"], 3),
        ({"q": [2, 1, 16], "k": [2, 80, 16]}, ["y = log_softmax(q @ transpose(k)) @ k"], ["y"], 3),
        ({"x": [20, 24], "w": [24, 24]}, ["h = x @ w", "y = h + x @ transpose(w)"], ["h", "y"], 2),
        ({"x": [1, 96], "w": [96, 96]}, ["y = linear(x, w / sum(w * w, 1, true))"], ["y"], 1),
        (
            {"x": [1, 64], "w": [64, 64], "a": [1, 256], "v": [64, 256]},
            ["h = x + linear(x, w)", "y = h + linear(a, v)"],
            ["h", "y"],
            2,
        ),
    ],
    ids=["classifier", "decode", "two outputs", "weight norm", "residual"],
)
def test_no_sum_is_redone_and_no_temporary_goes_unread(f32, inputs, steps, outputs, dispatches):
    program = f32.check(spec_of(inputs, *steps, outputs=outputs), [True])
    groups = program.fusion.groups
    sums = [node for group in groups for node in group.nodes if domain_of(node)]
    temps = {tensor for group in groups for tensor in group.stores if tensor.role == "temp"}
    assert len(groups) == dispatches and len(sums) == len(set(sums))
    assert temps <= {tensor for group in groups for tensor in group.loads.values()}


def test_tiles_shrink_to_a_small_device(f32):
    limits = {
        **WEB.limits,
        "maxComputeInvocationsPerWorkgroup": 64,
        "maxComputeWorkgroupStorageSize": 4096,
    }
    target = replace(WEB, limits=limits)
    check_plan(plan_of(spec_of({"a": [4096, 4096]}, "a @ a"), target=target), target)
    f32.check_program(program_of(spec_of({"a": [70, 70]}, "a @ a"), target=target))


def test_bench_gives_the_arithmetic_rate_of_tiles(cli, tmp_path):
    (tmp_path / "one.yaml").write_text("inputs: {a: [20, 30], b: [30, 10]}\nops: [a @ b]\n")
    result = cli("bench", "one.yaml", "--dtype", "f32", "--budget", "0", "--json")
    [case] = json.loads(result.stdout)["cases"]
    assert case["fused"]["tile_flops"] == 2 * 20 * 30 * 10
    assert "GFLOP/s" in result.stderr
