"""Reads a spec's keys into a Spec."""

import math
from collections.abc import Mapping
from pathlib import Path

from wgslfuse.frontend.yaml.blocks import read_block, read_functions
from wgslfuse.frontend.yaml.declarations import OutputDeclaration, ParamDeclaration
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
from wgslfuse.frontend.yaml.scope import Scope, identifier
from wgslfuse.frontend.yaml.shaders import read_shaders
from wgslfuse.frontend.yaml.sizes import Sizes, read_dims, read_dynamic, read_sizes
from wgslfuse.frontend.yaml.slips import warn_of_slips
from wgslfuse.frontend.yaml.spec import Spec
from wgslfuse.frontend.yaml.syntax import parse_argument
from wgslfuse.frontend.yaml.tally import Tally
from wgslfuse.frontend.yaml.tensors import read_dtype, read_tensors
from wgslfuse.frontend.yaml.text import parse_document, read_document
from wgslfuse.frontend.yaml.workload import check_terms, check_workload
from wgslfuse.graph.graph import Graph
from wgslfuse.plan.dtypes import CASE_DTYPES, DType
from wgslfuse.plan.uniforms import MAX_FIELDS, with_values
from wgslfuse.support.errors import SpecError, printable
from wgslfuse.support.files import user_path

_KEYS = (
    *("name", "description", "dtypes", "dims", "inputs", "state", "sizes", "dynamic", "params"),
    *("weights", "checkpoint", "functions", "ops", "outputs", "temporaries", "tolerance"),
    "shaders",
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
    tensors = read_tensors(fields)
    functions = read_functions(fields["functions"]) if "functions" in fields else {}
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
        inputs=tensors,
        body=read_block(fields["ops"], functions),
        functions=functions,
        checkpoint=_checkpoint(fields["checkpoint"], folder) if "checkpoint" in fields else None,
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
    if spec.checkpoint and not spec.is_model:
        raise fields["checkpoint"].span.error("this spec has no `weights` to load from it")
    if spec.shaders and spec.is_model:
        hint = "give the shader a spec of its own, with those tensors under `inputs`"
        raise fields["shaders"].span.error("a spec with `weights` can have no `shaders`", hint)
    tallies = [Tally() for _ in spec.sizes]
    for size, tally in zip(spec.sizes, tallies, strict=True):
        try:
            _check_size(spec, size, tally, root, fields)
        except SpecError as error:
            if tally is not tallies[0]:
                error.message += f" (at size '{size}')"
            raise
        check_terms(sum(each.terms for each in tallies), fields.get("sizes", root))
    warn_of_slips(spec, fields, list(tallies[0].calls.values()))
    return spec


def _check_size(
    spec: Spec, size: str, tally: Tally, root: Entry, fields: Mapping[str, Entry]
) -> None:
    graph = spec.graph_as_written(spec.case(size, spec.dtypes[0]), tally)
    _check_runnable(graph, spec.sizes[size], fields.get("sizes", root), size)
    if not graph.outputs and not graph.writes:
        if "outputs" not in fields:
            raise fields["ops"].span.error("no step is run")
        hint = "leave it out to store the last step's value"
        raise fields["outputs"].span.error("`outputs` is empty", hint)
    spec.shaders_at(graph, spec.sizes[size])


def _check_runnable(graph: Graph, dims: Mapping[str, int], sizes: Entry, label: str) -> None:
    pairs = sizes.pairs if isinstance(sizes, Fields) else ()
    with Blame(next((key for key, _ in pairs if key.text == label), sizes)):
        with_values(graph.uniforms, {})
        for condition in graph.conditions:
            condition.check(dims)


def _has_content(entry: Entry) -> bool:
    return bool(entry.pairs if isinstance(entry, Fields) else as_list(entry))


def _dtypes(entry: Entry) -> tuple[DType, ...]:
    if not as_list(entry):
        raise entry.span.error("`dtypes` is empty", "leave it out to get both")
    return tuple(dict.fromkeys(read_dtype(item, DType.parse_case) for item in as_list(entry)))


def _checkpoint(entry: Entry, folder: Path) -> Path:
    return folder / user_path(as_scalar(entry, "`checkpoint`").text)


def _tolerance(entry: Entry) -> float:
    value = Scope({}).number(parse_argument(entry))
    if not 0 <= value < math.inf:
        raise entry.span.error("`tolerance` must be a finite number, and not negative")
    return value


def _outputs(entry: Entry) -> tuple[OutputDeclaration, ...]:
    outputs = []
    for item in as_list(entry):
        if isinstance(item, Fields):
            for key, dtype in item.pairs:
                pinned = None if is_blank(dtype) else read_dtype(dtype)
                outputs.append(OutputDeclaration(valid_name(key), pinned))
        else:
            outputs.append(OutputDeclaration(valid_name(as_scalar(item, "an output"))))
    refuse_repeats([output.name for output in outputs])
    return tuple(outputs)


def _temporaries(entry: Entry) -> tuple[tuple[Scalar, DType], ...]:
    pairs = as_pairs(entry, "`temporaries`")
    refuse_repeats([name for name, _ in pairs])
    return tuple((valid_name(name), read_dtype(dtype)) for name, dtype in pairs)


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
