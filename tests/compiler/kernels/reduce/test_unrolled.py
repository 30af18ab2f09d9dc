"""Reductions of a few elements, written out inside another kernel."""

import numpy as np
import pytest

from tests.helpers.harness import dispatch_count, program_of, spec_of
from wgslfuse.compiler.kernels.reduce import unrolled, walk

pytestmark = pytest.mark.sweep


@pytest.mark.parametrize("across", [False, True])
@pytest.mark.parametrize(("depth", "outer"), [(3, "min"), (2, "argmin"), (9, "logsumexp")])
@pytest.mark.crossed
def test_distances_are_never_stored(form, monkeypatch, depth, outer, across):
    monkeypatch.setattr(walk, "MANY_ROWS", 0 if across else 1000)
    step = f"{outer}(sum(square(p[:, None] - c), -1), -1)"
    [kernel] = form.check(spec_of({"p": [301, depth], "c": [77, depth]}, step), [True]).kernels
    assert ("across rows" in kernel.schedule) == across


@pytest.mark.parametrize("op", ["sum", "max", "min"])
def test_integers_stay_exact(form, op):
    x = np.random.default_rng(0).integers(-(2**25), 2**25, (2, 37, 2), np.int32)
    spec = spec_of({"x": {"shape": list(x.shape), "dtype": "i32"}}, f"max({op}(-x, [0, 2]) - 1)")
    assert dispatch_count(spec) == 1
    assert form.run_spec(spec, {"x": x})["out"] == getattr(-x, op)((0, 2)).max() - 1


def test_a_term_that_is_itself_a_sum_keeps_its_rounding(f32):
    x = np.tile([1, 1e-9], (5, 1))
    out = f32.run({"x": x, "k": [-1, 0]}, "max(sum(x + k, -1))")
    assert out == np.float32(1e-9)


@pytest.mark.no_device
@pytest.mark.parametrize(
    ("shape", "step"), [([900, 16], "max(sum(x, -1))"), ([900, 3], "sum(x, -1)")], ids=str
)
def test_other_reductions_keep_their_kernel(shape, step):
    assert "900 rows" in program_of(spec_of({"x": shape}, step)).kernels[0].schedule


@pytest.mark.parametrize(
    ("step", "kind"), [("var(_, 1)", "pointwise"), ("softmax(_, 1)", "reduce")], ids=str
)
def test_results_of_short_rows_are_transposed_in_tiles(form, monkeypatch, step, kind):
    monkeypatch.setattr(unrolled, "MANY_ELEMENTS", 0)
    [kernel] = form.check(
        spec_of({"x": [45, 3, 37]}, "permute(x, [2, 1, 0])", step), [True]
    ).kernels
    assert kernel.schedule.startswith(kind)
