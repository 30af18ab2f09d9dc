"""Builds ONNX models, imports them, and runs both sides."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx import numpy_helper

import wgslfuse
from wgslfuse.frontend.onnx.dims import DimChoices
from wgslfuse.frontend.onnx.importing import import_model
from wgslfuse.frontend.yaml.reader import parse_spec

IR_VERSION = 10


def model_of(graph, opset=17, functions="", **weights):
    """`graph` is in ONNX's own text, less its name: `(float[2] x) => (float[2] y) {...}`."""
    heading = f'<ir_version: {IR_VERSION}, opset_import: ["" : {opset}, "own" : 1]>'
    model = onnx.parser.parse_model(f"{heading}\nmodel {graph}\n{functions}")
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(array), name) for name, array in weights.items()
    )
    return model


def seeded(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


class Imported:
    """`dynamic` gives each dim's most."""

    def __init__(self, model, folder, dims=None, **dynamic):
        self.path = model
        if isinstance(model, onnx.ModelProto):
            onnx.save(model, path := folder / "model.onnx")
            self.path = path
        bounds = {
            name: most if isinstance(most, tuple) else (1, most) for name, most in dynamic.items()
        }
        self.result = import_model(self.path, DimChoices(dims or {}, bounds))
        self.text = self.result.text
        self.spec = parse_spec(self.text, "model")

    @property
    def steps(self):
        return [entry.text for entry in self.spec.body.entries]

    def run(self, inputs, dtype="f32"):
        """By the model's own names, in and out."""
        given = {self.result.inputs[name]: array for name, array in inputs.items()}
        outputs = wgslfuse.run(self.spec, given, dtype=dtype, weights=self.result.weights or None)
        return {name: outputs[own] for name, own in self.result.outputs.items()}

    def expected(self, inputs):
        session = onnxruntime.InferenceSession(self.path, providers=["CPUExecutionProvider"])
        return dict(zip(self.result.outputs, session.run(None, inputs), strict=True))

    def check(self, bound=1e-4, **inputs):
        actual = self.run(inputs)
        for name, expected in self.expected(inputs).items():
            assert actual[name].shape == expected.shape
            np.testing.assert_allclose(actual[name], expected, rtol=bound, atol=bound)


def cosine(a, b):
    a, b = (array.astype(np.float64).ravel() for array in (a, b))
    return a @ b / np.sqrt((a @ a) * (b @ b))
