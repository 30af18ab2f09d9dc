"""How weights are laid out, folded and joined. The reference must give the same either way."""

from dataclasses import replace

import numpy as np
import pytest

import wgslfuse
from tests.helpers.harness import graph_of, spec_of
from tests.helpers.models import MODELS
from wgslfuse.bench.check.data import generate_inputs, seeded_weight
from wgslfuse.frontend.weights import StoredWeights
from wgslfuse.graph.reference import evaluate, evaluate_op_by_op
from wgslfuse.graph.weights import layout_key
from wgslfuse.plan.dtypes import DType

pytestmark = pytest.mark.no_device

STATISTICS = {name: [6] for name in ("mean", "var", "gain", "shift")}
NORM = "batch_norm(_, mean, var, gain, shift)"
Q4 = {"shape": [4, 32], "dtype": "q4"}


def stored(x, weights, *ops, dtype="f32", **keys):
    """Each stored weight's shape and dtype, once both forms are seen to agree."""
    graph = graph_of(spec_of({"x": x}, *ops, weights=weights, **keys), dtype)
    inputs, arrays = generate_inputs(graph), StoredWeights(graph, seeded_weight)
    expected = evaluate_op_by_op(graph.as_written, {**inputs, **arrays.declared})
    for name, values in evaluate(graph, {**inputs, **arrays}).items():
        tolerance = 1e-5 if dtype == "f32" else 5e-3
        np.testing.assert_allclose(values, expected[name], tolerance, tolerance)
    return {i.name: (*i.node.shape, i.quantized or i.dtype) for i in graph.weights}


@pytest.mark.parametrize(
    ("x", "weight", "product"),
    [
        ([2, 4, 5, 5], [6, 2, 3, 3], "conv2d(x, w, b, stride=2, padding=1, groups=2)"),
        ([2, 4, 5], [6, 4, 3], "conv1d(x, w)"),
        ([3, 4], [6, 4], "linear(x, w, b)"),
    ],
)
def test_a_batch_norm_goes_into_its_product(x, weight, product):
    found = stored(x, {"w": weight, "b": [6], **STATISTICS}, product, NORM, dtype="f16")
    assert found == {"w.folded": (*weight, "f16"), "shift.folded": (6, "f32")}


@pytest.mark.parametrize(
    ("x", "ops"),
    [
        ([3, 6], ["h = linear(x, w)", NORM, "_ + h"]),
        ([3, 6], ["linear(x, w)", NORM, "linear(_, w)"]),
        ([3, 6, 6], ["linear(x, w)", NORM]),
    ],
    ids=["its result is read too", "its weight is read too", "other channels"],
)
def test_a_batch_norm_that_cannot_go_there_folds_only_its_scale(x, ops):
    assert set(stored(x, {"w": [6, 6], **STATISTICS}, *ops)) == {"w", "mean", "shift", "var.folded"}


@pytest.mark.parametrize("rows", [1, 9])
@pytest.mark.parametrize("widths", [(4, 4, 4), (8, 2, 2)])
def test_products_that_share_an_input_are_joined(rows, widths):
    weights = {name: [width, 32] for name, width in zip("qkv", widths, strict=True)}
    step = "concat([linear(x, q, b), linear(x, k), linear(x, v, 2)], 1)"
    found = stored([rows, 32], {**weights, "b": [widths[0]]}, step)
    assert found == {"q+k+v": (12, 32, "f32"), "b.folded": (12, "f32")}


def test_quantised_weights_are_joined_with_their_own_kind():
    weights = {"a": Q4, "b": [4, 32], "c": Q4}
    assert stored([9, 32], weights, "linear(x, a) * linear(x, b) + linear(x, c)") == {
        "a+c": (8, 32, "q4"),
        "a+c.scales": (8, 1, "f16"),
        "b": (4, 32, "f32"),
    }


def test_a_matrix_on_the_right_is_stored_by_rows():
    weights = {"a": [8, 3], "b": [8, 3], "c": [5, 3]}
    found = stored([9, 8], weights, "(x @ a) * (x @ b) @ transpose(c)")
    assert found == {"a+b": (6, 8, "f32"), "c": (5, 3, "f32")}


@pytest.mark.parametrize(
    ("weights", "step", "expected"),
    [
        ({"g": [32]}, "x * (1 + g)", {"g.folded": (32, "f32")}),
        ({"w": [4, 32]}, "linear(x, w / sqrt(sum(w * w)))", {"w.folded": (4, 32, "f16")}),
        (
            {"w": [4, 32], "u": [4, 2], "v": [2, 32]},
            "linear(x, w + u @ v / 8)",
            {"w.folded": (4, 32, "f16")},
        ),
        ({"w": [4, 32]}, "linear(x, w) + sum(w, 1)", {"w": (4, 32, "f16"), "w.folded": (4, "f32")}),
        ({"g": [32]}, "where(g > 1, x, 0)", {"g.folded": (32, "f32")}),
        ({"g": [32], "unused": [9]}, "x * g[0]", {"g": (32, "f16")}),
    ],
)
def test_what_follows_from_weights_alone_is_folded(weights, step, expected):
    assert stored([3, 32], weights, step, dtype="f16") == expected


@pytest.mark.parametrize(
    ("weights", "step"),
    [
        ({"w": [32, 32]}, "linear(x @ w, w)"),
        ({"w": [32, 32]}, "linear(linear(x, w), w * 2)"),
        ({"u": [32, 2], "v": [2, 32]}, "linear(x, u @ v)"),
        ({"w": Q4}, "linear(x, w * 2)"),
        ({"w": {"shape": [4, 32], "dtype": "i8"}, "s": [4, 1]}, "linear(x, w * s / 99)"),
        ({"a": [4, 32], "b": [4, 32]}, "linear(x, a) + linear(x, b) + linear(-x, a)"),
    ],
    ids=["tied", "scaled too", "low rank", "quantised", "spelled out", "not joined if tied"],
)
def test_no_weight_is_stored_twice_or_larger(weights, step):
    assert {name.removesuffix(".scales") for name in stored([3, 32], weights, step)} == {*weights}


BF16, F16, F32 = ({"shape": [6, 6], "dtype": dtype} for dtype in ("bf16", "f16", "f32"))


@pytest.mark.parametrize(
    ("dtype", "weights", "ops", "keys"),
    [
        ("f16", {"w": [6, 6]}, ["x * (w * 100000)"], {}),
        ("f16", {"w": [6, 6]}, ["a = w * 1000", "linear(x, a + 1)"], {"temporaries": {"a": "f32"}}),
        ("f16", {"w": [6, 6]}, ["a = w * 1e5", "y = x @ a"], {"outputs": {"a": "f32", "y": None}}),
        ("f16", {"w": [6, 6], "v": F32}, ["linear(x, concat([w, v]))"], {}),
        ("f16", {"w": BF16}, ["linear(x, w + 1)"], {}),
        ("f32", {"w": F16}, ["linear(x, w + 1)"], {}),
        ("f32", {"w": BF16, **STATISTICS}, ["linear(x, w)", NORM], {}),
    ],
    ids=["elementwise", "pinned", "an output", "mixed", "bf16", "f16 in f32", "a batch norm"],
)
def test_folding_rounds_only_a_product_s_matrix_to_the_case_s_dtype(dtype, weights, ops, keys):
    graph = graph_of(spec_of({"x": [6, 6]}, *ops, weights=weights, **keys), dtype)
    assert {item.dtype for item in graph.weights if item.recipe} <= {DType.F32}


@pytest.mark.parametrize("step", ["x * exp(w[n])", "x * exp(w[0] + n)", "x * exp(w[0] * p)"])
def test_what_is_set_at_run_time_is_never_folded(step):
    keys = {"dynamic": {"n": [0, 3]}, "sizes": {"n": 2}, "params": {"p": 2}}
    assert stored([8], {"w": [4, 8]}, step, **keys) == {"w": (4, 8, "f32")}


@pytest.mark.parametrize(("step", "name"), [("x * (w / n)", "w"), ("x * (w / 3)", "w.folded")])
def test_sizes_share_one_form_even_if_a_fold_would_differ(step, name):
    spec = spec_of({"x": ["n", 8]}, step, weights={"w": [8]}, sizes={"n": [2, 5]})
    graphs = [spec.graph(spec.case(size, DType.F16)) for size in spec.sizes]
    assert [item.name for graph in graphs for item in graph.weights] == [name, name]
    assert len(set(map(layout_key, graphs))) == 1


def test_another_fold_has_another_layout_key():
    specs = (spec_of({"x": [8]}, f"x * (w + {n})", weights={"w": [8]}) for n in (1, 2))
    assert len({layout_key(graph_of(spec)) for spec in specs}) == 2


@pytest.mark.parametrize("name", ["minilm", "resnet18", "smollm2", "smollm2_q4"])
def test_an_example_is_stored_once_and_alike_at_all_its_sizes(name):
    spec = wgslfuse.load(MODELS / f"{name}.yaml")
    if "layers" in spec.dims:
        sizes = {label: {**dims, "layers": 2} for label, dims in spec.real_sizes.items()}
        spec = replace(spec, dims={**spec.dims, "layers": 2}, sizes=sizes)
    first, second = (spec.graph(spec.case(size, DType.F16)) for size in spec.real_sizes)
    assert layout_key(first) == layout_key(second)
    now, declared = (
        sum(item.dtype.bytes_for(item.node.size) for item in graph.weights)
        for graph in (first, first.as_written)
    )
    assert 0.99 * declared < now <= declared
