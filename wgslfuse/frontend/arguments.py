"""Fits a user's arrays to a spec: which case they are, and what to upload."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from numpy.typing import ArrayLike

from wgslfuse.frontend.dims import infer_dims
from wgslfuse.frontend.host_arrays import as_numbers, stored
from wgslfuse.frontend.yaml.scope import identifier
from wgslfuse.frontend.yaml.spec import Spec
from wgslfuse.graph.graph import Graph
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.plan import Case
from wgslfuse.plan.uniforms import with_values
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import InputError, suggest


@dataclass(frozen=True)
class Call:
    case: Case
    """With each dynamic dim at its largest, so that calls at every size share their kernels."""
    graph: Graph
    inputs: dict[str, Array]
    values: dict[str, float]
    """Of the dynamic dims and the params, for `Plan.at`."""


def bind_arguments(
    spec: Spec,
    inputs: Mapping[str, ArrayLike],
    dtype: str | None,
    dims: Mapping[str, int],
    params: Mapping[str, float] | None = None,
) -> Call:
    names = _input_names(spec, inputs)
    known = [param.name.text for param in spec.params]
    for name in params or {}:
        if name not in known:
            raise InputError(f"{spec.name} has no param '{name}'", hint=suggest(str(name), known))
    if missing := [name for name in names if name not in inputs]:
        raise InputError(f"{spec.name} needs a value for {', '.join(map(repr, missing))}")
    arrays = {name: as_numbers(f"input '{name}'", inputs[name]) for name in names}
    shapes = {name: array.shape for name, array in arrays.items()}
    found = infer_dims(spec, shapes, dims)
    dynamic = {name: found.pop(identifier(name)) for name in spec.dynamic}
    case = Case(spec.name, "run", _choose_dtype(spec, dtype), {**found, **spec.dynamic})
    graph = spec.graph(case)
    values = {f.name: f.value for f in with_values(graph.uniforms, {**dynamic, **(params or {})})}
    uploads = {i.name: stored(f"input '{i.name}'", arrays[i.name], i.dtype) for i in graph.inputs}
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

    if size := next((case.size for case in cases if dims_at(case.size) == case.dims), None):
        return [case for case in cases if case.size == size]
    size = cases[0].size
    dims = dims_at(size)
    largest = spec.graph(replace(cases[0], dims=dims | {**spec.dynamic}))
    with_values(largest.uniforms, {name: dims[name] for name in spec.dynamic})  # Checks the range.
    return [replace(case, size="input", dims=dims) for case in cases if case.size == size]


def _input_names(spec: Spec, given: Iterable[str]) -> list[str]:
    names = [item.name.text for item in spec.inputs]
    for name in given:
        if name not in names:
            raise InputError(f"{spec.name} has no input '{name}'", hint=suggest(str(name), names))
    return names


def _choose_dtype(spec: Spec, name: str | None) -> DType:
    if name is None:
        return DType.F32 if DType.F32 in spec.dtypes else spec.dtypes[0]
    dtype = DType.parse(name)
    if dtype not in spec.dtypes:
        raise InputError(f"{spec.name} has no dtype {dtype}", hint=suggest("", spec.dtypes))
    return dtype
