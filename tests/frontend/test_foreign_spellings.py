"""What PyTorch and NumPy users write, in specs and in traced functions."""

import re

import numpy as np
import pytest

import wgslfuse
from tests.helpers.harness import spec_of
from wgslfuse import SpecError, SpecWarning, TraceError, ops
from wgslfuse.graph.foreign import OTHER_OP_HINTS
from wgslfuse.graph.ops import OPS, is_op

pytestmark = pytest.mark.no_device

X = np.ones((2, 8), np.float32)


def trace(function):
    return wgslfuse.fuse(function).to_yaml(X)


@pytest.mark.parametrize(
    ("step", "hint"),
    [
        ("swish", "did you mean 'silu'?"),
        ("Swish", "did you mean 'silu'?"),
        ({"view": [-1]}, "did you mean 'reshape'?"),
        ("x.view(-1)", "did you mean 'reshape'?"),
        ("bmm(x, x)", "did you mean 'matmul'?"),
        ("mm(x, x)", "did you mean 'matmul'?"),
        ("cat([x, x])", "did you mean 'concat'?"),
        ("clip(x, 0, 1)", "did you mean 'clamp'?"),
        ("amax(x)", "did you mean 'max'?"),
        ("ReLU6", "write clamp(x, 0, 6)"),
        ("isfinite", "write 1 - isnan(x) - isinf(x)"),
        ("std(x)", "write sqrt(var(x))"),
        ("max(x, x)", "write maximum(a, b)"),
        ("layer_norm(x, [8])", "it has no normalized_shape"),
    ],
)
def test_a_spec_is_told_what_to_write(step, hint):
    with pytest.raises(SpecError) as caught:
        spec_of({"x": [8, 8]}, step)
    assert hint in caught.value.hint


@pytest.mark.parametrize(
    ("function", "error", "hint"),
    [
        (lambda x: ops.swish(x), AttributeError, "did you mean 'silu'"),
        (lambda x: ops.gleu(x), AttributeError, "did you mean 'gelu'"),
        (lambda x: x.view(-1), AttributeError, "did you mean 'reshape'"),
        (lambda x: np.clip(x, 0, 1), TraceError, "did you mean 'clamp'"),
        (lambda x: ops.layer_norm(x, (8,)), SpecError, "it has no normalized_shape"),
    ],
)
def test_a_traced_function_is_told_what_to_write(function, error, hint):
    with pytest.raises(error, match=hint):
        trace(function)


def test_each_hint_is_for_an_unknown_op_and_gives_a_known_one():
    names = dict.fromkeys(["x", "a", "b", "bias", "mask", "value", "weight", "low", "high"], (2, 2))
    for name, hint in OTHER_OP_HINTS.items():
        assert not is_op(name)
        if hint.startswith("write "):
            assert spec_of(names, hint.removeprefix("write ")).steps
        else:
            assert hint.split("'")[1] in OPS


@pytest.mark.parametrize(
    ("function", "likely"),
    [
        (lambda x: ops.layer_norm(x, x.shape[-1]), "layer_norm(<tensor>)"),
        (lambda x: ops.rms_norm(x, 1e-5), "rms_norm(<tensor>, eps=1e-05)"),
        (lambda x: ops.var(x, 1, False), "var(<tensor>, 1, correction=0)"),
        (lambda x: ops.max(x, np.float32(0)), "maximum(<tensor>, 0.0)"),
    ],
)
def test_a_traced_call_that_is_misread_gets_a_warning_at_its_line(function, likely):
    with pytest.warns(SpecWarning, match=re.escape(f"did you mean {likely}?")) as caught:
        trace(function)
    assert [(w.filename, w.lineno) for w in caught] == [
        (__file__, function.__code__.co_firstlineno)
    ]


@pytest.mark.filterwarnings("error")
def test_a_traced_call_that_is_meant_gets_none():
    text = trace(lambda x: ops.var(ops.rms_norm(x, x[0], 1e-5), -1, True) + ops.max(x, 0))
    assert "rms_norm(x, " in text
