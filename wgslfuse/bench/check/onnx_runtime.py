"""Holds an imported spec to ONNX Runtime's results for its model, on seeded inputs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnxruntime
from onnx.helper import tensor_dtype_to_np_dtype

from wgslfuse.bench.check.data import generate_inputs, weights_for
from wgslfuse.bench.check.error import max_error
from wgslfuse.compiler.pipeline import compile_graph
from wgslfuse.frontend.host_arrays import stored_inputs
from wgslfuse.frontend.onnx.importing import Imported
from wgslfuse.frontend.weights import with_weights
from wgslfuse.frontend.yaml.spec import Spec
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.outcome import Outcome
from wgslfuse.plan.plan import Case
from wgslfuse.plan.target import Target
from wgslfuse.runtime.device import Device
from wgslfuse.runtime.executor import run_plan
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import InputError, WgslfuseError, abridged

MAX_ERROR = 1e-3
"""In f32. Both sides round, through all the layers."""
LEAST_COSINE = 0.999
"""In f16, or of a model that computes in 16 bits itself."""

_ODD_LENGTH = 3
_FATAL_ONLY = 4


@dataclass
class Agreement(Outcome):
    max_error: float | None = None
    cosine: float | None = None
    """Each is that of the worst output."""
    errors: Mapping[str, float] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return {**super().to_json(), "max_error": self.max_error, "cosine": self.cosine}


def compare_with_onnx_runtime(
    imported: Imported, spec: Spec, device: Device, target: Target
) -> Iterator[Agreement]:
    """In each dtype: at the spec's first size, and again at other dims if any is dynamic."""
    session = _open(imported)
    for case in _cases(spec):
        given = generate_inputs(spec.graph(case))
        expected = _expected(session, imported, given)
        for dtype in spec.dtypes:
            result = Agreement(replace(case, dtype=dtype))
            with result.catching():
                graph = spec.graph(result.case)
                plan = compile_graph(graph, result.case, target).plan
                weights = weights_for(spec, result.case, graph)
                inputs = with_weights(stored_inputs(graph.inputs, given), weights)
                _judge(result, run_plan(device, plan, inputs), expected)
            yield result


def _cases(spec: Spec) -> Iterator[Case]:
    yield (first := spec.case(next(iter(spec.sizes)), DType.F32))
    others = {
        field.name: min(max(_ODD_LENGTH + 2 * field.slot, field.least), field.dim.largest)
        for field in spec.dynamic_fields(first.dims)
    }
    other = replace(first, size="other", dims={**first.dims, **others})
    try:
        for condition in spec.graph(other).conditions:
            condition.check(others)
    except InputError:
        return
    if other.dims != first.dims:
        yield other


def _open(imported: Imported) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    try:
        return onnxruntime.InferenceSession(imported.model.path, options, ["CPUExecutionProvider"])
    except Exception as error:  # Its errors have no common base.
        raise _refused(imported, error) from None


def _expected(
    session: onnxruntime.InferenceSession, imported: Imported, given: Mapping[str, Array]
) -> dict[str, Array]:
    types = {t.name: t.type.tensor_type.elem_type for t in imported.model.proto.graph.input}
    feeds = {
        name: given[own].astype(tensor_dtype_to_np_dtype(types[name]))
        for name, own in imported.inputs.items()
    }
    try:
        results = session.run(list(imported.outputs), feeds)
    except Exception as error:
        raise _refused(imported, error) from None
    return dict(zip(imported.outputs.values(), results, strict=True))


def _refused(imported: Imported, error: Exception) -> WgslfuseError:
    return WgslfuseError(f"ONNX Runtime cannot run {imported.model.path}: {abridged(str(error))}")


def _judge(result: Agreement, actual: Mapping[str, Array], expected: Mapping[str, Array]) -> None:
    errors, cosines = {}, {}
    for name, wanted in expected.items():
        if actual[name].shape != wanted.shape:
            raise WgslfuseError(f"'{name}' has the shape {actual[name].shape}, not {wanted.shape}")
        if np.isnan(wanted).any() or np.isposinf(wanted).any():
            hint = "set `range` on the spec's inputs, and compare them yourself"
            raise WgslfuseError(
                f"ONNX Runtime gives NaN or inf in '{name}' on seeded inputs", hint=hint
            )
        errors[name], cosines[name] = max_error(actual[name], wanted), _cosine(actual[name], wanted)
    result.max_error, result.cosine = max(errors.values()), min(cosines.values())
    is_rounded = result.case.dtype is DType.F16 or any(
        a.dtype == np.float16 for a in expected.values()
    )
    if is_rounded and result.cosine < LEAST_COSINE:
        worst = min(cosines, key=cosines.__getitem__)
        result.status, result.reason = "wrong", f"'{worst}' has a cosine below {LEAST_COSINE}"
    elif not is_rounded and result.max_error > MAX_ERROR:
        worst = max(errors, key=errors.__getitem__)
        result.status, result.reason = "wrong", f"'{worst}' has a max_error above {MAX_ERROR}"


def _cosine(actual: Array, expected: Array) -> float:
    """Less the elements that both have masked with -inf."""
    kept = ~(np.isneginf(expected) & (actual == expected))
    a, b = (array[kept].astype(np.float64) for array in (actual, expected))
    if np.array_equal(a, b):
        return 1.0
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(a @ b / np.sqrt((a @ a) * (b @ b))))
