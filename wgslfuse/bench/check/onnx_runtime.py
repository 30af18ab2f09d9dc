"""Holds an imported spec to ONNX Runtime's results for its model, on seeded inputs."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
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

_MASKED = -9000
_ODD_LENGTH = 3
_FATAL_ONLY = 4


@dataclass
class Agreement(Outcome):
    max_error: float | None = None
    cosine: float | None = None
    """Each is that of the worst output."""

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
        is_of_halves = any(array.dtype == np.float16 for array in expected.values())
        is_proved = False
        for dtype in spec.dtypes:
            result = Agreement(replace(case, dtype=dtype))
            with result.catching():
                graph = spec.graph(result.case)
                plan = compile_graph(graph, result.case, target).plan
                weights = weights_for(spec, result.case, graph)
                inputs = with_weights(stored_inputs(graph.inputs, given), weights)
                _measure(result, run_plan(device, plan, inputs), expected)
                if (miss := _miss(result, is_of_halves)) and is_proved:
                    hint = "`wgslfuse check` names any value that f16 cannot hold"
                    warnings.warn(f"{result.case}: {miss}. {hint}", stacklevel=2)
                elif miss:
                    result.status, result.reason = "wrong", miss
                is_proved = not miss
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
    types = {name: t.type.tensor_type.elem_type for name, t in imported.model.inputs.items()}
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


def _measure(result: Agreement, actual: Mapping[str, Array], expected: Mapping[str, Array]) -> None:
    """Where ONNX Runtime gives NaN or +inf, a spec promises nothing."""
    pairs = []
    for name, wanted in expected.items():
        if actual[name].shape != wanted.shape:
            raise WgslfuseError(f"'{name}' has the shape {actual[name].shape}, not {wanted.shape}")
        if not (is_defined := wanted < np.inf).any():
            raise WgslfuseError(f"ONNX Runtime gives only NaN or inf in '{name}' on seeded inputs")
        pairs.append((actual[name][is_defined], wanted[is_defined]))
    result.max_error = max(max_error(*pair) for pair in pairs)
    result.cosine = min(_cosine(*pair) for pair in pairs)


def _miss(result: Agreement, is_of_halves: bool) -> str | None:
    assert result.cosine is not None and result.max_error is not None
    if result.case.dtype is DType.F16 or is_of_halves:
        return f"the cosine is below {LEAST_COSINE}" if result.cosine < LEAST_COSINE else None
    return f"max_error is above {MAX_ERROR}" if result.max_error > MAX_ERROR else None


def _cosine(actual: Array, expected: Array) -> float:
    """Less the elements that both have masked, which would outweigh all the others."""
    kept = (actual > _MASKED) | (expected > _MASKED) if expected.dtype.kind == "f" else ...
    a, b = (array[kept].astype(np.float64) for array in (actual, expected))
    if np.array_equal(a, b):
        return 1.0
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(a @ b / np.sqrt((a @ a) * (b @ b))))
