"""Walks the op table: every elementwise op, in every storage form, on a real adapter."""

import itertools
import re

import numpy as np
import pytest

from tests.helpers.harness import ROOT, graph_of, spec_for, spec_of
from wgslfuse.graph import ops as table
from wgslfuse.graph.op_kinds import Elementwise
from wgslfuse.graph.ops import OPS, elementwise
from wgslfuse.graph.params import Kind
from wgslfuse.graph.reference import evaluate
from wgslfuse.plan.arrays import to_storage
from wgslfuse.plan.dtypes import DType

pytestmark = pytest.mark.sweep

ORDINARY = np.random.default_rng(0).normal(0, 2, (3, 1001))
SIZES = {
    "f32": [1e-30, 1e-12, 1e-5, 0.01, 0.12, 0.26, 0.5, 1, 1.0001, 1.5, 2, 2.5, 3, 5, 9, 14, 20, 33,
            50, 87, 100, 1e3, 1e5, 16777215, 1e10, 1e19, 1e30, 1e37, 3.4e38],
    "f16": [1e-4, 0.01, 0.12, 0.26, 0.5, 1, 1.001, 1.5, 2, 2.5, 3, 5, 9, 11.1, 14, 20, 33, 50, 87,
            100, 300, 1e3, 65504],
}  # fmt: skip


def calls():
    """Each op with every operand a tensor, once for each choice. Integers have their own tests."""
    for op in OPS.values():
        if isinstance(op, Elementwise) and not (op.promotion.computes_in or op.name == "cast"):
            tensors = [param.name for param in op.params if param.kind is Kind.TENSOR]
            choices = [[f"{p.name}={c}" for c in p.choices] for p in op.params if p.choices]
            for chosen in itertools.product(*choices):
                call = f"{op.name}({', '.join([*tensors, *chosen])})"
                yield pytest.param(call, tensors, id=call)


CALLS = list(calls())


def assert_each_element_is_right(form, call, arrays, atol=0.0):
    """Stricter than `max_error`: a large element cannot hide the error of a small one."""
    arrays = {name: to_storage(np.array(a), DType(form.dtype)) for name, a in arrays.items()}
    expected = evaluate(graph_of(spec_for(arrays, call), form.dtype), arrays)["out"]
    defined = np.isfinite(expected)
    assert defined.mean() > 0.2
    atol = max(atol, 1e-36 if form.dtype == "f32" else 6e-8)
    out = form.run(arrays, call)
    np.testing.assert_allclose(out[defined], expected[defined], rtol=form.rtol, atol=atol)


@pytest.mark.parametrize(("call", "tensors"), CALLS)
def test_on_ordinary_inputs(form, call, tensors):
    assert_each_element_is_right(form, call, dict(zip(tensors, ORDINARY, strict=False)), 1e-6)


@pytest.mark.parametrize(("call", "tensors"), CALLS)
def test_on_extreme_inputs(form, call, tensors):
    sizes = np.array(SIZES[form.dtype])
    if call.startswith("div"):
        sizes = sizes[sizes < 2.0**126]  # WGSL defines division for divisors up to this.
    grids = np.meshgrid(*[np.concatenate([[0], sizes, -sizes])] * len(tensors))
    # Far from 0, a sine's zeros are as uncertain as its argument's last bit.
    atol = 1e-5 if call.startswith(("sin", "cos")) else 0
    assert_each_element_is_right(form, call, dict(zip(tensors, grids, strict=True)), atol)


@pytest.mark.parametrize(("call", "tensors"), CALLS)
def test_on_scalars(f32, call, tensors):
    """A value that is the same in every lane takes another path through the emitter."""
    arrays = dict(zip(tensors, [0.75, 1.25, 0.5], strict=False))
    assert_each_element_is_right(f32, call, arrays)


@pytest.mark.parametrize("exponent", [-2, -1, -0.5, 0, 0.5, 1, 2, 3, 4, 5, 2.5])
def test_constant_powers(f32, exponent):
    assert_each_element_is_right(f32, f"x ** {exponent}", {"x": [-3, -0.5, 0, 0.1, 1, 2, 100]})


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("clamp(x, 1, -1)", [-1, -1, -1]),
        ("clamp(x, min=0)", [0, 0, 3]),
        ("clamp(x, None, 1)", [-2, 0, 1]),
        ("clamp(x, -1e300, 1e300)", [-2, 0, 3]),
        ("2 ** x", [0.25, 1, 8]),
        ("x - -1", [-1, 1, 4]),
        ("(0 < x) + (x <= 0) * 2", [2, 2, 1]),
        ("minimum(x, exp(reshape(100, [1])))", [-2, 0, 3]),
        ("maximum(x, log(sum(0)))", [-2, 0, 3]),
        ("where(1, x, 5)", [-2, 0, 3]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*clamp reads 1 as")
def test_constant_operands(form, call, expected):
    np.testing.assert_allclose(form.run({"x": [-2, 0, 3]}, call), expected, rtol=form.rtol)


def test_sine_keeps_its_accuracy_near_zero_and_far_out(f32):
    assert_each_element_is_right(f32, "sin(x)", {"x": np.geomspace(1e-20, 1, 50)})
    assert_each_element_is_right(f32, "sin(x)", {"x": np.geomspace(33, 3e38, 2000)}, 1e-6)


def test_the_manuals_record_is_all_that_a_new_op_needs(form, monkeypatch):
    [record] = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs" / "extending.md").read_text())
    op = eval(record, vars(elementwise))
    monkeypatch.setitem(OPS, op.name, op)
    monkeypatch.setitem(table._BY_PLAIN_NAME, op.name, op)
    assert form.run({"x": [-3, 0, 1]}, "softsign", "_ * 4").tolist() == [-3, 0, 2]
    form.check(spec_of({"x": [9, 5]}, "softsign", "softmax"))
