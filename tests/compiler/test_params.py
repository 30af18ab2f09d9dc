"""Numbers that are set at run time."""

import numpy as np
import pytest

import wgslfuse
from tests.helpers.harness import SPECS, plan_of, spec_of
from wgslfuse.support.errors import InputError, SpecError

pytestmark = pytest.mark.sweep

X = np.array([-2.0, 0.5, 3.0], np.float32)


def test_adamw_follows_its_definition_with_no_recompile(device):
    spec, random = wgslfuse.load(SPECS / "adamw.yaml"), np.random.default_rng(0)
    p, m, v = random.normal(size=50), np.zeros(50), np.zeros(50)
    state, compiled = {"p": p, "m": m, "v": v}, set()
    for step, lr in enumerate([0.1, 0.05, 0.01], start=1):
        g = random.normal(size=50)
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        p = p - lr * (0.01 * p + m / (1 - 0.9**step) / (np.sqrt(v / (1 - 0.999**step)) + 1e-8))
        outputs = wgslfuse.run(spec, {**state, "g": g}, params={"lr": lr, "step": step})
        state = {name: outputs[f"{name}1"] for name in state}
        np.testing.assert_allclose(state["p"], p, atol=2e-5)
        compiled.add(device.pipelines.stats().misses)
    assert len(compiled) == 1


@pytest.mark.parametrize(
    "step", ["rms_norm(x, eps=a) ** b", "clamp(x * exp(a), max=b) @ transpose(x) * a", "a + b"]
)
def test_params_reach_every_family(form, step):
    form.check(spec_of({"x": [40, 24]}, step, params={"a": 0.25, "b": 2}))


def test_arithmetic_on_params_takes_no_dispatch_even_unfused():
    spec = spec_of({"x": [8]}, "x * (1 - a ** 2)", params={"a": 0.5})
    assert len(plan_of(spec, fused=False).dispatches) == 1


def test_only_kernels_that_read_a_param_bind_the_uniforms():
    plan = plan_of(spec_of({"x": [8]}, "exp", "_ * a", params={"a": 1}), fused=False)
    assert [d.bindings[-1].access for d in plan.dispatches] == ["read_write", "uniform"]


def test_run_takes_params(cli, tmp_path):
    (tmp_path / "s.yaml").write_text(
        "inputs: {x: [3]}\nparams: {a: 2, b: -inf}\nops: ['maximum(a * x, b)']"
    )
    np.save("x.npy", X)
    run = "run", "s.yaml", "--input", "x=x.npy", "--out", "y.npz"
    cli(*run)
    np.testing.assert_array_equal(np.load("y.npz")["out"], 2 * X)
    cli(*run, "--param", "a=-1e1", "--param", "b=0")
    np.testing.assert_array_equal(np.load("y.npz")["out"], [20, 0, 0])
    assert "has no param 'c'" in cli(*run, "--param", "c=1", code=2).output
    assert "NAME=NUMBER" in cli(*run, "--param", "a", code=2).output


@pytest.mark.parametrize("value", [float("nan"), 1e39, 10**400, "1", None, [1]])
def test_a_value_that_is_no_f32_is_refused_by_name(value):
    with pytest.raises(InputError, match="the param 'a' is"):
        wgslfuse.run(spec_of({"x": [3]}, "x * a", params={"a": 1}), {"x": X}, params={"a": value})


@pytest.mark.parametrize(
    ("params", "step", "cause"),
    [
        ({"n": 1}, "x", "'n' is a dim"),
        ({"x": 1}, "x", "'x' is a param"),
        ({"a": 1}, "a = x", "'a' is a param"),
        ({"a": None}, "x", "needs a default"),
        ({"a": "1e39"}, "x", "does not fit"),
        ({"a": "1 / n"}, "x", "expected a number"),
        ({"a": 0}, "sum(x, a)", "cannot be set at run time"),
    ],
)
def test_bad_params(params, step, cause):
    with pytest.raises(SpecError) as caught:
        spec_of({"x": ["n"]}, step, params=params, sizes={"n": 4}, dynamic="n")
    assert cause in str(caught.value) and caught.value.location
