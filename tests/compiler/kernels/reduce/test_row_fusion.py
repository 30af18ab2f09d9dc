"""What joins a reduction's kernel, and where and why the planner cuts."""

import pytest

from tests.helpers.harness import dispatch_count, plan_of, program_of, reason_codes, spec_of

pytestmark = pytest.mark.sweep

SOFTMAX = ["e = exp(x - max(x, -1, keepdims=true))", "e / sum(e, -1, keepdims=true)"]
LAYER_NORM = [
    "d = x - mean(x, -1)[..., None]",
    "d * rsqrt(mean(d * d, -1, keepdims=true) + 1e-5) * w + w",
]
GROUP_NORM = [
    "g = reshape(x, [2, 4, -1])",
    "n = (g - mean(g, 2, true)) / sqrt(var(g, 2, true, correction=0) + 1e-5)",
    "silu(reshape(n, [2, 12, side, side]) * w[:, None, None] + b)",
]


@pytest.mark.parametrize("steps", [SOFTMAX, LAYER_NORM], ids=["softmax", "layer_norm"])
@pytest.mark.parametrize("shape", [[3, 5, 64], [7, 255], [2, 20000]], ids=str)
@pytest.mark.crossed
def test_spelled_out_ops_are_one_dispatch(form, steps, shape):
    program = form.check(spec_of({"x": shape, "w": shape[-1:]}, *steps))
    assert len(program.plan.dispatches) == 1


@pytest.mark.parametrize("side", [8, 7])
def test_group_norm_with_silu_is_one_dispatch(form, side):
    inputs = {"x": [2, 12, "side", "side"], "w": [12], "b": [12, 1, 1]}
    program = form.check(spec_of(inputs, *GROUP_NORM, sizes={"side": side}))
    assert len(program.plan.dispatches) == 1


@pytest.mark.parametrize(
    "steps",
    [SOFTMAX, ["softmax"], LAYER_NORM, ["layer_norm"], ["x / mean((x - mean(x, 1, true)) ** 2)"]],
    ids=str,
)
def test_a_long_row_is_read_twice_however_its_program_is_written(f32, steps):
    inputs = {"x": [1, 100_000]} | ({"w": [1]} if steps is LAYER_NORM else {})
    plan = f32.check(spec_of(inputs, *steps), [True]).plan
    reads = [b.buffer for dispatch in plan.dispatches for b in dispatch.bindings]
    assert (len(plan.dispatches), reads.count("x")) == (3, 2)


@pytest.mark.parametrize(
    "centre", ["mean(x, 1, true) * 3", "transpose(mean(x, 2, true), 0, 1)", "max(x, 2, true)"]
)
def test_deviations_from_any_other_centre_are_right(f32, centre):
    x = {"shape": [2, 2, 40001], "range": [1, 3]}
    f32.check(spec_of({"x": x}, f"sum(square(x - {centre}), 2)"), [True])
    f32.check(spec_of({"x": x}, "sum(x - mean(x, 2, true) * 3, 2)"), [True])


def test_an_unfused_sum_reads_the_operand_that_was_written():
    plan = plan_of(spec_of({"x": [2, 100_000]}, *SOFTMAX), fused=False)
    exp, first_sum = (next(d for d in plan.dispatches if op in d.file) for op in ("exp", "sum"))
    assert first_sum.bindings[0].buffer == exp.bindings[-1].buffer


def test_a_maximum_over_other_rows_is_not_taken_for_a_softmax_s(f32):
    step = "sum(exp(x - max(x, 1)[:, None, None]), 2)"
    f32.check(spec_of({"x": [2, 40001]}, "x = x[:, None]", step), [True])
    f32.check(spec_of({"x": [2, 2, 40001]}, "sum(exp(x - max(x, 2)[..., None]), 2)"), [True])
    crossed = "sum(exp(x - transpose(max(x, 2))[..., None]), 2)"
    f32.check(spec_of({"x": [2, 2, 40001]}, crossed), [True])


def test_further_reductions_and_outputs_join(form):
    steps = "p = softmax(x)", "entropy = -sum(p * log_softmax(x), -1)", "top = max(p, -1)", "h = -x"
    spec = spec_of({"x": [9, 50]}, *steps, outputs=["h", "p", "entropy", "top"])
    assert len(form.check(spec).plan.dispatches) == 1


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ("sum(softmax(x, 1), 0)", "other-rows"),
        ("x - mean(x, 1)", "other-order"),
        ("flip(softmax(x), 0)", "other-order"),
        ("matvec(w, relu(matvec(x, x[0])))", "other-workgroups"),
        ("matvec(big, gelu(big[0]))", "recomputed"),
    ],
)
def test_cuts_and_their_reasons(form, step, reason):
    spec = spec_of({"x": [16, 16], "w": [24, 16], "big": [512, 256]}, step)
    assert len(form.check(spec).plan.dispatches) == 2
    assert reason_codes(program_of(spec)) == [reason]


def test_cheap_work_is_redone_and_elementwise_graphs_are_never_cut_for_cost():
    inputs = {"m": [512, 256], "v": [256]}
    assert dispatch_count(spec_of(inputs, "matvec(m, 1 + v)")) == 1
    assert dispatch_count(spec_of(inputs, "m * gelu(v)")) == 1


def test_between_kernels_reduction_results_are_f32_and_the_rest_the_case_s_dtype():
    def temps(step, fused=True):
        plan = plan_of(spec_of({"x": [16, 16], "b": [16]}, step), "f16", fused=fused)
        return [buffer.dtype for buffer in plan.with_role("temp")]

    assert temps("x * rsqrt(sum(x * x, 1) + 1)") == ["f32"]
    assert temps("x * relu(sum(x, 1) + b)") == ["f16"]
    assert temps("x * sum(x, 1)", fused=False) == ["f16"]


def test_a_long_chain_of_reductions_is_cut(f32):
    spec = spec_of({"x": [3, 8]}, *["rms_norm"] * 20)
    assert len(f32.check(spec, [True]).plan.dispatches) == 2


def test_a_cut_falls_on_the_value_that_both_sides_need(f32):
    spec = spec_of({"x": [8, 8]}, "h = softmax(x, 0)", "rms_norm")
    program = f32.check(spec, [True])
    assert [program.fusion.labels.get(node) for node in program.fusion.cuts] == ["h"]


def test_a_reduce_kernel_respects_the_binding_limit(device, form):
    inputs = {f"x{i}": [5, 16] for i in range(9)}
    form.check(spec_of(inputs, "softmax(x0 + x1 + x2 + x3 + x4) * x5 + x6 * x7 + x8"))
