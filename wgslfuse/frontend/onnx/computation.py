"""What a model computes: its outputs, as terms of its inputs."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from onnx import TensorProto

from wgslfuse.frontend.onnx.dims import Axis, Dims
from wgslfuse.frontend.onnx.model_file import ModelFile
from wgslfuse.frontend.onnx.rewriting import Rule, rewrite
from wgslfuse.frontend.onnx.terms import Term, leaf
from wgslfuse.frontend.onnx.values import Value, dtype_of
from wgslfuse.frontend.onnx.walk import Walk
from wgslfuse.plan.dtypes import DType
from wgslfuse.support.errors import InputError, SpecError, abridged


@dataclass(frozen=True)
class Computation:
    """Inputs and outputs go by the model's names."""

    inputs: Mapping[str, Term]
    outputs: Mapping[str, Term]
    output_dtypes: Mapping[str, DType]
    origins: Mapping[Term, str]
    """Where in the model each term is from."""

    def rewritten(self, rules: Sequence[Rule]) -> "Computation":
        new = rewrite(self.outputs.values(), rules)
        earliest_last = reversed(list(self.origins.items()))
        origins = {new[term]: origin for term, origin in earliest_last if term in new}
        outputs = {name: new[term] for name, term in self.outputs.items()}
        return replace(self, outputs=outputs, origins=origins)


def translate(model: ModelFile, shapes: Mapping[str, Sequence[Axis]], dims: Dims) -> Computation:
    """It starts again whenever it finds that two of the `dims` must be one."""
    inputs = {name: _input(model, name, axes, dims) for name, axes in shapes.items()}
    walk = Walk(model)
    results = walk.graph(model.proto.graph, dict(inputs))
    for pair in walk.unequal:
        if joined := dims.join(*pair):
            warnings.warn(joined, stacklevel=2)
            return translate(model, shapes, dims)
    if walk.faults:
        raise _refusal(model, walk, dims)
    outputs, dtypes = {}, {}
    for tensor, value in zip(model.proto.graph.output, results, strict=True):
        with _naming(model, "output", tensor.name):
            if not value:
                raise SpecError("nothing gives it")
            outputs[tensor.name], dtypes[tensor.name] = value.term, dtype_of(value.onnx_type)
    terms = {name: value.term for name, value in inputs.items()}
    return Computation(terms, outputs, dtypes, walk.origins)


def _input(model: ModelFile, name: str, axes: Sequence[Axis], dims: Dims) -> Value:
    shape, onnx_type = tuple(map(dims.extent, axes)), model.inputs[name].type.tensor_type.elem_type
    with _naming(model, "input", name):
        if 0 in shape:
            raise SpecError("it is empty")
        if onnx_type == TensorProto.DOUBLE:
            raise SpecError("it is a double, and kernels compute in f32")
        return Value(onnx_type, shape, computed=leaf(name, shape, dtype_of(onnx_type)))


@contextmanager
def _naming(model: ModelFile, role: str, name: str) -> Iterator[None]:
    try:
        yield
    except SpecError as error:
        raise InputError(f"{model.path}: the {role} '{abridged(name)}': {error.message}") from None


def _refusal(model: ModelFile, walk: Walk, dims: Dims) -> InputError:
    lines = [f"{model.path} has what import does not support:"]
    for fault, (first, *others) in walk.faults.items():
        count = f"{len(others) + 1:,} nodes" if others else "1 node"
        name = abridged(first.name or first.output[0])
        lines.append(f"{abridged(fault)} ({count}, first '{name}')")
    words = set(re.findall(r"\w+", " ".join(walk.faults)))
    hints = (
        f"try a greater least, as in --dynamic {dim.name}=2:{dim.largest}, or --dim in its place"
        for dim in dims.dynamic
        if words & {dim.name, "dynamic"}
    )
    return InputError("\n  ".join(lines), hint=next(hints, None))
