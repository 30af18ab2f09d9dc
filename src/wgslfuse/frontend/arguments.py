"""Fits a user's arrays to a spec: which case they are, and what to upload."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from wgslfuse.core.arrays import Array, to_storage
from wgslfuse.core.dtypes import F16_MAX, DType
from wgslfuse.core.errors import InputError, suggest
from wgslfuse.core.plan import Case
from wgslfuse.frontend.dims import infer_dims
from wgslfuse.frontend.spec import Spec
from wgslfuse.graph.nodes import Graph, Input


@dataclass(frozen=True)
class Call:
    case: Case
    graph: Graph
    inputs: dict[str, Array]


def bind_arguments(
    spec: Spec, inputs: Mapping[str, ArrayLike], dtype: str | None, dims: Mapping[str, int]
) -> Call:
    names = [item.name.text for item in spec.inputs]
    for name in inputs:
        if name not in names:
            raise InputError(f"{spec.name} has no input '{name}'", hint=suggest(str(name), names))
    if missing := [name for name in names if name not in inputs]:
        raise InputError(f"{spec.name} needs a value for {', '.join(map(repr, missing))}")
    arrays = {name: _as_numbers(name, inputs[name]) for name in names}
    shapes = {name: array.shape for name, array in arrays.items()}
    case = Case(spec.name, "run", _choose_dtype(spec, dtype), infer_dims(spec, shapes, dims))
    graph = spec.graph(case)
    return Call(case, graph, {item.name: _stored(item, arrays[item.name]) for item in graph.inputs})


def _choose_dtype(spec: Spec, name: str | None) -> DType:
    if name is None:
        return DType.F32 if DType.F32 in spec.dtypes else spec.dtypes[0]
    dtype = DType.parse(name)
    if dtype not in spec.dtypes:
        raise InputError(f"{spec.name} has no dtype {dtype}", hint=suggest("", spec.dtypes))
    return dtype


def _as_numbers(name: str, values: ArrayLike) -> Array:
    try:
        array = np.asarray(values)
    except (TypeError, ValueError) as error:
        raise InputError(f"input '{name}' is not an array: {error}") from None
    if array.dtype.kind not in "fiub":
        raise InputError(f"input '{name}' must hold real numbers, and its dtype is {array.dtype}")
    return array


def _stored(item: Input, array: Array) -> Array:
    stored = to_storage(array, item.dtype)
    if item.dtype is DType.F16 and stored is not array:
        sizes = np.abs(array, dtype=np.float64)
        if count := np.count_nonzero((sizes > F16_MAX) & np.isfinite(sizes)):
            message = f"input '{item.name}': {count:,} values do not fit f16, and become ±65504"
            warnings.warn(message, stacklevel=2)
    return stored
