"""Functions and repeats: what their names mean, and where their errors point."""

import warnings

import numpy as np
import pytest

from tests.helpers.harness import graph_of
from wgslfuse import SpecError, SpecWarning
from wgslfuse.frontend.yaml.reader import parse_spec
from wgslfuse.graph.reference import evaluate

pytestmark = pytest.mark.no_device

HEAD = "inputs: {x: [n]}\ndims: {n: 2}\n"
X = np.array([1.0, 2.0])


def results_of(text):
    with warnings.catch_warnings(action="error"):
        graph = graph_of(parse_spec(HEAD + text))
    state = {i.name: np.zeros(i.node.shape) for i in graph.inputs if i.role == "state"}
    return evaluate(graph, {"x": X, **state})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("functions:\n  f(a, b): [square, _ - b]\nops: ['f(x, 3)']", X**2 - 3),
        ("functions:\n  f(a, b): a - b\nops: ['f(b=x, a=5)']", 5 - X),
        ("functions:\n  f(a, b): a - b\nops: [{f: 1}, {f: {b: x}}, {f: [2]}]", -3 + 0 * X),
        ("functions:\n  twice(a): a * 2\nops: [twice, twice]", 4 * X),
        ("functions:\n  f(a): g(a) + n\n  g(a): a * p\nparams: {p: 3}\nops: [f]", 3 * X + 2),
        ("functions:\n  relu(a): -a\nops: [relu, relu(_ + 1)]", X - 1),
        ("functions:\n  f(n): [x = n * 3, x + n]\nops: [f(x + 1) + x + n]", 5 * X + 6),
        ("functions:\n  ramp(): arange(n)\nops: [x * ramp()]", X * [0, 1]),
        ("ops: [{repeat: 3, ops: [_ * 2]}]", 8 * X),
        ("ops: [{repeat: n - 2, ops: [x = x * 2]}, x + 1]", X + 1),
        ("ops: [s = x, {repeat: 3, index: i, ops: [s = s * 10 + i]}, s + x]", 1001 * X + 12),
        ("ops: [{repeat: 2, ops: [h = x + 1, x = h * 2]}, x + h]", 6 * X + 9),
        (
            "ops: [{repeat: 3, index: i, ops: [{repeat: i, index: j, ops: [_ + 10 * i + j]}]}]",
            X + 51,
        ),
        (
            "functions:\n  f(a): [{repeat: 2, index: i, ops: [_ + i]}, _ * i]\n"
            "ops: [{repeat: 3, index: i, ops: [x = x + f(x)]}]",
            6 * X + 5,
        ),
    ],
)
def test_meaning(text, expected):
    [result] = results_of(text).values()
    np.testing.assert_array_equal(result, expected)


def test_each_round_has_its_own_state_and_shares_the_spec_s():
    results = results_of(
        "state: {total: [n], own: [n]}\nops:\n"
        "- {repeat: 2, index: i, state: {own: [n]}, ops: [own = x + i, total = total + own]}\n"
        "- own = -x"
    )
    expected = {"total": 2 * X + 1, "own": -X, "own.0": X, "own.1": X + 1}
    assert {name: list(v) for name, v in results.items()} == {n: [*v] for n, v in expected.items()}


def test_names_in_a_checkpoint():
    spec = parse_spec(
        HEAD + "weights: {top: [n], named: {shape: [n], from: 0.weight}}\nops:\n"
        "- x * top * named\n"
        "- repeat: 2\n  index: i\n  from: layer{i + 1}.\n  weights: {w: [n]}\n  ops:\n  - _ * w\n"
        "  - repeat: 1\n    index: j\n    from: '{ j }.'\n"
        "    weights: {v: {shape: [n], from: 'v{i}'}}\n    ops: [_ * v]\n"
        "- {repeat: 2, weights: {u: [n], tied: {shape: [n], from: top}}, ops: [_ * u + tied]}"
    )
    assert {item.name: item.source for item in graph_of(spec).as_written.weights} == {
        **{"top": "top", "named": "0.weight", "w.0": "layer1.w", "w.1": "layer2.w"},
        **{"v.0.0": "layer1.0.v0", "v.1.0": "layer2.0.v1", "u.0": "u.0", "u.1": "u.1"},
    }


def test_temporaries_reach_into_rounds_and_not_into_functions():
    text = "functions:\n  f(a): [h = exp(a), h + 1]\ntemporaries: {h: f32}\nops:\n"
    graph = graph_of(parse_spec(HEAD + text + "- {repeat: 3, ops: [h = tanh(f(_))]}"))
    assert [node.op_name for node in graph.temporaries] == ["tanh"] * 3


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (
            "functions:\n  f(a, b):\n  - a @ b\n  g(a):\n  - f(a, a[:1])\nops:\n- relu\n- g",
            5,
            "cannot multiply [2] by [1], in the call of f on line 7, in the call of g on line 10",
        ),
        (
            "ops:\n- repeat: 5\n  index: i\n  ops:\n  - x[i] + _",
            7,
            "out of range for an axis of 2, in round 2 of the repeat on line 4",
        ),
        ("functions:\n  f(a): a + x\nops: [f]", 4, "unknown name 'x', in the call of f on line 5"),
        ("functions:\n  f(a): g(a)\n  g(a): f(a)\nops: [f]", 5, "'f' calls itself"),
        ("functions:\n  f(a, b): a\nops: [f(x)]", 5, "missing argument 'b' of f(a, b)"),
        ("functions:\n  f(a): a\nops:\n- f(x, x)", 6, "too many arguments for f(a)"),
        ("functions:\n  f(a): a\nops:\n- f(x, a=x)", 6, "'a' is given twice"),
        ("functions:\n  f(axis): axis\nops:\n- f(axes=x)", 6, "did you mean 'axis'"),
        ("functions:\n  block(a): a\nops:\n- blok(x)", 6, "did you mean 'block'"),
        ("functions:\n  f(a): a\nops:\n- x + f", 6, "'f' is a function, not a value"),
        ("functions:\n  f: [relu]\nops: [relu]", 4, "no function's heading"),
        ("functions:\n  f(a, a): a\nops: [relu]", 4, "'a' is repeated"),
        ("functions:\n  f(a):\nops: [relu]", 4, "has no steps"),
        ("functions:\n  f(a):\n  - a[0] = 1\nops: [f]", 5, "a function cannot write state"),
        (
            "functions:\n  f(a): [{repeat: 1, weights: {w: [2]}, ops: [_ * w]}]\nops: [f]",
            4,
            "can have no weight of its own",
        ),
        ("ops:\n- repeat: 2", 4, "needs both `repeat`, a count, and `ops`"),
        ("ops:\n- {repeat: -1, ops: [relu]}", 4, "cannot be repeated -1 times"),
        ("ops:\n- {repeat: 1.5, ops: [relu]}", 4, "expected a whole number"),
        ("ops:\n- {repeat: 0, ops: [relu]}", 4, "no step is run"),
        ("ops:\n- {repeat: 2, index: n, ops: [relu]}", 4, "'n' names something else"),
        ("ops:\n- {repeat: 2, indx: i, ops: [relu]}", 4, "did you mean 'index'"),
        ("ops:\n- {repeat: 2, from: 'l{i}.', ops: [relu]}", 4, "unknown name 'i'"),
        ("ops:\n- {repeat: 2, from: {i}, ops: [relu]}", 4, "put it in quotes"),
        ("ops:\n- {repeat: 1, weights: {w: [n]}, ops: [_ * w]}\n- _ * w", 5, "unknown name 'w'"),
        (
            "ops:\n- &r {repeat: 1, weights: {w: [n]}, ops: [_ * w]}\n- *r",
            4,
            "an earlier `repeat` has a 'w.0' too",
        ),
        ("weights: {w: [t]}\ndynamic: [t]\nsizes: {t: 3}\nops: [w]", 3, "its shape is fixed"),
        ("checkpoint: w.safetensors\nops: [relu]", 3, "has no `weights`"),
        ("state: {s: {shape: [n], from: a}}\nops: [relu]", 3, "unknown key 'from'"),
    ],
)
def test_errors(text, line, words):
    with pytest.raises(SpecError) as caught:
        parse_spec(HEAD + text)
    assert caught.value.location.line == line and words in str(caught.value)


def doubling(levels):
    lines = (f"  f{n}(a): f{n - 1}(f{n - 1}(a))\n" for n in range(1, levels))
    return f"functions:\n  f0(a): a\n{''.join(lines)}ops: [f{levels - 1}]"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("ops: [{repeat: 10**9, ops: [x]}]", "250,000 terms"),
        ("ops: [{repeat: 10**9, ops: [{repeat: 0, ops: [x]}]}]", "250,000 terms"),
        (doubling(19), "250,000 terms"),
        (doubling(300), "too deep"),
        ("sizes: {m: [1, 2, 3, 4, 5, 6, 7]}\nops: [{repeat: 200000, ops: [x]}]", "1,000,000 terms"),
    ],
    ids=["rounds", "empty rounds", "calls", "depth", "sizes"],
)
def test_the_work_of_calls_and_rounds_is_bounded(text, words):
    with pytest.raises(SpecError, match=words):
        parse_spec(HEAD + text)


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("ops:\n- repeat: 30\n  ops:\n  - h = exp(x)\n  - x = x + 1", 6),
        ("functions:\n  f(a):\n  - h = exp(a)\n  - a + 1\nops: [f, f]", 5),
    ],
)
def test_an_unused_step_is_warned_of_once(text, line):
    with pytest.warns(SpecWarning, match=f"spec.yaml:{line}:.*nothing uses") as caught:
        parse_spec(HEAD + text)
    assert len(caught) == 1
