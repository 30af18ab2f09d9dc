"""Reads a spec's keys into a Spec."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from wgslfuse.frontend.yaml.declarations import (
    BAD_RANGE,
    InputDeclaration,
    OutputDeclaration,
    Pair,
    ParamDeclaration,
)
from wgslfuse.frontend.yaml.document import (
    Blame,
    Entry,
    Fields,
    Scalar,
    as_list,
    as_pairs,
    as_scalar,
    is_blank,
)
from wgslfuse.frontend.yaml.fields import folder_name, known_fields, refuse_repeats, valid_name
from wgslfuse.frontend.yaml.scope import Applied, Scope, identifier
from wgslfuse.frontend.yaml.shaders import read_shaders
from wgslfuse.frontend.yaml.sizes import Sizes, read_dims, read_dynamic, read_sizes
from wgslfuse.frontend.yaml.slips import warn_of_slips
from wgslfuse.frontend.yaml.spec import Spec
from wgslfuse.frontend.yaml.syntax import (
    Argument,
    Expression,
    parse_argument,
    parse_list,
    parse_step,
)
from wgslfuse.frontend.yaml.text import parse_document, read_document
from wgslfuse.frontend.yaml.workload import check_workload
from wgslfuse.graph.graph import Graph
from wgslfuse.graph.shape_rules import MAX_RANK
from wgslfuse.plan.dtypes import CASE_DTYPES, DType
from wgslfuse.plan.uniforms import MAX_FIELDS, with_values
from wgslfuse.support.errors import SpecError, printable

_KEYS = (
    *("name", "description", "dtypes", "dims", "inputs", "state", "sizes", "dynamic", "params"),
    *("ops", "outputs", "temporaries", "tolerance", "shaders"),
)
_SINGULAR_KEYS = {"dtype": "dtypes", "input": "inputs", "size": "sizes", "output": "outputs"}


def load_spec(path: Path) -> Spec:
    return _read(read_document(path), path.stem, path.parent)


def parse_spec(text: str, name: str = "spec") -> Spec:
    return _read(parse_document(text, f"{name}.yaml"), name, Path())


def _read(root: Entry, stem: str, folder: Path) -> Spec:
    fields = known_fields(root, "a spec", _KEYS, _SINGULAR_KEYS)
    for key in ("inputs", "ops"):
        if key not in fields or not _has_content(fields[key]):
            raise fields.get(key, root).span.error(f"a spec needs at least one entry under `{key}`")
    fields = {key: entry for key, entry in fields.items() if not is_blank(entry)}
    check_workload(root, fields)

    name = as_scalar(fields.get("name", Scalar(root.span, stem)), "`name`")
    description = as_scalar(fields.get("description", Scalar(root.span, "")), "`description`")
    inputs = as_pairs(fields["inputs"], "`inputs`")
    state = as_pairs(fields["state"], "`state`") if "state" in fields else ()
    refuse_repeats([key for key, _ in (*inputs, *state)])
    dims = read_dims(fields["dims"]) if "dims" in fields else {}
    sizes = read_sizes(fields.get("sizes"), dims, fields.get("dynamic"))
    dynamic, bounds = read_dynamic(fields["dynamic"], sizes) if "dynamic" in fields else ({}, {})
    dtypes = _dtypes(fields["dtypes"]) if "dtypes" in fields else CASE_DTYPES
    shaders = read_shaders(fields["shaders"], folder, dtypes) if "shaders" in fields else ()
    spec = Spec(
        name=folder_name(name, "a spec's name"),
        description=" ".join(printable(description.text).split()),
        dtypes=dtypes,
        sizes=sizes,
        tolerance=_tolerance(fields["tolerance"]) if "tolerance" in fields else None,
        origin=name.span,
        inputs=(*(_input(*pair) for pair in inputs), *(_state(*pair) for pair in state)),
        steps=tuple(map(parse_step, as_list(fields["ops"]))),
        outputs=_outputs(fields["outputs"]) if "outputs" in fields else None,
        dynamic=dynamic,
        bounds=bounds,
        dims=dims,
        params=_params(fields["params"], sizes) if "params" in fields else (),
        shaders=tuple(shaders),
        temporaries=_temporaries(fields["temporaries"]) if "temporaries" in fields else (),
    )
    if len(spec.dynamic) + len(spec.params) > MAX_FIELDS:
        raise root.span.error(f"a spec may have at most {MAX_FIELDS:,} params and dynamic dims")
    calls: list[Applied] = []
    for position, size in enumerate(spec.sizes):
        try:
            graph = spec.graph(spec.case(size, spec.dtypes[0]), None if position else calls)
            _check_runnable(graph, spec.sizes[size], fields.get("sizes", root), size)
            if not graph.outputs and not graph.writes:
                hint = "leave it out to store the last step's value"
                raise fields["outputs"].span.error("`outputs` is empty", hint)
            spec.shaders_at(graph, spec.sizes[size])
        except SpecError as error:
            if position:
                error.message += f" (at size '{size}')"
            raise
    warn_of_slips(spec, fields, calls)
    return spec


def _check_runnable(graph: Graph, dims: Mapping[str, int], sizes: Entry, label: str) -> None:
    pairs = sizes.pairs if isinstance(sizes, Fields) else ()
    with Blame(next((key for key, _ in pairs if key.text == label), sizes)):
        with_values(graph.uniforms, {})
        for condition in graph.conditions:
            condition.check(dims)


def _has_content(entry: Entry) -> bool:
    return bool(entry.pairs if isinstance(entry, Fields) else as_list(entry))


def _dtype(entry: Entry, parse: Callable[[str], DType] = DType.parse_written) -> DType:
    with Blame(entry):
        return parse(as_scalar(entry, "a dtype").text)


def _dtypes(entry: Entry) -> tuple[DType, ...]:
    if not as_list(entry):
        raise entry.span.error("`dtypes` is empty", "leave it out to get both")
    return tuple(dict.fromkeys(_dtype(item, DType.parse_case) for item in as_list(entry)))


def _tolerance(entry: Entry) -> float:
    value = Scope({}).number(parse_argument(entry))
    if not 0 <= value < math.inf:
        raise entry.span.error("`tolerance` must be a finite number, and not negative")
    return value


def _input(key: Scalar, entry: Entry) -> InputDeclaration:
    fields = {"shape": entry}
    if isinstance(entry, Fields):
        fields = known_fields(entry, f"input '{key.text}'", ("shape", "dtype", "range"), {})
    if "shape" not in fields or is_blank(fields["shape"]):
        raise key.span.error(f"input '{key.text}' has no shape", "a scalar's shape is []")
    shape = tuple(map(_as_extent, parse_list(fields["shape"])))
    if len(shape) > MAX_RANK:
        raise fields["shape"].span.error(f"a tensor may have at most {MAX_RANK} axes")
    declared = InputDeclaration(valid_name(key), shape)
    if "dtype" in fields:
        declared = replace(declared, dtype=_dtype(fields["dtype"], DType.parse))
    if "range" in fields:
        declared = replace(declared, range=_range(fields["range"]))
    return declared


def _state(key: Scalar, entry: Entry) -> InputDeclaration:
    declared = _input(key, entry)
    if declared.dtype and declared.dtype.is_quantized:
        raise key.span.error(f"state is written, so it cannot be {declared.dtype}")
    return replace(declared, role="state")


def _as_extent(argument: Argument) -> Expression:
    if not isinstance(argument, Expression):
        raise argument.span.error("a shape holds numbers and dims, not lists")
    return argument


def _range(entry: Entry) -> Pair:
    if len(ends := parse_list(entry)) != 2:
        raise entry.span.error(BAD_RANGE)
    return Pair(ends[0], ends[1], entry.span)


def _outputs(entry: Entry) -> tuple[OutputDeclaration, ...]:
    outputs = []
    for item in as_list(entry):
        if isinstance(item, Fields):
            for key, dtype in item.pairs:
                pinned = None if is_blank(dtype) else _dtype(dtype)
                outputs.append(OutputDeclaration(valid_name(key), pinned))
        else:
            outputs.append(OutputDeclaration(valid_name(as_scalar(item, "an output"))))
    refuse_repeats([output.name for output in outputs])
    return tuple(outputs)


def _temporaries(entry: Entry) -> tuple[tuple[Scalar, DType], ...]:
    pairs = as_pairs(entry, "`temporaries`")
    refuse_repeats([name for name, _ in pairs])
    return tuple((valid_name(name), _dtype(dtype)) for name, dtype in pairs)


def _params(entry: Entry, sizes: Sizes) -> tuple[ParamDeclaration, ...]:
    pairs = as_pairs(entry, "`params`")
    refuse_repeats([name for name, _ in pairs])
    dims = {identifier(dim) for size in sizes.values() for dim in size}
    for name, default in pairs:
        if identifier(name.text) in dims:
            raise name.span.error(f"'{name.text}' is a dim, so it cannot also name a param")
        if is_blank(default):
            raise name.span.error(f"the param '{name.text}' needs a default")
    return tuple(ParamDeclaration(valid_name(name), parse_argument(value)) for name, value in pairs)
