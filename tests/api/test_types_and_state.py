"""Integers, quantised weights, state and dynamic axes, through the Python API and the commands."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

import wgslfuse
from tests.helpers.harness import SPECS, spec_of
from wgslfuse import InputError, TraceError, ops
from wgslfuse.frontend.yaml.reader import parse_spec

TABLE = np.arange(40, dtype=np.float32).reshape(10, 4)
LOG = """
inputs: {ids: {shape: [t], dtype: i32}}
state: {log: {shape: [limit], dtype: i32}}
dims: {limit: 4}
dynamic: {t: [1, 3], past: [0, limit - 1]}
sizes: {t: 1, past: 0}
ops: ["log[past:past + t] = ids", total = sum(log)]
"""


@pytest.mark.parametrize("place", [np.array, lambda array: wgslfuse.to_device(array, "i32")])
def test_run_gives_state_back_and_never_writes_what_it_is_given(place):
    spec = parse_spec(LOG)
    first = wgslfuse.run(spec, {"ids": place([5])})
    second = wgslfuse.run(spec, {"ids": place([6, 7]), "log": first["log"]}, dims={"past": 1})
    again = wgslfuse.run(spec, {"ids": place([1])}, dims={"past": 3})
    found = [np.asarray(results["log"]).tolist() for results in (first, second, again)]
    assert found == [[5, 0, 0, 0], [5, 6, 7, 0], [0, 0, 0, 1]]
    assert np.asarray(second["total"]) == 18


def test_run_refuses_dims_that_break_a_condition():
    with pytest.raises(InputError, match=r"past \+ t <= limit must hold"):
        wgslfuse.run(parse_spec(LOG), {"ids": [1, 2]}, dims={"past": 3})


def test_a_longer_state_widens_the_bounds_that_name_it():
    results = wgslfuse.run(parse_spec(LOG), {"ids": [3], "log": np.ones(9)}, dims={"past": 8})
    assert results["total"] == 11


def test_run_leaves_out_a_size_that_replaces_one_of_dims():
    sizes = {"test": {"n": 1, "gain": 2}, "real": {"n": 1}}
    spec = spec_of({"x": ["n"]}, "x * gain", dims={"gain": 64}, sizes=sizes)
    assert wgslfuse.run(spec, {"x": [1]})["out"].tolist() == [64]


@pytest.mark.parametrize(
    ("dtype", "values", "message"),
    [
        ("i32", [[0, 2**31]], r"2147483648 at \[0, 1\]"),
        ("i32", [[0.0, 1.5]], r"1.5 at \[0, 1\]"),
        ("i32", [[np.nan, 1]], r"nan at \[0, 0\]"),
        ("u8", [[255, -1]], r"-1 at \[0, 1\], and u8 holds the whole numbers from 0 to 255"),
        ("u4", np.uint8([[16, 1]]), r"16 at \[0, 0\]"),
        ("bool", [[1, 2]], r"2 at \[0, 1\]"),
        ("q4", [[0] * 40 + [1e9] + [0] * 23], r"at \[0, 40\], which no f16 scale"),
        ("q8", [[np.nan] * 32], "which no f16 scale"),
        ("q4", [[1.0] * 33], "must be a multiple of 32"),
    ],
)
def test_a_value_that_does_not_fit_is_named(dtype, values, message):
    with pytest.raises(InputError, match=message):
        wgslfuse.to_device(values, dtype)


@pytest.mark.no_device
def test_a_ragged_quantised_tensor_is_an_error_at_its_line():
    with pytest.raises(wgslfuse.SpecError, match="multiple of 32") as caught:
        parse_spec("ops: [x * 2]\ninputs:\n  y: [1]\n  x: {shape: [32, 48], dtype: q4}\n")
    assert (caught.value.location.line, caught.value.location.column) == (4, 19)


def test_quantised_weights_come_as_floats_as_codes_or_as_a_tensor():
    spec, x = wgslfuse.load(SPECS / "q4_linear.yaml"), np.ones((1, 32))
    codes = np.arange(64, dtype=np.uint8).reshape(2, 32) % 16
    floats = (codes - 8.0) * [[0.5], [2]]
    held = wgslfuse.to_device(floats, "q4")
    assert held.dtype == "q4" and np.array_equal(held.numpy(), floats)
    forms = [{"weight": floats}, {"weight": held}, {"weight": codes, "weight.scales": [[0.5], [2]]}]
    for weights in forms:
        assert np.asarray(wgslfuse.run(spec, {"x": x, **weights})["out"]).tolist() == [[-8, -32]]
    assert np.asarray(wgslfuse.fuse(ops.linear)(x, held)).tolist() == [[-8, -32]]
    with pytest.raises(InputError, match=r"has shape \[2\], and must have \[2, 1\]"):
        wgslfuse.run(spec, {"x": x, "weight": codes, "weight.scales": [0.5, 2]})
    with pytest.raises(InputError, match="is f32 on the device, and must be q4"):
        wgslfuse.run(spec, {"x": x, "weight": wgslfuse.to_device(floats)})


def test_the_commands_read_and_write_integers_and_state(cli):
    Path("log.yaml").write_text(LOG)
    np.savez("in.npz", ids=np.int64([8, 9]), log=np.int64([1, 1, 1, 1]))
    cli("run", "log.yaml", "--input", "in.npz", "--dim", "past=2", "--out", "out.npz")
    with np.load("out.npz") as found:
        assert (found["log"].tolist(), found["total"].dtype) == ([1, 1, 8, 9], np.int32)
    cli("check", "log.yaml", "--input", "in.npz")
    cli("bench", "log.yaml", "--budget", "0.01", "--dtype", "f16")
    assert "a case is f32 or f16" in cli("check", "log.yaml", "--dtype", "u8", code=2).output


def test_an_integer_array_is_a_float_until_it_indexes_or_is_cast():
    ids = np.int64([[16777217, 3], [-1, 12]])

    @wgslfuse.fuse
    def forms(ids, table):
        small = ids[:, 1]
        return small * 2, table[small - 2], ops.cast(ids, np.int32) + 1, ids >> 24

    with pytest.warns(UserWarning, match="16777217 becomes 16777216"):
        doubled, rows, exact, high = forms(ids, TABLE)
    assert (doubled.dtype, doubled.tolist()) == (np.float32, [6, 24])
    assert rows.tolist() == [[4, 5, 6, 7], [0, 0, 0, 0]]
    assert (exact.dtype, exact.tolist()) == (np.int32, (ids + 1).tolist())
    assert high.tolist() == [[1, 0], [-1, 0]]


@pytest.mark.filterwarnings("error")
def test_ids_that_only_index_never_pass_through_floats():
    table = np.arange(5000, dtype=np.float32)[:, None] % 7
    look_up = wgslfuse.fuse(lambda ids: ops.embedding(ids, table), dtype="f16")
    assert look_up(np.array([4099, 2049])).tolist() == [[4099 % 7], [2049 % 7]]


def test_a_last_cast_says_how_a_result_is_stored():
    values, places, levels = wgslfuse.fuse(lambda x: (*ops.topk(x, 1), ops.cast(x * 9, "u8")))(
        TABLE
    )
    assert (values.dtype, places.dtype, levels.dtype) == (np.float32, np.int32, np.uint8)
    assert levels[[0, -1], -1].tolist() == [27, 255]


def centred(x, ids):
    first, _ = ops.split(x[:, ids], [1, 2], 1)
    return ops.reshape(first - ops.sum(x) / x.shape[0] * 2.0, [x.shape[0]])


def test_a_new_batch_size_compiles_nothing():
    fused, ids = wgslfuse.fuse(centred, dynamic={"x": "batch"}, largest=10), np.array([2, 0, 1])
    fused(TABLE[:4], ids)
    wgslfuse.reset_cache_stats()
    for x in (TABLE[:1], TABLE[:7], TABLE):
        np.testing.assert_allclose(fused(x, ids), x[:, 2] - x.sum() / len(x) * 2, rtol=1e-6)
    assert wgslfuse.cache_stats().misses == 0
    with pytest.raises(InputError, match=r"(?s)'batch' is 11.*raise `largest`"):
        fused(np.ones((11, 4), np.float32), ids)


def test_dynamic_axes_take_numpy_integers():
    marks = {"dynamic": {"x": {np.int64(0): "batch"}}, "largest": np.int64(64)}
    spec = parse_spec(wgslfuse.fuse(lambda x: x + 1, **marks).to_yaml(TABLE))
    assert spec.dynamic == {"batch": 64}


def test_such_a_function_exports_its_dims_and_its_integers():
    ids = np.array([2, 0, 1])
    fused = wgslfuse.fuse(centred, dynamic={"x": {0: "batch"}}, largest={"batch": 64})
    spec = parse_spec(fused.to_yaml(TABLE[:4], ids))
    assert spec.dynamic == {"batch": 64}
    np.testing.assert_array_equal(
        wgslfuse.run(spec, {"x": TABLE, "ids": ids})["out"], fused(TABLE, ids)
    )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"dynamic": {"z": "n"}}, "there is no argument 'z'"),
        ({"dynamic": ["x"]}, "maps arguments"),
        ({"dynamic": {"x": [0]}}, "needs a dim's name"),
        ({"dynamic": {"x": {2: "n"}}}, "has no axis 2"),
        ({"dynamic": {"x": "n", "y": {1: "n"}}}, "'n' is 10, but 4 in 'y'"),
        ({"dynamic": {"x": "n"}}, "do not broadcast"),
        ({"dynamic": {"x": "n"}, "largest": {"m": 4}}, "no dynamic dim 'm'"),
    ],
)
def test_dynamic_axes_that_cannot_be_meant_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        wgslfuse.fuse(lambda x, y: x + y, **keys).to_yaml(TABLE, TABLE + 1)


@pytest.mark.parametrize(
    "use",
    [
        len,
        lambda x: x.shape[0] == 1,
        lambda x: x.shape[0] != 10,
        lambda x: x.shape[0] > 1,
        lambda x: x.shape[0] < 2.5,
        lambda x: x.shape == (10, 4),
        lambda x: bool(x.shape[0] - 1),
        lambda x: math.sqrt(x.size),
        lambda x: sum(range(x.shape[0])),
    ],
)
def test_a_dynamic_axis_is_never_taken_for_a_fixed_number(use):
    with pytest.raises(TraceError, match=r"dynamic|changes with the size"):
        wgslfuse.fuse(lambda x: x * use(x), dynamic={"x": "n"}).to_yaml(TABLE)


def test_a_dynamic_axis_takes_arithmetic_and_comparisons_that_always_hold():
    def scaled(x):
        n = x.shape[0]
        if isinstance(x, wgslfuse.Traced):
            assert x.shape == (x + 1).shape and n >= 1 and n != 0 and 2 * n > n and n
        return x * n**-0.5 + 1 / n + np.float32(0.5) * n - (3 - n) // 2 + (n + np.int64(1)) % 4

    fused = wgslfuse.fuse(scaled, dynamic={"x": "n"})
    for x in (TABLE, TABLE[:3]):
        np.testing.assert_allclose(fused(x), scaled(x), rtol=1e-5, atol=1e-5)
    exported = wgslfuse.run(parse_spec(fused.to_yaml(TABLE)), {"x": TABLE[:6]})["out"]
    np.testing.assert_allclose(exported, scaled(TABLE[:6]), rtol=1e-5, atol=1e-5)


def test_an_array_that_is_an_index_and_a_number_is_one_input_of_the_spec():
    x, j = TABLE[:, 0], np.array([3, 1])
    spec = parse_spec(wgslfuse.fuse(lambda x, j: x[j] * j).to_yaml(x, j))
    assert wgslfuse.run(spec, {"x": x, "j": j})["out"].tolist() == [36, 4]


def test_the_results_of_topk_have_names():
    best = wgslfuse.fuse(lambda x: ops.topk(x, 1))(TABLE[0])
    assert (best.values.tolist(), best.indices.tolist()) == ([3], [3])


def test_codes_and_scales_come_from_npy_files(cli):
    Path("s.yaml").write_text("inputs: {w: {shape: [32], dtype: q4}}\nops: [out = w]")
    np.save("w.npy", np.full(32, 11, np.uint8))
    np.save("s.npy", [0.5])
    cli("run", "s.yaml", "--input", "w=w.npy", "--input", "w.scales=s.npy", "--out", "o.npz")
    assert np.load("o.npz")["out"].tolist() == [1.5] * 32
    with pytest.warns(UserWarning, match="If they are codes, give 'w.scales' too"):
        wgslfuse.run(wgslfuse.load("s.yaml"), {"w": np.load("w.npy")})


def test_check_takes_a_dim_that_no_array_settles_from_a_size_that_suits(cli):
    sizes = "{late: {t: 1, past: 3}, early: {t: 1, past: 0}}"
    Path("s.yaml").write_text(LOG.replace("{t: 1, past: 0}", sizes))
    np.save("ids.npy", [1, 2, 3])
    assert "s/input/f32" in cli("check", "s.yaml", "--input", "ids=ids.npy").output


def test_state_that_accumulates_is_checked_and_tuned(cli):
    state = "{n: {shape: [], dtype: i32}, total: [600]}"
    Path("s.yaml").write_text(f"inputs: {{x: [600]}}\nstate: {state}\nops: [n += 1, total += x]")
    tuned = cli("tune", "s.yaml", "--dtype", "f32", "--budget", "1", "--tuning", "t.json", "--json")
    [case] = json.loads(tuned.stdout)["cases"]
    assert case["status"] == "ok" and case["fused"]["tried"] and not case["fused"]["rejected"]
