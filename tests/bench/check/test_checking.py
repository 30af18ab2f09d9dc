"""The checker must fail what is wrong, and pass only what may differ."""

from dataclasses import replace

import numpy as np
import pytest

from tests.helpers.harness import graph_of, program_of, spec_for, spec_of
from wgslfuse.bench.check.accuracy import Reference
from wgslfuse.bench.check.checking import check_program
from wgslfuse.bench.check.data import generate_inputs
from wgslfuse.bench.check.error import max_error
from wgslfuse.plan.dtypes import DType


def is_wrong(steps, x, out):
    inputs = {"x": np.float32(x)}
    graph = graph_of(spec_for(inputs, *np.atleast_1d(steps).tolist()))
    [deviation] = Reference(graph, inputs, {}, DType.F32).compare({"out": np.float32(out)})
    return deviation.is_wrong


def test_max_error_is_relative_to_the_element_plus_the_median():
    expected = np.float32([1, -7])
    assert max_error(np.float32([1.5, -7]), expected) == pytest.approx(0.5 / (1 + 1))
    assert max_error(np.float32([1, np.nan]), expected) == np.inf
    assert max_error(np.float32([0, 0]), np.float32([0, 0])) == 0
    assert max_error(np.float32([0, 1e-9]), np.float32([0, 0])) == np.inf


def test_minus_infinity_must_match_and_hides_nothing():
    expected = np.float32([-np.inf, 2])
    assert max_error(np.float32([-np.inf, 3]), expected) == 0.25
    assert max_error(np.float32([-65504, 2]), expected) == np.inf


def test_one_subnormal_step_is_a_right_rounding_and_two_are_not():
    step = 2.0**-24
    assert max_error(np.float16([3 * step]), np.float16([2 * step]), DType.F16) == 0
    assert max_error(np.float16([4 * step]), np.float16([2 * step]), DType.F16) == 0.5


def test_only_a_value_on_an_edge_may_go_either_way():
    x = [0.7, 0.75]  # As an f32, 0.7 is a shade under 0.7.
    assert not is_wrong("floor(x * 10)", x, [6, 7])
    assert not is_wrong("floor(x * 10)", x, [7, 7])
    assert is_wrong("floor(x * 10)", x, [8, 7])
    assert is_wrong("floor(x * 10)", x, [7, 8])
    assert not is_wrong("x >= 0.7", x, [1, 1])
    assert not is_wrong("x == 0.7", x, [1, 0])
    assert is_wrong("x == 0.7", x, [1, 1])


def test_a_step_on_exact_values_has_one_answer():
    assert is_wrong("x > 0.5", [0.5, 1], [1, 1])
    assert is_wrong("floor(x)", [2, 3.5], [1, 3])


ROW = [[-2, -1, 0.3, 0.7]]


@pytest.mark.parametrize("value", ["x", "x + sin(x) / 64"], ids=["an input", "computed"])
@pytest.mark.parametrize(
    ("step", "right", "wrong"),
    [
        ("h == max(h, -1, true)", [0, 0, 0, 1], [0, 0, 0, 0]),
        ("h >= transpose(h)[2]", [0, 0, 1, 1], [0, 0, 0, 1]),
        ("relu(h) > 0", [0, 0, 1, 1], [1, 0, 1, 1]),
        ("sign(relu(h) * 3)", [0, 0, 1, 1], [0, -1, 1, 1]),
        ("clamp(h, -0.5, 0.5) == h", [0, 0, 1, 0], [0, 0, 0, 0]),
        ("floor(round(h))", [-2, -1, 0, 1], [-2, -1, 0, 0]),
        ("(h > 0) * (sum(h > 0) == 2)", [0, 0, 1, 1], [0, 0, 0, 0]),
        ("where(h > 0, h, -1e9) > 0.5", [0, 0, 0, 1], [0, 0, 1, 1]),
        ("where(h > 0, h, -inf) > 0.1", [0, 0, 1, 1], [1, 0, 1, 1]),
    ],
)
def test_a_tie_that_no_rounding_breaks_has_one_answer(step, right, wrong, value):
    steps = f"h = {value}", step
    assert not is_wrong(steps, ROW, [right])
    assert is_wrong(steps, ROW, [wrong])


def test_but_a_rival_within_rounding_may_win():
    x = [1, np.nextafter(np.float32(1), 2), 0.5]
    steps = "h = exp(x)", "h == max(h)"
    assert not is_wrong(steps, x, [1, 0, 0])
    assert not is_wrong(steps, x, [1, 1, 0])
    assert is_wrong(steps, x, [0, 1, 1])


def test_and_a_subnormal_may_be_flushed():
    x = [-90, -95, -200, -1]
    assert not is_wrong("exp(x) > 0", x, [0, 0, 0, 1])
    assert is_wrong("exp(x) > 0", x, [0, 0, 0, 0])


def test_an_unwritten_element_fails_even_where_zero_is_right(device):
    program = program_of(spec_of({"x": [2048]}, "x * 0"))
    short = replace(program.plan.dispatches[0], workgroups=(1, 1, 1))
    program = program.with_kernel(0, replace(program.kernels[0], dispatch=short))
    [deviation] = check_program(device, program, generate_inputs(program.fusion.graph))
    assert deviation.is_wrong
    assert "tolerance" not in str(deviation)


def test_data_is_seeded_and_follows_range():
    graph = graph_of(spec_of({"a": [300000], "b": {"shape": [300000], "range": [2, 3]}}, "a + b"))
    a, b = generate_inputs(graph).values()
    np.testing.assert_array_equal(a, generate_inputs(graph)["a"])
    assert (a.mean(), a.std()) == pytest.approx((0, 1), abs=0.01)
    assert (b.min(), b.mean(), b.max()) == pytest.approx((2, 2.5, 3), abs=0.01)
    assert len(np.unique(a)) > 290000
