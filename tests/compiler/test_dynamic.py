"""Dims that are set at run time: one build, at many sizes."""

import json
from dataclasses import replace

import msgspec
import numpy as np
import pytest

import wgslfuse
from tests.helpers.harness import SPECS, manifest, plan_of, program_of, spec_of
from wgslfuse.plan.manifest import SavedPlan, saved_plan
from wgslfuse.support.errors import InputError, SpecError
from wgslfuse.support.stored_json import as_json_text

pytestmark = [pytest.mark.sweep, pytest.mark.products]


def varying(inputs, *ops, built, largest, **keys):
    sizes = {"built": {"n": built}, "largest": {"n": largest}}
    return spec_of(inputs, *ops, sizes=sizes, dynamic=["n"], **keys)


CASES = {
    "batch": ({"x": ["n", 12], "b": [12]}, "gelu(x + b)", 5, 700),
    "last axis": ({"x": [3, "n"], "b": ["n"], "s": [3, 1]}, "x * s + b", 64, 700),
    "transposed": ({"x": ["n", "n"]}, "transpose(x) + x", 128, 200),
    "rows": ({"x": ["n", 40], "w": [40]}, "rms_norm(x, w)", 1, 700),
    "row in registers": ({"x": [3, "n"]}, "softmax(x)", 300, 300),
    "row in a loop": ({"x": [3, "4 * n"], "w": ["4 * n"]}, "layer_norm(x, w, eps=0.1)", 2, 3000),
    "row in parts": ({"x": [2, "n"]}, "log_softmax(x)", 70_000, 200_000),
    "across rows": ({"x": ["n", 24]}, "mean(abs(x), 0)", 7, 40_000),
    "tile rows": ({"x": ["n", 24], "w": [24, 20]}, "relu(x @ w)", 40, 300),
    "tile depth": ({"x": [12, "n"], "w": [20, "n"]}, "linear(x, w)", 32, 300),
    "tile depth in parts": ({"x": [12, "4 * n"], "w": ["4 * n", 9]}, "x @ w", 300, 9000),
    "tile columns": ({"q": [2, 9, 16], "k": ["n", 2, 16]}, "q @ permute(k, [1, 2, 0])", 64, 150),
    "images": ({"x": ["n", 3, 6, 8], "w": [8, 3, 3, 3]}, "conv2d(x, w, padding=1)", 2, 40),
    "appended": ({"x": [2, "n", 4], "y": [2, 1, 4]}, "concat([x, y], 1) * 2", 8, 90),
    "table": ({"x": ["n", 8], "t": [90, 8]}, "x + t[:n] + x[-1]", 8, 90),
    "as a number": ({"x": ["n"]}, "x * (3 - n) / sqrt(n) + n // 4 + n % 3", 8, 90),
}


@pytest.mark.parametrize("name", CASES)
def test_one_build_serves_every_size(form, name):
    inputs, step, built, largest = CASES[name]
    spec = varying(inputs, step, built=built, largest=largest)
    program = program_of(spec, form.dtype, form.target)
    for n in {1, 2, 7, built, largest // 2 + 1, largest}:
        form.check_at(spec, program, n=n)


@pytest.mark.parametrize("seq", [1, 33, 4097])
def test_attention_as_its_cache_grows(form, seq):
    spec = wgslfuse.load(SPECS / "decode_attention.yaml")
    form.check_at(spec, program_of(spec, form.dtype, form.target), seq=seq)


def test_outputs_and_temporaries_whose_order_of_size_varies(f32):
    steps = "a = softmax(x, 0) + softmax(x, 1)", "b = softmax(y, 0) + softmax(y, 1) + mean(a)"
    steps += "c = -x", "d = -y"
    inputs = {"x": ["n", 8], "y": [20, 8]}
    spec = varying(inputs, *steps, built=3, largest=90, outputs=["b", "c", "d"])
    for fused in (True, False):
        for n in (1, 20, 90):
            f32.check_at(spec, program_of(spec, target=f32.target, fused=fused), n=n)


def test_a_grid_that_folds_only_at_the_largest_size(f32):
    few_workgroups = replace(
        f32.target, limits=f32.target.limits | {"maxComputeWorkgroupsPerDimension": 9}
    )
    for step in ("x + 1", "softmax(x)", "x @ transpose(x[:1] + w)"):
        spec = varying({"x": ["n", 32], "w": [8, 32]}, step, built=20, largest=1000)
        program = program_of(spec, target=few_workgroups)
        for n in (1, 333, 1000):
            assert max(program.plan.at({"n": n}).dispatches[0].workgroups) <= 9
            f32.check_at(spec, program, n=n)


def test_a_dynamic_last_axis_is_tested_for_at_run_time_unless_it_is_whole_words():
    def source(cols):
        spec = varying({"x": [3, cols], "b": [cols]}, "x + b", built=64, largest=128)
        return plan_of(spec).dispatches[0].source

    assert "in1: array<vec4f>" in source("n") and "lie in one line" in source("n")
    assert "in1: array<vec4f>" in source("4 * n") and "lie in one line" not in source("4 * n")


@pytest.mark.crossed
@pytest.mark.parametrize("step", ["gelu(x + b)", "rms_norm(x, b)", "var(x * b, 1, false, 0)"])
def test_a_dynamic_last_axis_takes_every_place_in_a_word(form, step):
    spec = varying({"x": [9, "n"], "b": ["n"]}, step, built=64, largest=300)
    program = program_of(spec, form.dtype, form.target)
    for n in (1, 2, 7, 8, 13, 64, 299, 300):
        form.check_at(spec, program, n=n)


def test_runs_at_other_sizes_compile_nothing(device):
    spec = varying({"x": ["n", 4]}, "sum(x, 0) / n", built=2, largest=50)
    wgslfuse.run(spec, {"x": np.ones((2, 4))})
    compiled = device.pipelines.stats().misses
    for n in (1, 17, 50):
        x = np.arange(4.0 * n).reshape(n, 4)
        np.testing.assert_allclose(wgslfuse.run(spec, {"x": x})["out"], x.mean(0), rtol=1e-6)
    assert device.pipelines.stats().misses == compiled
    with pytest.raises(InputError, match="the dim 'n' is 51, and must be from 1 to 50"):
        wgslfuse.run(spec, {"x": np.ones((51, 4))})


def test_the_manifest_carries_the_rules():
    spec = varying({"x": ["n", 6]}, "x * lr", built=5, largest=10_000_000, params={"lr": "-inf"})
    document = json.loads(json.dumps(manifest(plan_of(spec)), allow_nan=False))
    x, _, uniforms = document["buffers"]
    assert (x["shape"], x["bytes"], x["shape_rule"]) == ([5, 6], 128, ["n", 6])
    assert uniforms["fields"] == [
        {"name": "n", "type": "u32", "offset": 0, "value": 5, "min": 1, "max": 10_000_000},
        {"name": "lr", "type": "f32", "offset": 4, "value": "-Infinity"},
    ]
    assert document["dispatches"][0]["bindings"][-1] == {"buffer": "uniform.0", "access": "uniform"}
    assert document["required_limits"] == {"maxStorageBufferBindingSize": 240_000_000}


def test_a_stored_plan_keeps_its_rules():
    plan, shaders = plan_of(wgslfuse.load(SPECS / "decode_attention.yaml")), {}
    document = json.loads(as_json_text(saved_plan(plan, shaders)))
    assert msgspec.convert(document, SavedPlan).to_plan(shaders) == plan


@pytest.mark.parametrize(
    ("inputs", "step", "cause"),
    [
        ({"x": ["n"], "y": [8]}, "x + y", "[n] and [8] do not broadcast"),
        ({"x": ["n"], "y": [8, 8]}, "x @ y", "cannot multiply [n] by [8, 8]"),
        ({"x": ["n"]}, "reshape(x, [2, -1])", "cannot reshape [n] to [2, -1]"),
        ({"x": ["n"]}, "x[1:]", "the slice 1:n may be empty"),
        ({"x": ["n"]}, "x[16]", "index 16 may be out of range"),
        ({"x": [15]}, "x[:n]", "n <= 15 must hold"),
        ({"x": ["n // 2"]}, "x", "this can be 0"),
        ({"x": ["n / 2"]}, "x", "may not be a whole number"),
        ({"x": ["n"]}, "x[:(n - 4) // 2]", "what cannot be negative"),
        ({"x": ["n"]}, "sum(x, n - 8)", "'axis' must be"),
        ({"x": [1, "n", 4], "w": [1, 1, 1, 1]}, "conv2d(x, w)", "only the batch may be dynamic"),
    ],
)
def test_what_does_not_hold_at_every_size_is_refused(inputs, step, cause):
    with pytest.raises(SpecError) as caught:
        varying(inputs, step, built=8, largest=16)
    assert cause in str(caught.value) and caught.value.location


def test_a_dynamic_dim_needs_a_value_in_every_size():
    with pytest.raises(SpecError, match="the size 'default' has no dim 'rows'"):
        spec_of({"x": [4]}, "relu", dynamic="rows")


def test_a_product_of_two_dims_that_is_also_part_of_a_sum(f32):
    """NVIDIA's driver 580 took `m * n` for `n * n` here, when dims were read plainly."""
    inputs = {"x": ["2 * n", "2 * m"], "y": ["2 * n", 3], "z": ["2 * n", "2 * m + 3"]}
    steps = "a = concat([x, y], 1)", "b = concat([gelu(a), z], 0)"
    spec = spec_of(
        inputs, *steps, outputs=["a", "x", "b"], sizes={"n": 8, "m": 16}, dynamic=["n", "m"]
    )
    f32.check_at(spec, program_of(spec, target=f32.target), n=3, m=14)
