"""The rules for storage, rounding and infinities."""

import numpy as np
import pytest

from tests.helpers.harness import FORMS, Harness, plan_of, spec_of
from wgslfuse.support.errors import SpecError

BOTH_PLANS = pytest.mark.parametrize("fused", [True, False], ids=["fused", "unfused"])


@pytest.fixture(params=FORMS[1:])
def f16(request, device):
    return Harness(device, request.param)


def test_a_result_beyond_f16_saturates_and_spares_its_neighbour(f16):
    out = f16.run({"x": [300, 1, 2, -300, 256]}, "x * abs(x)")
    assert out.tolist() == [65504, 1, 4, -65504, 65504]


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("square(x) * 2 + abs(x)", [65504, 65504, 3]),
        ("maximum(x * 300, 1)", [65504, 1, 1]),
        ("maximum(x * 300, -1e6)", [65504, -65504, -300]),
        ("square(x) * -2", [-65504, -65504, -2]),
        ("abs(x) * x", [65504, -65504, -1]),
        ("relu(x) - square(x)", [-65504, -65504, -1]),
    ],
)
def test_a_store_drops_its_lower_bound_only_if_nothing_can_reach_it(f16, step, expected):
    assert f16.run({"x": [300, -300, -1]}, step).tolist() == expected
    [dispatch] = plan_of(spec_of({"x": [3]}, step), "f16").dispatches
    assert ("saturated" in dispatch.source) == (min(expected) < 0)


def test_arithmetic_is_f32_and_only_stores_round(f16):
    assert f16.run({"x": [1000]}, "square", "sqrt").tolist() == pytest.approx([1000], abs=0.5)
    unfused = f16.run({"x": [1000]}, "square", "sqrt", fused=False)
    assert unfused.tolist() == pytest.approx([65504**0.5], abs=0.2)


def test_every_finite_f16_survives_a_copy(f16):
    values = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    values = values[np.isfinite(values)]
    np.testing.assert_array_equal(f16.run({"x": values}, "y = x"), values)


@BOTH_PLANS
def test_minus_infinity_survives(form, fused):
    arrays = {"x": [1, 2, 3], "mask": [-np.inf, 0, -np.inf]}
    assert form.run(arrays, "(x + mask) * 2", fused=fused).tolist() == [-np.inf, 4, -np.inf]
    assert form.run(arrays, "exp(x + mask)", fused=fused)[[0, 2]].tolist() == [0, 0]
    assert form.run(arrays, "where(x > 1, x, -inf)", fused=fused).tolist() == [-np.inf, 2, 3]
    assert form.run(arrays, "log(x - 1)", fused=fused)[0] == -np.inf


@BOTH_PLANS
def test_nan_and_infinity_harm_no_other_element(form, fused):
    x = [np.nan, 1, 2, np.inf, -np.nan, 3, np.inf, 4, 5]
    out = form.run({"x": x}, "x * 2 + 1", fused=fused)
    assert out[np.isfinite(x)].tolist() == [3, 5, 7, 9, 11]


@pytest.mark.parametrize("size", [1, 3, 4, 9, 12, 2049])
def test_pinned_dtypes_mix(form, size):
    inputs = {"a": {"shape": [size], "dtype": "f16"}, "b": {"shape": [size], "dtype": "f32"}}
    outputs = {"h": "f16", "y": None, "z": "f32"}
    program = form.check(spec_of(inputs, "h = a * b", "y = h + a", "z = y - h", outputs=outputs))
    dtypes = [buffer.dtype for buffer in program.plan.buffers]
    assert dtypes == ["f16", "f32", "f16", form.dtype, "f32"]


def test_an_output_pinned_to_f16_does_not_round_what_follows_in_f32(f32):
    steps = "h = x + 0.0001", "y = h - x"
    outputs = f32.run({"x": [1]}, *steps, outputs={"h": "f16", "y": "f32"}, fused=False)
    assert outputs["y"] == pytest.approx(0.0001, rel=1e-2)


@pytest.mark.parametrize("step", ["max(x, 1)", "min(x, 1)", "softmax", "logsumexp(x, 0)", "max"])
@pytest.mark.parametrize("shape", [[5, 3], [7, 1001], [3, 70001]])
@pytest.mark.no_device
def test_no_padding_lane_is_an_infinity(step, shape):
    for dispatch in plan_of(spec_of({"x": shape}, step)).dispatches:
        assert "infinity" not in dispatch.source


@pytest.mark.no_device
@pytest.mark.parametrize(
    ("case", "pinned", "stored"),
    [("f16", {}, "f16"), ("f16", {"g": "f32"}, "f32"), ("f32", {"g": "f16"}, "f16")],
)
def test_temporaries_set_how_a_value_is_stored(case, pinned, stored):
    spec = spec_of({"x": [64, 64]}, "g = x @ x", "g @ x", temporaries=pinned)
    assert [b.dtype for b in plan_of(spec, case).buffers if b.name.startswith("temp")] == [stored]


@pytest.mark.no_device
def test_temporaries_force_no_store():
    spec = spec_of({"x": [64]}, "g = x * 3", "tanh(g)", temporaries={"g": "f16"})
    assert len(plan_of(spec).dispatches) == 1


@pytest.mark.no_device
@pytest.mark.parametrize(
    ("pinned", "message"),
    [({"scors": "f32"}, "scores"), ({"scores": "f64"}, "unknown dtype"), (["scores"], "mapping")],
)
def test_temporaries_that_cannot_be_meant_are_errors(pinned, message):
    with pytest.raises(SpecError) as caught:
        spec_of({"x": [4]}, "scores = x * 3", "tanh", temporaries=pinned)
    assert message in str(caught.value).splitlines()[0] + str(caught.value.hint)
