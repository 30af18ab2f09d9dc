"""The stages of an import."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from wgslfuse.frontend.onnx import attention, idioms, simplifying
from wgslfuse.frontend.onnx.computation import translate
from wgslfuse.frontend.onnx.dims import DimChoices, Dims, declared_shape
from wgslfuse.frontend.onnx.document import spec_text
from wgslfuse.frontend.onnx.model_file import ModelFile, read_model
from wgslfuse.frontend.onnx.names import Names, name_weights
from wgslfuse.frontend.onnx.steps import write_steps
from wgslfuse.support.arrays import Array

_RULES = *simplifying.RULES, *idioms.RULES, *attention.RULES


@dataclass(frozen=True)
class Imported:
    model: ModelFile
    text: str
    """The spec. It looks for its checkpoint beside it, under the model's name."""
    weights: Mapping[str, Array]
    inputs: Mapping[str, str]
    outputs: Mapping[str, str]
    """The spec's name for each, by the model's."""


def import_model(path: Path, choices: DimChoices) -> Imported:
    model, names = read_model(path), Names()
    own = names.keeping([*model.inputs, *(tensor.name for tensor in model.proto.graph.output)])
    shapes = {name: declared_shape(tensor, own[name]) for name, tensor in model.inputs.items()}
    dims = Dims(shapes, choices, names)

    found = translate(model, shapes, dims).rewritten(_RULES)

    inputs = {term: own[name] for name, term in found.inputs.items()}
    outputs = {own[name]: term for name, term in found.outputs.items()}
    dtypes = {own[name]: dtype for name, dtype in found.output_dtypes.items()}
    weights = name_weights(outputs.values(), found.origins, names)
    steps = write_steps(outputs, inputs | weights, found.origins, names)
    return Imported(
        model,
        spec_text(path, dims.dynamic, inputs | weights, steps, outputs, dtypes),
        {name: term.arguments["array"] for term, name in weights.items()},
        {name: own[name] for name in found.inputs},
        {name: own[name] for name in found.outputs},
    )
