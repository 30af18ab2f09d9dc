"""Fits a user's arrays to a spec: which case they are, and what to upload."""

import math
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from numpy.typing import ArrayLike

from wgslfuse.frontend.dims import infer_dims
from wgslfuse.frontend.host_arrays import as_numbers, stored_inputs
from wgslfuse.frontend.yaml.scope import identifier
from wgslfuse.frontend.yaml.spec import Spec
from wgslfuse.graph.graph import Graph
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.plan import Case
from wgslfuse.plan.quantization import scales_name, scales_shape
from wgslfuse.plan.uniforms import Field, with_values
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import InputError, suggest
from wgslfuse.symbolic.shapes import show_shape


@dataclass(frozen=True)
class Call:
    case: Case
    """With dynamic dims at one of a few values, so that calls at every size share their kernels."""
    graph: Graph
    inputs: dict[str, Array]
    """By buffer. State that is left out starts as zeros."""
    values: dict[str, float]
    """Of the dynamic dims and the params, for `Plan.at`."""


def bind_arguments(
    spec: Spec,
    inputs: Mapping[str, ArrayLike],
    dtype: str | None,
    dims: Mapping[str, int],
    params: Mapping[str, float] | None = None,
    on_device: Container[str] = (),
) -> Call:
    """Of the inputs that are `on_device`, only the shapes are read."""
    names = _input_names(spec, inputs)
    known = [param.name.text for param in spec.params]
    for name in params or {}:
        if name not in known:
            raise InputError(f"{spec.name} has no param '{name}'", hint=suggest(str(name), known))
    needed = [item.name.text for item in spec.inputs if item.role == "input"]
    if missing := [name for name in needed if name not in inputs]:
        raise InputError(f"{spec.name} needs a value for {', '.join(map(repr, missing))}")
    arrays = {name: as_numbers(f"input '{name}'", inputs[name]) for name in names if name in inputs}
    found = infer_dims(spec, {name: array.shape for name, array in arrays.items()}, dims)
    fields = spec.dynamic_fields(found)
    dynamic = {field.name: found.pop(identifier(field.name)) for field in fields}
    case = Case(spec.name, "run", _choose_dtype(spec, dtype), found | _planned_at(spec, fields))
    graph = spec.graph(case)
    values = {f.name: f.value for f in with_values(graph.uniforms, {**dynamic, **(params or {})})}
    for condition in graph.conditions:
        condition.check(dynamic)
    _check_scales(graph, arrays)
    uploads = stored_inputs([i for i in graph.inputs if i.name not in on_device], arrays)
    return Call(case, graph, uploads, values)


def cases_fitting(spec: Spec, cases: Sequence[Case], arrays: Mapping[str, Array]) -> list[Case]:
    """`cases` at one size: the first that the arrays fit, or else the arrays' own.

    The arrays may be only some of the inputs.
    """
    _input_names(spec, arrays)
    shapes = {name: array.shape for name, array in arrays.items()}

    def dims_at(size: str) -> dict[str, int]:
        found = infer_dims(spec, shapes, {}, size)
        return {name: found[identifier(name)] for name in spec.sizes[size]}

    def at_own_size() -> list[Case]:
        refusals = []
        for size in dict.fromkeys(case.size for case in cases):
            try:
                dims = dims_at(size)
                with_values(spec.dynamic_fields(dims), {})  # Checks their ranges.
                own = [replace(c, size="input", dims=dims) for c in cases if c.size == size]
                for condition in spec.graph(own[0]).conditions:
                    condition.check(dims)
                return own
            except InputError as refusal:  # A dim that no shape settles may suit at a later size.
                refusals.append(refusal)
        raise refusals[0]

    size = next((case.size for case in cases if dims_at(case.size) == case.dims), None)
    fitting = [case for case in cases if case.size == size] or at_own_size()
    _check_scales(spec.graph(fitting[0]), arrays)
    return fitting


def _planned_at(spec: Spec, fields: Sequence[Field]) -> dict[str, int]:
    """Dims with bounds are planned as in the nearest size, and others at their most."""
    bounded = [field for field in fields if field.name in spec.bounds]

    def distance(size: Mapping[str, int]) -> float:
        return sum(abs(math.log((size[f.name] + 1) / (max(f.value, 0) + 1))) for f in bounded)

    nearest = min(spec.sizes.values(), key=distance)
    held = {f.name: min(max(nearest[f.name], f.least), f.dim.largest) for f in bounded}
    return {**spec.dynamic, **held}


def _check_scales(graph: Graph, arrays: Mapping[str, Array]) -> None:
    for codes, scales in pairwise(graph.inputs):
        if codes.quantized and scales.name in arrays:
            given = arrays[scales.name].shape
            if codes.name not in arrays:
                raise InputError(f"'{scales.name}' goes with the codes in '{codes.name}'")
            if given != (wanted := scales_shape(arrays[codes.name].shape, codes.quantized)):
                shapes = f"{show_shape(given)}, and must have {show_shape(wanted)}"
                raise InputError(f"input '{scales.name}' has shape {shapes}")


def _input_names(spec: Spec, given: Iterable[str]) -> list[str]:
    names = [item.name.text for item in spec.inputs]
    names += [scales_name(i.name.text) for i in spec.inputs if i.dtype and i.dtype.is_quantized]
    for name in given:
        if name not in names:
            raise InputError(f"{spec.name} has no input '{name}'", hint=suggest(str(name), names))
    return names


def _choose_dtype(spec: Spec, name: str | None) -> DType:
    if name is None:
        return DType.F32 if DType.F32 in spec.dtypes else spec.dtypes[0]
    dtype = DType.parse_case(name)
    if dtype not in spec.dtypes:
        raise InputError(f"{spec.name} has no dtype {dtype}", hint=suggest("", spec.dtypes))
    return dtype
