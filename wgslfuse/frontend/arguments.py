"""Fits a user's arrays to a spec: which case they are, and what to upload."""

from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from numpy.typing import ArrayLike

from wgslfuse.frontend.dims import infer_dims, shaping_dims
from wgslfuse.frontend.host_arrays import as_numbers, stored_inputs
from wgslfuse.frontend.yaml.blocks import declared_in
from wgslfuse.frontend.yaml.scope import identifier
from wgslfuse.frontend.yaml.spec import Spec
from wgslfuse.graph.graph import Graph, Input
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.plan import Case
from wgslfuse.plan.quantization import scales_name, scales_shape
from wgslfuse.plan.sizes import nearest_size
from wgslfuse.plan.uniforms import Field, with_values
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import InputError, suggest
from wgslfuse.symbolic.shapes import nominal_shape, show_shape


@dataclass(frozen=True)
class Call:
    case: Case
    """With dynamic dims at one of a few values, so that calls at every size share their kernels."""
    graph: Graph
    inputs: dict[str, Array]
    """By buffer. State that is left out starts as zeros."""
    fields: tuple[Field, ...]

    @property
    def values(self) -> dict[str, float]:
        """Of the dynamic dims and the params, for `Plan.at`."""
        return {field.name: field.value for field in self.fields}


def bind_arguments(
    spec: Spec,
    inputs: Mapping[str, ArrayLike],
    dtype: str | None,
    dims: Mapping[str, int],
    params: Mapping[str, float] | None = None,
    on_device: Container[str] = (),
) -> Call:
    """Of the inputs that are `on_device`, only the shapes are read."""
    check_names(spec, inputs, _input_names(spec, inputs), params or {})
    arrays = read_arrays(inputs)
    found = infer_dims(spec, {name: array.shape for name, array in arrays.items()}, dims)
    fields = spec.dynamic_fields(found)
    dynamic = {field.name: found.pop(identifier(field.name)) for field in fields}
    case = Case(spec.name, "run", choose_dtype(spec, dtype), found | _planned_at(spec, fields))
    graph = spec.graph(case)
    values = with_values(graph.uniforms, {**dynamic, **(params or {})})
    for condition in graph.conditions:
        condition.check(dynamic)
    _check_state(spec, graph, arrays)
    check_scales(graph.inputs, arrays)
    uploads = stored_inputs([i for i in graph.inputs if i.name not in on_device], arrays)
    return Call(case, graph, uploads, values)


def check_names(
    spec: Spec, inputs: Collection[str], allowed: Sequence[str], params: Iterable[str]
) -> None:
    _check_known(spec, inputs, allowed)
    known = [param.name.text for param in spec.params]
    for name in params:
        if name not in known:
            raise InputError(f"{spec.name} has no param '{name}'", hint=suggest(str(name), known))
    needed = [item.name.text for item in spec.inputs if item.role == "input"]
    if missing := [name for name in needed if name not in inputs]:
        raise InputError(f"{spec.name} needs a value for {', '.join(map(repr, missing))}")


def read_arrays(inputs: Mapping[str, ArrayLike]) -> dict[str, Array]:
    return {name: as_numbers(f"input '{name}'", values) for name, values in inputs.items()}


def cases_fitting(spec: Spec, cases: Sequence[Case], arrays: Mapping[str, Array]) -> list[Case]:
    """`cases` at one size: the first that the arrays fit, or else the arrays' own.

    The arrays may be only some of the inputs.
    """
    _check_known(spec, arrays, _input_names(spec, arrays))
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
    _check_state(spec, graph := spec.graph(fitting[0]), arrays)
    check_scales(graph.inputs, arrays)
    return fitting


def _planned_at(spec: Spec, fields: Sequence[Field]) -> dict[str, int]:
    """Dims with bounds are planned as in the nearest size, and others at their most."""
    bounded = [field for field in fields if field.name in spec.bounds]
    sizes, values = list(spec.real_sizes.values()), {f.name: int(f.value) for f in bounded}
    nearest = sizes[nearest_size(sizes, values, shaping_dims(spec))]
    held = {f.name: min(max(nearest[f.name], f.least), f.dim.largest) for f in bounded}
    return {**spec.dynamic, **held}


def _check_state(spec: Spec, graph: Graph, arrays: Mapping[str, Array]) -> None:
    """That of rounds settles no dim, so it is first seen here."""
    _check_known(spec, arrays, [item.name for item in graph.inputs if item.role != "weight"])
    for item in (item for item in graph.inputs if item.role == "state" and item.name in arrays):
        if (given := arrays[item.name].shape) != (wanted := nominal_shape(item.node.shape)):
            shapes = f"{show_shape(given)}, and must have {show_shape(wanted)}"
            raise InputError(f"state '{item.name}' has shape {shapes}")


def check_scales(inputs: Sequence[Input], arrays: Mapping[str, Array]) -> None:
    for codes, scales in pairwise(inputs):
        if codes.quantized and scales.name in arrays:
            given = arrays[scales.name].shape
            if codes.name not in arrays:
                raise InputError(f"'{scales.name}' goes with the codes in '{codes.name}'")
            if given != (wanted := scales_shape(arrays[codes.name].shape, codes.quantized)):
                shapes = f"{show_shape(given)}, and must have {show_shape(wanted)}"
                raise InputError(f"input '{scales.name}' has shape {shapes}")


def _input_names(spec: Spec, given: Iterable[str]) -> list[str]:
    """With those of `given` that may be a round's state."""
    tensors = [item for item in spec.inputs if item.role != "weight"]
    names = [item.name.text for item in tensors]
    names += [scales_name(i.name.text) for i in tensors if i.dtype and i.dtype.is_quantized]
    of_rounds = tuple(f"{i.name.text}." for i in declared_in(spec.body) if i.role == "state")
    return names + [name for name in given if str(name).startswith(of_rounds)]


def _check_known(spec: Spec, given: Iterable[str], names: Sequence[str]) -> None:
    for name in (name for name in given if name not in names):
        hint = suggest(str(name), names)
        if any(i.name.text == name and i.role == "weight" for i in spec.inputs):
            hint = "it is a weight, and comes from the checkpoint or from `weights`"
        raise InputError(f"{spec.name} has no input '{name}'", hint=hint)


def choose_dtype(spec: Spec, name: str | None) -> DType:
    if name is None:
        return DType.F32 if DType.F32 in spec.dtypes else spec.dtypes[0]
    dtype = DType.parse_case(name)
    if dtype not in spec.dtypes:
        raise InputError(f"{spec.name} has no dtype {dtype}", hint=suggest("", spec.dtypes))
    return dtype
