"""Integers are checked exactly, but within rounding a search or a truncation may go either way."""

import numpy as np
import pytest

from tests.helpers.harness import graph_of, spec_of
from wgslfuse.bench.check.accuracy import Reference
from wgslfuse.bench.check.data import generate_inputs
from wgslfuse.plan.dtypes import DType

pytestmark = pytest.mark.no_device

CLOSE = 1 + 2.0**-23


def passes(step, x, out, dtype="f32", **keys):
    inputs = {"x": {"shape": np.shape(x), "dtype": dtype}}
    graph = graph_of(spec_of(inputs, f"out = {step}", **keys))
    reference = Reference(
        graph, generate_inputs(graph, given={"x": np.array(x)}), {}, DType.F32, 0.5
    )
    return not any(deviation.is_wrong for deviation in reference.compare({"out": np.array(out)}))


@pytest.mark.parametrize(
    ("step", "x", "right", "wrong"),
    [
        ("argmax(exp(x))", [1, 0, CLOSE, -1], [0, 2], [3]),
        ("argmin(-exp(x))", [-1, 1, CLOSE], [1, 2], [0]),
        ("argmax(x)", [1, CLOSE], [1], [0]),
        ("argmax(relu(x))", [-1, -2], [0], [1]),
        ("argmax(exp(x))", [1, 1.001], [1], [0]),
        ("topk(exp(x), 2)[1]", [3, 1, CLOSE, 0], [[0, 1], [0, 2]], [[1, 0], [0, 3]]),
        ("tensor([10, 20, 30])[argmax(exp(x))]", [1, CLOSE, 0], [10, 20], [30]),
        ("argmax(tanh(x))", [0, *range(9, 19), *np.linspace(9, 19, 30), 0], [1, 40], [0, 41]),
        ("topk(tanh(x), 2)[1]", [0, *np.linspace(9, 12, 40)], [[1, 2]], [[0, 1]]),
        ("cast(x * 0.1, i32)", [30], [[2], [3]], [[4]]),
        ("cast(x, i32)", [30], [[30]], [[29]]),
    ],
)
def test_only_what_rounding_can_tip_may_go_either_way(step, x, right, wrong):
    assert all(passes(step, x, out) for out in right)
    assert not any(passes(step, x, out) for out in wrong)


def test_no_tolerance_excuses_an_integer():
    assert passes("x + 1", [2**30], [2**30 + 1], "i32")
    assert not passes("x + 1", [2**30], [2**30], "i32")


def test_a_float_that_is_stored_as_an_integer_may_tip_too():
    verdicts = [passes("x * 0.1", [30], [out], outputs={"out": "u8"}) for out in (2, 3, 4)]
    assert verdicts == [True, True, False]


def test_a_wrong_element_of_state_is_found():
    graph = graph_of(spec_of({"x": [2]}, "s[:2] = x", state={"s": [4]}))
    inputs = generate_inputs(graph)
    right = np.concatenate([inputs["x"], inputs["s"][2:]])
    reference = Reference(graph, inputs, {}, DType.F32)
    found = [reference.compare({"s": s})[0].is_wrong for s in (right, right * [1, 1, 1, 0])]
    assert found == [False, True]


@pytest.mark.parametrize(
    ("keys", "drawn"),
    [
        ({"dtype": "i32"}, (0, 99)),
        ({"dtype": "i8"}, (-128, 127)),
        ({"dtype": "bool"}, (0, 1)),
        ({"dtype": "u8", "range": [3, "n // 1000"]}, (3, 8)),
    ],
)
def test_seeded_integers_fill_their_range(keys, drawn):
    graph = graph_of(spec_of({"x": {"shape": ["n"], **keys}}, "x", sizes={"n": 9000}))
    [x] = generate_inputs(graph).values()
    assert (x.min(), x.max()) == drawn
