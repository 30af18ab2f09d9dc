"""The stages of an import."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from onnx import TensorProto

from wgslfuse.frontend.checkpoints import SUFFIX
from wgslfuse.frontend.onnx import attention, idioms, simplifying
from wgslfuse.frontend.onnx.declarations import declarations
from wgslfuse.frontend.onnx.dims import Axis, DimChoices, Dims, axes_of
from wgslfuse.frontend.onnx.document import as_yaml, sizes_for
from wgslfuse.frontend.onnx.model_file import ModelFile, read_model
from wgslfuse.frontend.onnx.names import Names, shortened, weight_words
from wgslfuse.frontend.onnx.rewriting import rewrite
from wgslfuse.frontend.onnx.steps import write_steps
from wgslfuse.frontend.onnx.terms import Term, leaf
from wgslfuse.frontend.onnx.values import Value, dtype_of
from wgslfuse.frontend.onnx.walk import Walk
from wgslfuse.frontend.yaml.fields import is_a_folder_name
from wgslfuse.graph.nodes import in_order
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import InputError, SpecError, abridged, printable


@dataclass(frozen=True)
class Imported:
    model: ModelFile
    text: str
    """The spec. It looks for its checkpoint beside it, under the model's name."""
    weights: Mapping[str, Array]
    inputs: Mapping[str, str]
    outputs: Mapping[str, str]
    """The spec's name for each, by the model's."""


@dataclass(frozen=True)
class _Translated:
    inputs: Mapping[str, Term]
    outputs: Mapping[str, Value]
    origins: Mapping[Term, str]


def import_model(path: Path, choices: DimChoices) -> Imported:
    model, names = read_model(path), Names()
    graph = model.proto.graph
    stored = {tensor.name for tensor in graph.initializer}
    inputs = [tensor for tensor in graph.input if tensor.name not in stored]
    if not inputs:
        raise InputError(f"{path} has no inputs, and a spec needs one")
    kept = names.keeping(tensor.name for tensor in (*inputs, *graph.output))
    shapes = {tensor.name: axes_of(tensor, kept[tensor.name]) for tensor in inputs}
    dims = Dims(shapes, choices, names)

    found = _translate(model, shapes, dims)
    results = {kept[name]: _result(model, name, value) for name, value in found.outputs.items()}
    better = rewrite(results.values(), (*simplifying.RULES, *idioms.RULES, *attention.RULES))
    results = {name: better[term] for name, term in results.items()}
    origins = {better[t]: name for t, name in reversed(list(found.origins.items())) if t in better}

    words = weight_words(results.values(), origins)
    weights = dict(zip(words, map(names.like, shortened([*words.values()], least=2)), strict=True))
    given = {term: kept[name] for name, term in found.inputs.items()}
    declared = declarations([*given, *weights], in_order(results.values()))
    sizes = sizes_for(dims.dynamic, [term.node for term in results.values()])
    keys = {
        "name": None if is_a_folder_name(path.stem) else Names().like(path.stem)[-40:],
        "description": f"Imported from {printable(path.name)}.",
        "checkpoint": weights and "./" * path.stem.startswith("~") + path.stem + SUFFIX,
        "inputs": {name: declared[term] for term, name in given.items()},
        "dynamic": {dim.name: [dim.least, dim.largest] for dim in dims.dynamic},
        "sizes": dims.dynamic and sizes,
        "weights": {name: declared[term] for term, name in weights.items()},
        "ops": write_steps(results, given | weights, origins, names),
        "outputs": _outputs({kept[name]: value for name, value in found.outputs.items()}),
    }
    return Imported(
        model,
        as_yaml(keys),
        {name: term.arguments["array"] for term, name in weights.items()},
        {name: kept[name] for name in found.inputs},
        {name: kept[name] for name in found.outputs},
    )


def _translate(model: ModelFile, shapes: Mapping[str, list[Axis]], dims: Dims) -> _Translated:
    """Again and again, while it shows that two dims must be one."""
    graph = model.proto.graph
    types = {tensor.name: tensor.type.tensor_type.elem_type for tensor in graph.input}
    while True:
        inputs = {
            name: _input(model, name, types[name], axes, dims) for name, axes in shapes.items()
        }
        walk = Walk(model)
        outputs = walk.graph(graph, dict(inputs))
        if not (joined := next(filter(None, (dims.join(*pair) for pair in walk.unequal)), None)):
            break
        warnings.warn(joined, stacklevel=2)
    if walk.faults:
        raise _refusal(model, walk)
    by_name = {t.name: value for t, value in zip(graph.output, outputs, strict=True) if value}
    return _Translated({name: value.term for name, value in inputs.items()}, by_name, walk.origins)


def _input(model: ModelFile, name: str, onnx_type: int, axes: list[Axis], dims: Dims) -> Value:
    shape = tuple(map(dims.extent, axes))
    try:
        if 0 in shape:
            raise SpecError("it is empty")
        if onnx_type == TensorProto.DOUBLE:
            raise SpecError("it is a double, and kernels compute in f32")
        return Value(onnx_type, shape, computed=leaf(name, shape, dtype_of(onnx_type)))
    except SpecError as error:
        raise InputError(f"{model.path}: the input '{abridged(name)}': {error.message}") from None


def _result(model: ModelFile, name: str, value: Value) -> Term:
    try:
        return value.term
    except SpecError as error:
        raise InputError(f"{model.path}: the output '{abridged(name)}': {error.message}") from None


def _outputs(outputs: Mapping[str, Value]) -> object:
    """Floats take the case's dtype."""
    dtypes = {name: dtype_of(value.onnx_type) for name, value in outputs.items()}
    return [{name: t.value} if t.is_integer else name for name, t in dtypes.items()]


def _refusal(model: ModelFile, walk: Walk) -> InputError:
    def line(fault: str, count: int, first: str) -> str:
        return f"{abridged(fault)} ({count:,} node{'s' * (count > 1)}, first '{abridged(first)}')"

    lines = [
        line(k, len(nodes), nodes[0].name or nodes[0].output[0]) for k, nodes in walk.faults.items()
    ]
    return InputError("\n  ".join([f"{model.path} has what import does not support:", *lines]))
