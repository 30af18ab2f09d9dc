"""The ONNX file that a spec was imported from, in each form that may be ONNX Runtime's fastest."""

from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.fusion_options import FusionOptions
from onnxruntime.transformers.optimizer import optimize_by_fusion

from wgslfuse.graph.graph import Graph, Input, Output
from wgslfuse.plan.dtypes import DType

_ITS_OWN_OPS = "com.microsoft"


class ModelFile:
    """At the Graph's fixed shapes, so that its shape arithmetic folds and it can be captured."""

    def __init__(self, model: onnx.ModelProto, graph: Graph, dtype: DType) -> None:
        model = convert_float_to_float16(model) if dtype is DType.F16 else model
        stored = {tensor.name for tensor in model.graph.initializer}
        tensors = [tensor for tensor in model.graph.input if tensor.name not in stored]
        given = (item for item in graph.inputs if item.role == "input")
        self.inputs: dict[str, Input] = {}
        for tensor, item in zip(tensors, given, strict=True):
            kind = onnx.helper.np_dtype_to_tensor_dtype(
                np.dtype(item.dtype.numpy)
            )  # WebGPU has no int64.
            tensor.type.CopyFrom(onnx.helper.make_tensor_type_proto(kind, item.node.shape))
            self.inputs[tensor.name] = item
        names = (tensor.name for tensor in model.graph.output)
        self.outputs: dict[str, Output] = dict(zip(names, graph.outputs, strict=True))
        self.in_place: dict[str, str] = {}
        del model.graph.value_info[:]
        self._model = model

    def serialized(self) -> bytes:
        return self._model.SerializeToString()


def forms_of(path: Path, graph: Graph, dtype: DType) -> Iterator[tuple[list[str], ModelFile, str]]:
    """As it is, and for a transformer, after ONNX Runtime's own tool has fused it."""
    model = onnx.load(path)
    ops = {node.op_type for node in model.graph.node}
    forms = {"as exported": model}
    if "Softmax" in ops:
        kind = "vit" if "Conv" in ops else "bert"
        forms["fused"] = _fused(model, kind, attention=True)
        forms["fused but for attention"] = _fused(model, kind, attention=False)
    distinct = {tuple(n.op_type for n in form.graph.node): name for name, form in forms.items()}
    for name in distinct.values():
        file = ModelFile(forms[name], graph, dtype)
        for layout in ("NHWC", "NCHW") if "Conv" in ops else ("NHWC",):
            yield [name, *[layout] * ("Conv" in ops)], file, layout


def _fused(model: onnx.ModelProto, kind: str, attention: bool) -> onnx.ModelProto:
    options = FusionOptions(kind)
    options.enable_attention = attention
    options.enable_embed_layer_norm = False  # The provider lacks that op.
    fused = optimize_by_fusion(deepcopy(model), kind, optimization_options=options).model
    if all(opset.domain != _ITS_OWN_OPS for opset in fused.opset_import):
        fused.opset_import.append(onnx.helper.make_opsetid(_ITS_OWN_OPS, 1))
    return fused
