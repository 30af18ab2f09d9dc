"""Each of attention's kernels, at ragged sizes and under the settings that the tuner tries."""

from dataclasses import replace

import numpy as np
import pytest

from tests.helpers.attention import schedule_of, split_if_named
from tests.helpers.harness import Harness, plan_of, program_of, spec_of
from wgslfuse.cli.features import web_target
from wgslfuse.plan.limits import required_limits
from wgslfuse.plan.target import SUBGROUP_MATRIX, WEB, Limit, SubgroupMatrix

HOPPER = web_target([SubgroupMatrix(16, 16, 16, 32)])

SHAPES = {
    "tiles": (4, 2, 21, 45, 7, 5),
    "split tiles": (2, 2, 11, 150, 8, 12),
    "few queries": (6, 2, 1, 21, 13, 3),
    "split few queries": (4, 2, 2, 300, 16, 8),
    "a query to a workgroup": (4, 2, 2, 901, 29, 19),
    "a word to a thread": (1200, 600, 3, 5, 10, 9),
}


def inputs_of(heads, key_heads, queries, keys, depth, width):
    return {
        "q": [heads, queries, depth],
        "k": [key_heads, keys, depth],
        "v": [key_heads, keys, width],
    }


@pytest.mark.sweep
@pytest.mark.products
@pytest.mark.parametrize("name", SHAPES)
def test_each_schedule_takes_every_option_and_an_epilogue(form, monkeypatch, name):
    split_if_named(monkeypatch, name)
    heads, _, queries, keys, _, width = SHAPES[name]
    inputs = {**inputs_of(*SHAPES[name]), "m": [queries, keys], "b": [heads, 1, keys], "c": [width]}
    steps = "y = attention(q * 2, k, v, m > -1, b * 6, causal=true)", "z = tanh(y + c)"
    program = form.check(spec_of(inputs, *steps, outputs=["y", "z"]), [True])
    assert schedule_of(program) == name


@pytest.mark.sweep
@pytest.mark.products
@pytest.mark.parametrize("queries", [1, 9])
def test_a_head_of_one_element_counts_once(form, queries):
    arrays = {"q": np.ones((queries, 1)), "k": [[0], [np.log(3)]], "v": [[0], [4]]}
    np.testing.assert_allclose(form.run(arrays, "attention(q, k, v)"), 3, rtol=form.rtol)


@pytest.mark.slow
@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("storage", ["packed", pytest.param("matrices", marks=pytest.mark.dawn)])
def test_the_tuner_s_candidates_are_right(device, monkeypatch, storage, name):
    split_if_named(monkeypatch, name)
    harness = Harness(device, storage)
    spec = spec_of(inputs_of(*SHAPES[name]), "attention(q, k, v, causal=true)")
    program = program_of(spec, "f16", harness.target)
    writer = program.writers[-1]
    assert len(writer.candidates) > 1
    for settings in writer.candidates[1::3]:
        harness.check_program(program.with_kernel(len(program.kernels) - 1, writer.write(settings)))


@pytest.mark.sweep
@pytest.mark.products
@pytest.mark.parametrize(
    "built", [{"t": 1, "s": 600}, {"t": 20, "s": 20}], ids=["decode", "prompt"]
)
def test_one_build_serves_both_lengths(form, built):
    sizes = {"built": built, "largest": {"t": 70, "s": 900}}
    inputs = inputs_of(4, 2, "t", "s", 8, 8)
    spec = spec_of(inputs, "attention(q, k, v, causal=true)", sizes=sizes, dynamic=["t", "s"])
    program = program_of(spec, form.dtype, form.target)
    for t, s in [(1, 1), (1, 900), (3, 65), (70, 33), (70, 900)]:
        form.check_at(spec, program, t=t, s=s)


LITTER = """
    var<workgroup> words: array<u32, WORDS>;
    @group(0) @binding(0) var<storage, read_write> out: array<u32>;
    @compute @workgroup_size(64) fn main(@builtin(local_invocation_index) thread: u32) {
        for (var at = thread; at < WORDS; at += 64u) { words[at] = 0xfe000000u; }
        workgroupBarrier();
        out[thread] = words[out[thread] % WORDS];
    }
"""


def litter_workgroup_memory(device):
    words = device.adapter.target.limits[Limit.WORKGROUP_BYTES] // 4
    with device.gpu.using() as handle:
        module = handle.create_shader_module(code=LITTER.replace("WORDS", f"{words}u"))
        pipeline = handle.create_compute_pipeline(
            layout="auto", compute={"module": module, "entry_point": "main"}
        )
        out = {
            "binding": 0,
            "resource": {"buffer": handle.create_buffer(size=256, usage="STORAGE")},
        }
        group = handle.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=[out])
    with device.gpu.commands() as encoder:
        compute = encoder.begin_compute_pass()
        compute.set_pipeline(pipeline)
        compute.set_bind_group(0, group)
        compute.dispatch_workgroups(256)
        compute.end()
    device.gpu.wait()


def test_what_an_earlier_kernel_left_in_workgroup_memory_does_no_harm(f32):
    sizes = {"built": {"t": 1, "s": 600}, "largest": {"t": 70, "s": 900}}
    inputs = inputs_of(4, 2, "t", "s", 8, 8)
    spec = spec_of(inputs, "attention(q, k, v, causal=true)", sizes=sizes, dynamic=["t", "s"])
    program = program_of(spec, f32.dtype, f32.target)
    assert "a query to a workgroup" in program.kernels[0].schedule
    for t, s in [(1, 900), (70, 33)]:  # In the second, some queries see no key.
        litter_workgroup_memory(f32.device)
        f32.check_at(spec, program, t=t, s=s)


@pytest.mark.no_device
def test_the_work_follows_the_length_in_use():
    sizes = {"built": {"s": 32768}}
    spec = spec_of(
        inputs_of(8, 2, 1, "s", 64, 64), "attention(q, k, v)", sizes=sizes, dynamic=["s"]
    )
    plan = plan_of(spec, "f16")
    short, long = (plan.at({"s": s}).dispatches[0].workgroups[0] for s in (10, 32768))
    assert short == 2 and long > 100


@pytest.mark.sweep
@pytest.mark.products
@pytest.mark.parametrize("queries", [1, 9])
def test_rows_that_are_wholly_at_the_lowest_float_are_not_masked(form, queries):
    """Libraries mask with that value. It swallows the scores, so all keys weigh the same."""
    arrays = {"q": np.ones((queries, 2)), "k": np.eye(3, 2), "v": [[3], [6], [12]]}
    out = form.run(arrays, "softmax(q @ transpose(k) - 3.4028234663852886e38) @ v")
    np.testing.assert_allclose(out, np.full((queries, 1), 7), rtol=form.rtol)


@pytest.mark.sweep
@pytest.mark.products
@pytest.mark.parametrize("queries", [1, 9])
def test_what_lies_past_the_keys_in_use_is_never_read_into_a_sum(form, queries):
    cache = np.ones((40, 8))
    cache[5:] = np.nan
    out = form.run({"q": np.ones((queries, 8)), "c": cache}, "attention(q, c[:5], c[:5])")
    np.testing.assert_allclose(out, 1, rtol=form.rtol)


@pytest.mark.no_device
@pytest.mark.parametrize("target", [WEB, HOPPER], ids=["plain", "matrices"])
@pytest.mark.parametrize("dtype", ["f32", "f16"])
def test_every_head_size_has_a_kernel_within_the_default_limits(target, dtype):
    for sizes in [(1, 1), (9, 9), (100, 100), (129, 200), (256, 256), (1, 256), (256, 1)]:
        for queries in (1, 300):
            spec = spec_of(inputs_of(4, 2, queries, 500, *sizes), "attention(q, k, v)")
            assert not required_limits(plan_of(spec, dtype, target))


@pytest.mark.no_device
@pytest.mark.parametrize(
    ("pinned", "on_matrices"), [("", True), ("b", True), ("q", False), ("k", False), ("v", False)]
)
@pytest.mark.parametrize(
    "step", ["attention(q, k, v, bias=b)", "softmax(q @ transpose(k) + b) @ v"]
)
def test_only_a_pinned_factor_keeps_it_off_matrices(step, pinned, on_matrices):
    inputs = {n: {"shape": [32, 32], "dtype": "f32" if n == pinned else "f16"} for n in "qkvb"}
    assert (
        SUBGROUP_MATRIX in plan_of(spec_of(inputs, step), "f16", HOPPER).required_features
    ) == on_matrices


@pytest.mark.no_device
def test_the_check_rounds_the_computed_factors_that_matrices_do():
    spec = spec_of(dict.fromkeys("qkv", (32, 32)), "a = q * 3", "c = v + 1", "softmax(a @ k) @ c")
    program = program_of(spec, "f16", HOPPER)
    labels = program.fusion.graph.labels
    assert sorted(labels[use.value] for use in program.fusion.rounding) == ["a", "c"]
    assert not program_of(spec, "f16", replace(HOPPER, subgroup_matrices=())).fusion.rounding


@pytest.mark.slow
def test_a_build_for_short_sequences_is_right_on_millions_of_keys(f32):
    """Mesa would silently end its loops, were the keys not split."""
    sizes = {"built": {"s": 8}, "largest": {"s": 1 << 21}}
    spec = spec_of(inputs_of(1, 1, 5, "s", 1, 1), "attention(q, k, v)", sizes=sizes, dynamic=["s"])
    f32.check_at(spec, program_of(spec), s=1 << 21)
