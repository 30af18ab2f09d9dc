"""State is written in place, and each step sees it as the steps before left it."""

import numpy as np
import pytest

from tests.helpers.harness import manifest, plan_of, program_of, reason_codes, spec_of
from wgslfuse.support.errors import InputError, SpecError

BOTH_PLANS = pytest.mark.parametrize("fused", [True, False], ids=["fused", "unfused"])
CACHE = {
    "dims": {"limit": 12, "d": 8},
    "state": {"keys": ["limit", "d"]},
    "dynamic": {"t": [1, 5], "past": [0, "limit - 1"]},
    "sizes": {"decode": {"t": 1, "past": 4}},
}
APPEND = "keys[past:past + t] = k", "out = mean(keys[:past + t], 0)"


def cache(**changes):
    return spec_of({"k": ["t", "d"]}, *APPEND, **CACHE | changes)


@BOTH_PLANS
def test_earlier_steps_see_the_old_values_and_later_ones_the_new(form, fused):
    steps = "old = s", "first = s[0] * 2", "s[0] = x[1]", "s[1:] = s[:-1]", "out = old + s + first"
    spec = spec_of({"x": [3]}, *steps, state={"s": [3]})
    results = form.run_spec(spec, {"x": [10, 20, 30], "s": [1, 2, 3]}, fused)
    assert results["s"].tolist() == [20, 20, 2]
    assert results["out"].tolist() == [23, 24, 7]


@BOTH_PLANS
def test_two_tensors_swap(f32, fused):
    spec = spec_of({"x": [1]}, "t = a", "a = b", "b = t", state={"a": [2], "b": [2]}, outputs=[])
    results = f32.run_spec(spec, {"x": [0], "a": [1, 2], "b": [3, 4]}, fused)
    assert {name: array.tolist() for name, array in results.items()} == {"a": [3, 4], "b": [1, 2]}


def test_a_write_leaves_the_running_value(f32):
    spec = spec_of({"x": [2]}, "x * 2", "s = x + 100", "_ + 1", state={"s": [2]})
    results = f32.run_spec(spec, {"x": [1, 2]})
    assert (results["out"].tolist(), results["s"].tolist()) == ([3, 5], [101, 102])


def test_a_spec_of_writes_alone_has_no_output(f32):
    results = f32.run_spec(spec_of({"x": [2]}, "s[1] = x", state={"s": [2, 2]}), {"x": [1, 2]})
    assert {name: array.tolist() for name, array in results.items()} == {"s": [[0, 0], [1, 2]]}


@BOTH_PLANS
def test_an_index_out_of_range_is_dropped_and_the_last_of_equals_wins(form, fused):
    inputs = {"x": [6, 1], "at": {"shape": [6], "dtype": "i32"}}
    spec = spec_of(inputs, "s[at] = x", state={"s": [4, 3]})
    arrays = {
        "x": np.arange(1, 7)[:, None],
        "at": [3, 4, -5, 0, -1, 2**31 - 1],
        "s": -np.ones((4, 3)),
    }
    assert form.run_spec(spec, arrays, fused)["s"].tolist() == [[n] * 3 for n in (4, -1, -1, 5)]


WRITES = {
    "whole": "s = s * 0.5 + x[0, 0]",
    "rows": "s[2:5] = x",
    "a column": "s[:, 3] = 7",
    "strided": "s[1::3, 1:] = x[:, 1:]",
    "part of a row": "s[4, :11] = x[0, :11]",
    "by rows": "s[at] = x",
    "by columns": "s[:3, at] = x[:, :3]",
    "by one index": "s[at[0]] = x[0]",
    "from a norm": "s[1:4] = 9 * softmax(x)",
    "from sums": "s[2:5, 1] = sum(x, 1)",
    "from a product": "s[:8] = abs(w[:8]) @ abs(w) / 4",
    "with a leading 1": "s[1] = x[:1]",
    "updated": "s[1] += x[0]",
    "from a scan": "s[at] = cumsum(x, 1)",
    "from itself": "s[0] = s[0] @ w / 4",
}


@pytest.mark.crossed
@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
@pytest.mark.parametrize("cols", [16, 13])
def test_each_kind_of_write_leaves_the_rest_alone(form, write, cols):
    at = {"shape": [3], "dtype": "i32", "range": [-11, 11]}
    inputs = {"x": [3, cols], "w": [cols, cols], "at": at}
    form.check(spec_of(inputs, "a = sum(s, 0)", write, "s + a", state={"s": [9, cols]}))


@pytest.mark.slow
@pytest.mark.crossed
@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
@pytest.mark.parametrize("cols", [16, 13])
@pytest.mark.parametrize("dtype", ["bf16", "i32", "u8", "u4", "bool"])
def test_state_may_have_any_plain_dtype(f32, dtype, write, cols):
    at = {"shape": [3], "dtype": "i32", "range": [-11, 11]}
    state = {"s": {"shape": [9, cols], "dtype": dtype}}
    f32.check(spec_of({"x": [3, cols], "w": [cols, cols], "at": at}, write, state=state))


@BOTH_PLANS
def test_one_build_appends_anywhere(form, fused):
    spec = cache()
    program = program_of(spec, form.dtype, form.target, fused)
    for t, past in [(1, 0), (5, 0), (1, 11), (5, 7), (3, 4)]:
        form.check_at(spec, program, t=t, past=past)


@pytest.mark.no_device
def test_a_write_costs_what_it_writes():
    plans = [plan_of(cache(dims={"limit": limit, "d": 64})) for limit in (512, 32768)]
    short, long = ([(d.workgroups, d.bytes_moved) for d in plan.dispatches[:1]] for plan in plans)
    assert short == long == [((1, 1, 1), 2 * 64 * 4)]
    assert not any(buffer.shape == (32768, 64) for buffer in plans[1].with_role("temp", "output"))


@pytest.mark.no_device
def test_a_write_joins_the_kernel_that_computes_it():
    steps = "keys[4:12] = relu(x @ w)", "values[4:12] = rms_norm(x)"
    spec = spec_of(
        {"x": [8, 64], "w": [64, 64]}, *steps, state={"keys": [32, 64], "values": [32, 64]}
    )
    assert len(plan_of(spec).dispatches) == 2


@pytest.mark.no_device
def test_explain_says_why_an_old_value_is_stored():
    program = program_of(spec_of({"x": [8]}, "s = s + x", state={"s": [8]}))
    assert reason_codes(program) == ["outlives-state"]
    assert program.fusion.groups[1].apart.code == "uses-its-state"


@pytest.mark.no_device
def test_the_manifest_has_the_state_and_the_condition():
    written = manifest(plan_of(cache()))
    [condition] = written["conditions"]
    assert (written["format"], condition["text"]) == (2, "past + t <= limit")
    assert [buffer["role"] for buffer in written["buffers"][:3]] == ["input", "state", "output"]
    assert [(f["min"], f["max"]) for f in written["buffers"][-1]["fields"]] == [(1, 5), (0, 11)]


@pytest.mark.no_device
def test_dims_that_break_a_condition_are_refused_by_name():
    plan = plan_of(cache())
    assert plan.at({"t": 2, "past": 10}).case.dims["past"] == 10
    with pytest.raises(InputError, match=r"past \+ t <= limit .* past = 10 and t = 3 .* 13 <= 12"):
        plan.at({"t": 3, "past": 10})
    with pytest.raises(InputError, match="'past' is 12, and must be from 0 to 11"):
        plan.at({"past": 12})


@pytest.mark.no_device
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sizes": {"late": {"t": 5, "past": 8}}}, r"past \+ t <= limit must hold"),
        ({"sizes": {"long": {"t": 6, "past": 0}}}, "'t' is 6, and must be from 1 to 5"),
        (
            {"dynamic": [], "sizes": {"t": 1, "past": 11}, "ops": ["keys[past:past + 2] = k"]},
            "reaches to 13, on an axis of 12",
        ),
        ({"dynamic": {"t": [0, 5], "past": [0, 11]}}, "an extent must be at least 1"),
        ({"dynamic": {"t": [5, 1], "past": [0, 11]}}, "bounds must rise"),
        ({"dynamic": {"t": 5, "past": [0, 11]}}, "needs its least and its most"),
        ({"dynamic": ["t", "past"], "sizes": {"t": 1, "past": 0}}, "must be at least 1"),
        ({"state": {"keys": ["past + t", "d"]}}, "its shape is fixed"),
        ({"state": {"keys": {"shape": [12, 32], "dtype": "q8"}}}, "cannot be q8"),
        ({"state": {"keys": ["limit", 4]}}, "do not broadcast"),
        ({"state": {"cache": ["limit", "d"]}}, "only state is written in part"),
        ({"state": {"keys": ["limit", "d"], "k": [1]}}, "'k' is repeated"),
        ({"outputs": ["keys"]}, "is state, so it cannot be an output"),
    ],
)
def test_what_cannot_be_meant_is_an_error(changes, message):
    with pytest.raises(SpecError, match=message):
        cache(**changes)
