"""Which graphs become attention in one pass, and what fuses around it."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import wgslfuse
from tests.helpers.harness import ROOT, graph_of, plan_of, program_of, reason_codes, spec_of
from wgslfuse import ops
from wgslfuse.bench.check.data import generate_inputs
from wgslfuse.bench.check.footprint import reference_bytes
from wgslfuse.compiler.explanation import explain
from wgslfuse.compiler.kernels.attention.domain import Attention
from wgslfuse.compiler.pipeline import compile_graph
from wgslfuse.graph import reference, slicing
from wgslfuse.graph.reference import evaluate
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.limits import required_limits
from wgslfuse.plan.target import WEB
from wgslfuse.support.errors import LimitError, SpecError

QKV = {"q": [2, 3, 8], "k": [2, 7, 8], "v": [2, 7, 4]}
MASKED = {**QKV, "m": [3, 7]}
DOTS = "q @ transpose(k)"

SPELLINGS = {
    "no scale": (QKV, f"softmax({DOTS}) @ v"),
    "scaled queries": (QKV, "softmax((q * 0.3) @ transpose(k), 2) @ v"),
    "scale first": (QKV, f"softmax(0.3 * ({DOTS}) / 2) @ v"),
    "negative scale": (QKV, f"softmax({DOTS} * -0.5) @ v"),
    "divided by the scores": (QKV, f"softmax(2 / (abs({DOTS}) + 1)) @ v"),
    "mask by where": (MASKED, f"softmax(where(m > 0, {DOTS}, -inf)) @ v"),
    "mask by adding": (MASKED, f"softmax(where(m > 0, 0, -inf) + {DOTS}) @ v"),
    "soft cap, then bias": (MASKED, f"softmax(2 * tanh({DOTS} / 2) + m) @ v"),
    "scores used twice": (QKV, f"s = {DOTS}", "softmax(s * sigmoid(s)) @ v"),
    "by hand": (QKV, f"s = {DOTS}", "e = exp(s - max(s, -1, true))", "e / sum(e, -1, true) @ v"),
    "by hand, unshifted": (QKV, f"e = exp({DOTS} / 4)", "e / sum(e, -1)[..., None] @ v"),
    "divided last": (QKV, f"e = exp({DOTS} / 4)", "(e @ v) / sum(e, -1, true)"),
    "by its logarithm": (QKV, f"exp(log_softmax({DOTS})) @ v"),
    "with an axis more": (QKV, f"softmax(({DOTS})[None] / 2) @ v"),
    "shifted twice": (QKV, f"s = {DOTS}", "softmax(s - max(s, -1, true)) @ v"),
    "keys first": (QKV, "softmax(transpose(k @ transpose(q)) * 0.5) @ v"),
    "keys lie across": ({**QKV, "k": [2, 8, 7]}, "softmax(q @ k) @ v"),
    "linear": ({"q": [2, 3, 8], "k": [7, 8], "v": [4, 7]}, "linear(softmax(linear(q, k)), v)"),
    "matvec": ({**QKV, "q": [2, 8]}, "matvec(transpose(v), softmax(matvec(k, q)))"),
    "vectors": ({"q": [8], "k": [7, 8], "v": [7, 4]}, "softmax(k @ q) @ v"),
    "shared keys, own values": ({**QKV, "k": [7, 8]}, f"softmax({DOTS}) @ v"),
    "shared queries": ({**QKV, "q": [3, 8]}, f"softmax({DOTS}) @ v"),
    "grouped heads": (
        {**QKV, "q": [2, 2, 3, 8]},
        "softmax(q @ transpose(k)[:, None]) @ v[:, None]",
    ),
    "reshaped for a mask": (
        {"q": [6, 3, 8], "k": [6, 7, 8], "v": [6, 7, 4], "m": [2, 1, 1, 7]},
        f"reshape(softmax(reshape({DOTS}, [2, 3, 3, 7]) + m), [6, 3, 7]) @ v",
    ),
    "heads split in place": (
        {"x": [7, 48], "y": [2, 7, 8]},
        "qkv = permute(reshape(x, [7, 3, 2, 8]), [1, 2, 0, 3])",
        "gelu(attention(qkv[0] * 2, tanh(qkv[1]), qkv[2] + 1)) + y",
    ),
    "the op, broadcast": (
        {"q": [4, 3, 8], "k": [2, 1, 2, 7, 8], "v": [3, 2, 7, 4], "m": [4, 1, 1]},
        "attention(q, k, v, scale=m)",
    ),
    "the op, with no heads": ({"q": [3, 8], "k": [7, 8], "v": [7, 4]}, "attention(q, k, v)"),
}


def in_one_pass(program):
    return [isinstance(group.domain, Attention) for group in program.fusion.groups]


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_is_one_kernel(f32, name):
    assert in_one_pass(f32.check(spec_of(*SPELLINGS[name]), [True])) == [True]


@pytest.mark.parametrize(
    "step",
    [
        f"softmax({DOTS}, 1) @ v",
        f"e = exp({DOTS} / 4); e / sum(e, 1, true) @ v",
        f"e = exp({DOTS} / 4); e / maximum(sum(e, -1, true), 9) @ v",
        f"e = exp({DOTS} / 4); e / reshape(sum(e, -1), [3, 2, 1])[:, 0] @ v",
        f"softmax({DOTS}) * m @ v",
        f"e = exp({DOTS} / 4); (e @ v) / sum(e * 2, -1, true)",
        f"e = exp({DOTS} / 4); (e @ v[0, :, 0]) / sum(e, -1, true)[:1, :, 0]",
        f"softmax(({DOTS})[:1] + ({DOTS})) @ v",
    ],
)
def test_what_only_resembles_attention_is_left_alone(f32, step):
    assert not any(in_one_pass(f32.check(spec_of(MASKED, *step.split("; ")), [True])))


def test_of_two_products_in_the_scores_one_is_stored(f32):
    spec = spec_of({**QKV, "r": [8, 7]}, f"softmax({DOTS} + q @ r) @ v")
    assert in_one_pass(f32.check(spec, [True])) == [False, True]


def test_two_ops_on_the_same_queries_and_keys_share_no_scores(f32):
    spec = spec_of(QKV, "attention(q, k, v) + attention(q, k, v, causal=true)")
    assert in_one_pass(f32.check(spec, [True])) == [True, True]


@pytest.mark.parametrize("step", [f"softmax({DOTS} + b) @ v", "attention(q, k, v, bias=b)"])
def test_a_large_added_mask_that_swallows_whole_rows_is_no_fault(f32, step):
    f32.check(spec_of({**QKV, "m": [3, 1]}, "b = (m < 9) * -1e9", step), [True])


def test_one_attention_feeds_another(f32):
    spec = spec_of({**QKV, "v": [2, 7, 7]}, "softmax(attention(q, k, v)) @ v", "attention(_, v, v)")
    assert sum(in_one_pass(f32.check(spec, [True]))) == 2


@pytest.mark.parametrize("needed", ["scores", "weights"])
def test_explain_says_why_scores_that_are_needed_are_stored(f32, needed):
    inputs = dict.fromkeys("qkv", (2, 24, 16))
    steps = f"scores = {DOTS}", "weights = softmax(scores)", "y = weights @ v"
    program = f32.check(spec_of(inputs, *steps, outputs=["y", needed]), [True])
    assert reason_codes(program) == ["scores-needed"] * 2
    assert "scores: attention's scores or weights are needed" in explain(program)[0].cuts[0]


@pytest.mark.parametrize("sizes", [{"d": 264}, {"d": 8}])
def test_the_op_serves_heads_too_wide_or_dynamic_with_stored_scores(f32, sizes):
    inputs = {"q": [4, 9, "d"], "k": [2, 6, "d"], "v": [2, 6, "d"]}
    dynamic = ["d"] * (sizes["d"] == 8)
    spec = spec_of(inputs, "attention(q, k, v, causal=true)", sizes={"s": sizes}, dynamic=dynamic)
    assert not any(in_one_pass(f32.check(spec, [True])))


@pytest.mark.no_device
def test_explain_says_why_wide_heads_are_stored():
    program = program_of(spec_of(dict.fromkeys("qkv", (64, 512)), "attention(q, k, v)"))
    assert set(reason_codes(program)) == {"wide-heads"}


@pytest.mark.no_device
def test_a_kernel_is_credited_with_every_op_of_its_pattern():
    [kernel] = explain(program_of(spec_of(QKV, f"relu(softmax({DOTS} / 2) @ v)")))
    assert kernel.ops == ["transpose", "matmul", "div", "softmax", "matmul", "relu"]


@pytest.mark.no_device
@pytest.mark.parametrize("name", ["attention", "decode"])
@pytest.mark.parametrize("dtype", [DType.F16, DType.F32])
def test_no_buffer_of_the_field_s_cases_holds_scores(name, dtype):
    spec = wgslfuse.load(ROOT / f"benchmarks/field/{name}.yaml")
    for case in (spec.case(size, dtype) for size in spec.sizes):
        program = compile_graph(spec.graph(case), case, WEB)
        assert in_one_pass(program)[0] and set(reason_codes(program)) <= {"split-keys"}


@pytest.mark.no_device
@pytest.mark.parametrize("step", ["attention(q, k, v, causal=true)", f"softmax({DOTS} / 8) @ v"])
@pytest.mark.parametrize("heads", [1, 8])
def test_32768_tokens_build_within_the_web_s_default_limits(step, heads):
    plan = plan_of(spec_of(dict.fromkeys("qkv", (heads, 32768, 128)), step))
    assert not required_limits(plan)


@pytest.mark.no_device
def test_a_computed_mask_and_bias_may_be_larger_than_any_buffer():
    inputs = {**dict.fromkeys("qkv", (8, 65536, 16)), "slope": [8, 1, 1], "i": [65536]}
    steps = "back = i[:, None] - i", "attention(q, k, v, back < 512, -slope * back, causal=true)"
    assert not required_limits(plan_of(spec_of(inputs, *steps)))
    with pytest.raises(LimitError, match="a value has"):
        plan_of(spec_of(inputs, *steps, "_ + sum(back)"))


def test_commands_tell_when_only_the_unfused_plan_is_too_large(cli):
    Path("s.yaml").write_text(
        f"inputs: {{q: [65536, 8], k: [65536, 8]}}\nops: [softmax({DOTS}) @ k]"
    )
    assert "(unfused: too large)" in cli("explain", "s.yaml", "--target", "web").output
    [case] = json.loads(cli("check", "s.yaml", "--dtype", "f32", "--json", code=1).stdout)["cases"]
    assert case["reason"].startswith("in the unfused plan") and "`attention`" in case["reason"]


LONG = {
    "plain": f"softmax({DOTS} + m) @ v",
    "reshaped": f"softmax(reshape(reshape({DOTS}, [2, 2, t, t]) + m, [4, t, t])) @ v",
    "the op": "attention(q, k, v, bias=slope * abs(m[:, None] - m), causal=true)",
}


def long_graph(name, t):
    inputs = {**dict.fromkeys("qkv", (4, "t", 4)), "m": ["t"], "slope": [4, 1, 1]}
    return graph_of(spec_of(inputs, LONG[name], sizes={"t": t}))


@pytest.mark.no_device
@pytest.mark.parametrize("name", LONG)
def test_the_reference_holds_a_few_rows_of_scores_and_gives_the_same(monkeypatch, name):
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    assert reference_bytes(long_graph(name, 16384)) < 16384**2 * 4
    graph = long_graph(name, 100)
    whole = evaluate(graph, inputs := generate_inputs(graph))["out"]
    monkeypatch.setattr(slicing, "_WIDE", 1000)
    monkeypatch.setattr(reference, "BLOCK", 1)
    assert slicing.slicings(graph.nodes())[graph.outputs[0].node].axis == slicing.ROWS
    np.testing.assert_allclose(evaluate(graph, inputs)["out"], whole, rtol=1e-6)


def test_a_traced_function_takes_the_op(device):
    @wgslfuse.fuse
    def attend(q, k, v, mask):
        return ops.attention(q, k, v, mask=mask, causal=True, scale=0.5)

    q, k = np.zeros((2, 1), np.float32), np.ones((3, 1), np.float32)
    out = attend(q, k, np.float32([[2], [4], [9]]), np.float32([0, 1, 1]))
    np.testing.assert_allclose(out, [[4], [6.5]], rtol=1e-6)


@pytest.mark.no_device
@pytest.mark.parametrize(
    ("changed", "option", "cause"),
    [
        ({"q": [8]}, "", "must each have two axes or more"),
        ({"q": [2, 3, 4]}, "", "differ in the size of a query and a key"),
        ({"v": [2, 6, 4]}, "", "one value for each key"),
        ({"v": [1, 7, 4]}, "", "one value for each key"),
        ({"q": [3, 3, 8]}, "", "cannot share 2 key heads evenly among 3"),
        ({"m": [5, 2, 3, 7]}, ", mask=m", "does not fit the scores, [2, 3, 7]"),
        ({"m": [7, 3]}, ", bias=m", "do not broadcast"),
        ({}, ", causal=2", "'causal' must be true or false"),
    ],
)
def test_bad_arguments_are_named(changed, option, cause):
    with pytest.raises(SpecError) as caught:
        spec_of({**QKV, **changed}, f"attention(q, k, v{option})")
    assert cause in str(caught.value)


@pytest.mark.no_device
def test_a_value_named_attention_still_means_the_value():
    spec = spec_of({"x": [4]}, "attention = x * 2", "y = x + 1", "attention", "_ + y")
    assert len(plan_of(spec).dispatches) == 1
