import numpy as np
import pytest

from tests.helpers.harness import dispatch_count, program_of, spec_of
from wgslfuse.compiler.kernels.topk import shortlist

BOTH = {"outputs": ["values", "indices"]}


@pytest.fixture(params=["in rounds", "by a shortlist"])
def method(request, monkeypatch):
    """A shortlist is taken only for millions of values."""
    if request.param == "by a shortlist":
        monkeypatch.setattr(shortlist, "PAYS_FROM", 0)
    return request.param


@pytest.mark.crossed
@pytest.mark.parametrize(
    ("shape", "k"),
    [([1], 1), ([70, 8], 2), ([3, 5, 37], 37), ([2, 1000], 128), ([4100], 50), ([2, 40001], 128)],
    ids=str,
)
@pytest.mark.parametrize("dtype", [{}, {"dtype": "i8"}], ids=["floats", "many equals"])
def test_the_best_come_in_order(form, shape, k, dtype):
    form.check(spec_of({"x": {"shape": shape, **dtype}}, f"values, indices = topk(x, {k})", **BOTH))


@pytest.mark.parametrize("order", ["rising", "falling", "equal", "masked", "zeros of both signs"])
def test_no_order_of_the_data_upsets_it(f32, method, order):
    count, k = 9000, 50
    x = {
        "rising": np.arange(count) - 4000.0,
        "falling": -np.arange(count) * 1.0,
        "equal": np.full(count, -2.5),
        "masked": np.where(np.arange(count) % 1000 == 999, -1.0, -np.inf),
        "zeros of both signs": np.where(np.arange(count) % 2, 0.0, -0.0),
    }[order]
    outputs = f32.run({"x": x}, f"values, indices = topk(x, {k})", **BOTH)
    expected = np.argsort(-x, kind="stable")[:k]
    assert outputs["indices"].tolist() == expected.tolist()
    assert outputs["values"].tolist() == x[expected].tolist()


def test_the_least_integers_are_not_mistaken_for_padding(f32, method):
    spec = spec_of({"x": {"shape": [2050], "dtype": "i32"}}, "values, indices = topk(x, 5)", **BOTH)
    outputs = f32.run_spec(spec, {"x": np.full(2050, -(2**31))})
    assert outputs["indices"].tolist() == [0, 1, 2, 3, 4]


@pytest.mark.crossed
@pytest.mark.parametrize("method", ["by a shortlist"], indirect=True)
@pytest.mark.parametrize(("shape", "k"), [([2, 3, 1024], 1), ([3, 20001], 50)], ids=str)
@pytest.mark.parametrize("dtype", [{}, {"dtype": "i8"}], ids=["floats", "many equals"])
def test_a_shortlist_holds_the_best(form, method, shape, k, dtype):
    spec = spec_of({"x": {"shape": shape, **dtype}}, f"values, indices = topk(-x, {k})", **BOTH)
    assert "reduce" in form.check(spec).kernels[0].schedule


@pytest.mark.slow
@pytest.mark.crossed
@pytest.mark.parametrize("method", ["by a shortlist"], indirect=True)
def test_a_shortlist_serves_dynamic_rows_of_any_length(f32, method):
    keys = {"dynamic": {"m": [1, 4], "n": [900, 3000]}, "sizes": {"m": 2, "n": 1000}, **BOTH}
    spec = spec_of({"x": ["m", "n"]}, "values, indices = topk(x, 7)", **keys)
    program = program_of(spec, "f32", f32.target)
    assert "reduce" in program.kernels[0].schedule
    for m, n in ((1, 900), (4, 2049), (3, 3000)):
        f32.check_at(spec, program, m=m, n=n)


@pytest.mark.slow
@pytest.mark.crossed
@pytest.mark.parametrize(("shape", "k"), [([70, 8], 2), ([5, 300], 9), ([3, 9000], 3)], ids=str)
def test_every_setting_is_right(form, shape, k):
    spec = spec_of({"x": shape}, f"values, indices = topk(x, {k})", **BOTH)
    program = program_of(spec, form.dtype, form.target)
    for settings in program.writers[0].candidates:
        form.check_program(program.with_kernel(0, program.writers[0].write(settings)))


def test_one_build_serves_every_length(f32):
    keys = {"dynamic": {"n": [1, 9000]}, "sizes": {"n": 100}, **BOTH}
    spec = spec_of({"x": [2, "n"]}, "values, indices = topk(x, 7)", **keys)
    program = program_of(spec, "f32", f32.target)
    assert [condition.text for condition in program.plan.conditions] == ["7 <= n"]
    for n in (7, 2049, 9000):
        f32.check_at(spec, program, n=n)


@pytest.mark.no_device
@pytest.mark.parametrize("fused", [True, False])
def test_values_and_indices_share_their_kernels(fused):
    spec = spec_of({"x": [128256]}, "values, indices = topk(x, 50)", **BOTH)
    assert dispatch_count(spec, fused=fused) == 2
