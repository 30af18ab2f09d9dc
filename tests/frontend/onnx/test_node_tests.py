"""ONNX's own tests of its ops. Each passes or is refused by name."""

import re
import warnings
from functools import cache

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.helpers.onnx_models import Imported
from wgslfuse.frontend.onnx.model_file import FIRST_OPSET
from wgslfuse.support.errors import InputError, SpecError

SHARDS = 8
LEAST_PASSING = 1100
SETTINGS = {"scales", "depth", "roi", "ratio", "start", "limit", "delta", "training_mode"}
"""Inputs that decide a shape or a mode, besides short lists of integers."""
BEYOND_F32 = re.compile("small_(log_probability|loss)_float32(?!.*_ver29)")
"""They want `log(1 + 3e-8)` from a log-softmax, which is 0 in f32. They do not count as passing.
Opset 29 spells it out with `Log1p`, and that form must pass."""


@cache
def node_tests():
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        from onnx.backend.test.case.node import collect_testcases

        return sorted(collect_testcases(None), key=lambda case: case.name)


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def prepared(case, freezes):
    """Its model and its inputs. An op that has not changed since an old opset is given a newer."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    for opset in (o for o in model.opset_import if not o.domain and o.version < FIRST_OPSET):
        ops = (onnx.defs.get_schema(node.op_type, FIRST_OPSET) for node in model.graph.node)
        if all(op.since_version <= opset.version for op in ops):
            opset.version = FIRST_OPSET
    inputs = {}
    for place, (tensor, value) in enumerate(
        zip(model.graph.input, case.data_sets[0][0], strict=False)
    ):
        value = as_array(value)
        is_short = isinstance(value, np.ndarray | np.generic) and value.ndim < 2 and value.size <= 8
        is_a_setting = is_short and (tensor.name in SETTINGS or (place and value.dtype.kind == "i"))
        if freezes and is_a_setting:
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), tensor.name))
        else:
            inputs[tensor.name] = value
    return model, inputs


def outputs_of(case, folder):
    try:
        model, inputs = prepared(case, freezes=False)
        imported = Imported(model, folder)
    except InputError as error:
        if "must be known at import" not in error.message:
            raise
        model, inputs = prepared(case, freezes=True)
        imported = Imported(model, folder)
    # NumPy's own types do not hold bfloat16.
    inputs = {k: v.astype(np.float32) if v.dtype.kind == "V" else v for k, v in inputs.items()}
    return imported.run(inputs).values()


def names_in(graph):
    yield from (f"'{tensor.name}'" for tensor in (*graph.input, *graph.output))
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            yield from names_in(attribute.g)


def check(case, actual, expected, atol):
    """As ONNX's own runner does."""
    expected = np.asarray(as_array(expected))
    assert actual.shape == expected.shape, case.name
    if expected.dtype.kind in "iub":
        np.testing.assert_array_equal(actual, expected, case.name)
        assert (actual.dtype == bool) == (expected.dtype == bool), case.name
    else:
        rtol = 2**-6 if expected.dtype.name == "bfloat16" else case.rtol
        both = (array.astype(expected.dtype).astype(np.float64) for array in (actual, expected))
        np.testing.assert_allclose(*both, rtol, atol, err_msg=case.name)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("shard", range(SHARDS))
def test_each_passes_or_is_refused_by_name(shard, tmp_path):
    passing = 0
    for case in node_tests()[shard::SHARDS]:
        try:
            outputs = outputs_of(case, tmp_path)
        except InputError as refusal:
            assert not isinstance(refusal, SpecError), f"{case.name}: the spec is at fault"
            names = (*names_in(case.model.graph), "opset", "no inputs")
            assert any(name in refusal.message for name in names), case.name
            continue
        is_beyond_f32 = BEYOND_F32.search(case.name)
        for actual, expected in zip(outputs, case.data_sets[0][1], strict=True):
            check(case, actual, expected, 1e-6 if is_beyond_f32 else case.atol)
        passing += not is_beyond_f32
    assert passing >= LEAST_PASSING / SHARDS
