"""A Graph as an ONNX model, run by ONNX Runtime's WebGPU provider with its own fusions on."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib.metadata import version

import numpy as np
import onnx
import onnxruntime as ort
import onnxruntime_ep_webgpu as webgpu
from onnx import helper, numpy_helper
from peer import Entrant, NotComparableError

from wgslfuse.graph.graph import Graph, Input, Output
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.ops import call
from wgslfuse.plan.dtypes import DType
from wgslfuse.support.arrays import Array

VERSIONS = {"onnxruntime": ort.__version__, "onnxruntime-ep-webgpu": version(webgpu.__name__)}

_OPSET = 21
_RMS_NORM_OPSET = 23
"""Only where it is needed: under it, more ops have no WebGPU kernel."""
_IR_VERSION = 11
_MIN_RUNS = 20
_MIN_SECONDS = 0.02
_TYPES = {DType.F32: onnx.TensorProto.FLOAT, DType.F16: onnx.TensorProto.FLOAT16}
_CAPITALISED = "add sub mul div pow neg abs sqrt reciprocal exp log sin cos erf tanh sigmoid relu"
_ONE_TO_ONE = {
    **{name: name.capitalize() for name in f"{_CAPITALISED} softplus mish gelu concat".split()},
    "scale": "Mul",
    "maximum": "Max",
    "minimum": "Min",
    "clamp": "Clip",
    "hardswish": "HardSwish",
    "matmul": "MatMul",
}


class _Model:
    """All arithmetic is in the case's dtype, as in a model that was exported in it."""

    def __init__(self, graph: Graph, dtype: DType) -> None:
        self._dtype = dtype
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        if any(item.dtype is not dtype for item in (*graph.inputs, *graph.outputs)):
            raise NotComparableError("no translation of pinned dtypes")
        names = {item.node: f"in{i}" for i, item in enumerate(graph.inputs)}
        self.inputs = list(names.values())
        for node in graph.nodes():
            if node.constant is not None:
                names[node] = self._constant(np.array(node.constant, dtype.numpy))
            elif node.op:
                names[node] = self._translate(node, [names[o] for o in node.operands])
        self.outputs = [names[output.node] for output in graph.outputs]
        inputs, outputs = (
            [helper.make_tensor_value_info(names[i.node], _TYPES[dtype], i.node.shape) for i in end]
            for end in (graph.inputs, graph.outputs)
        )
        has_rms_norm = any(node.op_name == "rms_norm" for node in graph.nodes())
        self.proto = helper.make_model(
            helper.make_graph(self._nodes, "case", inputs, outputs, self._constants),
            opset_imports=[helper.make_opsetid("", _RMS_NORM_OPSET if has_rms_norm else _OPSET)],
            ir_version=_IR_VERSION,
        )

    def _translate(self, node: Node, operands: list[str]) -> str:
        name, attrs, x = node.op_name, node.attrs, operands[0]
        tensors = [n for n, o in zip(operands, node.operands, strict=True) if o.constant is None]
        match name:
            case _ if name in _ONE_TO_ONE:
                return self._add(_ONE_TO_ONE[name], *operands, **attrs)
            case "square":
                return self._add("Mul", x, x)
            case "rsqrt":
                return self._add("Reciprocal", self._add("Sqrt", x))
            case "silu":
                return self._add("Mul", x, self._add("Sigmoid", x))
            case "leaky_relu":
                return self._add("LeakyRelu", x, alpha=node.operands[1].constant)
            case "sum" | "mean" | "max" | "min":
                axes, keep = self._constant(np.array(attrs["axis"])), int(attrs["keepdims"])
                return self._add(f"Reduce{name.capitalize()}", x, axes, keepdims=keep)
            case "softmax" if len(attrs["axis"]) == 1:
                return self._add("Softmax", x, axis=attrs["axis"][0])
            case "log_softmax":  # Spelled out, since LogSoftmax would fall back to the CPU.
                axes = self._constant(np.array(attrs["axis"]))
                shifted = self._add("Sub", x, self._add("ReduceMax", x, axes))
                total = self._add("ReduceSum", self._add("Exp", shifted), axes)
                return self._add("Sub", shifted, self._add("Log", total))
            case "layer_norm" | "rms_norm" if len(tensors) == len(operands) - 1:
                kind = "LayerNormalization" if name == "layer_norm" else "RMSNormalization"
                return self._add(kind, *tensors, epsilon=node.operands[-1].constant)
            case "matvec":
                column = self._reshape(operands[1], (*node.operands[1].shape, 1))
                return self._reshape(self._add("MatMul", x, column), node.shape)
            case "linear" if len(node.shape) == 2:
                has_bias = node.operands[2].constant != 0
                return self._add("Gemm", *operands[: 2 + has_bias], transB=1)
            case "conv2d":
                down, across = attrs["windows"]
                return self._add(
                    "Conv",
                    *tensors,
                    strides=[down.stride, across.stride],
                    dilations=[down.dilation, across.dilation],
                    pads=[down.before, across.before, down.after, across.after],
                    group=attrs["groups"],
                )
            case "reshape":
                return self._reshape(x, node.shape)
            case "transpose":
                axes = list(range(len(node.shape)))
                axes[attrs["a"]], axes[attrs["b"]] = axes[attrs["b"]], axes[attrs["a"]]
                return self._add("Transpose", x, perm=axes)
            case "permute":
                return self._add("Transpose", x, perm=[a % len(node.shape) for a in attrs["axes"]])
            case "slice":
                return self._reshape(
                    self._slice(x, attrs["key"], node.operands[0].shape), node.shape
                )
            case "stack":
                shape = (*node.shape[: attrs["axis"]], 1, *node.shape[attrs["axis"] + 1 :])
                return self._add("Concat", *(self._reshape(o, shape) for o in operands), **attrs)
        raise NotComparableError(f"no translation of {name}")

    def _slice(self, x: str, key: Sequence[int | range | None], shape: tuple[int, ...]) -> str:
        picks = [range(p, p + 1) if isinstance(p, int) else p for p in key if p is not None]
        cut = [(p.start, p.stop, i, p.step) for i, p in enumerate(picks) if len(p) < shape[i]]
        return self._add("Slice", x, *map(self._constant, np.array(cut).T)) if cut else x

    def _reshape(self, x: str, shape: tuple[int, ...]) -> str:
        return self._add("Reshape", x, self._constant(np.array(shape, np.int64)))

    def _add(self, kind: str, *operands: str, **attrs: object) -> str:
        name = f"v{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, operands, [name], **attrs))
        return name

    def _constant(self, array: Array) -> str:
        self._constants.append(numpy_helper.from_array(array, f"c{len(self._constants)}"))
        return self._constants[-1].name


def enter(graph: Graph, inputs: Mapping[str, Array], dtype: DType) -> Entrant:
    model = _Model(graph, dtype)
    has_convolution = any(node.op_name == "conv2d" for node in graph.nodes())
    sessions, reasons = [], []
    for layout in ("NHWC", "NCHW") if has_convolution else ("NHWC",):
        try:
            sessions.append(_Session(model, graph, inputs, layout))
        except NotComparableError as error:
            reasons.append(error)
    if not sessions:
        raise reasons[0]
    return Entrant(sessions[0].outputs(), [session.seconds for session in sessions])


class _Session:
    def __init__(self, model: _Model, graph: Graph, inputs: Mapping[str, Array], layout: str):
        self._session = session = _open(model, layout)
        self._names = [output.name for output in graph.outputs]
        self._binding = binding = session.io_binding()
        self._seconds_a_run = float("inf")
        for name, array in zip(model.inputs, inputs.values(), strict=True):
            value = session.create_ortvalue_from_shape_and_type(array.shape, array.dtype, "webgpu")
            value.update_inplace(array)
            binding.bind_ortvalue_input(name, value)
        for name, output in zip(model.outputs, graph.outputs, strict=True):
            shape, dtype = output.node.shape, np.dtype(output.dtype.numpy)
            value = session.create_ortvalue_from_shape_and_type(shape, dtype, "webgpu")
            binding.bind_ortvalue_output(name, value)
        session.run_with_iobinding(binding)

    def outputs(self) -> dict[str, Array]:
        return dict(zip(self._names, self._binding.copy_outputs_to_cpu(), strict=True))

    def seconds(self, runs: int) -> float:
        """By the wall clock, since the provider gives no timestamps, less one idle round trip."""
        taken = max(runs, min(_MIN_RUNS, int(_MIN_SECONDS / self._seconds_a_run)))
        wait = _fence()
        wait()
        started = time.perf_counter()
        wait()
        round_trip = time.perf_counter() - started
        for _ in range(taken):
            self._session.run_with_iobinding(self._binding)
        wait()
        self._seconds_a_run = max(time.perf_counter() - started - 2 * round_trip, 1e-9) / taken
        return self._seconds_a_run * runs


@cache
def _fence() -> Callable[[], object]:
    """Sessions share one queue, so reading a tiny result back waits for all that came before."""
    x = Node((4,))
    graph = Graph((Input("x", x, DType.F32),), (Output("y", call("neg", x), DType.F32),), {})
    model = _Model(graph, DType.F32)
    session = _open(model, "NHWC")
    return lambda: session.run(None, {model.inputs[0]: np.ones(x.shape, np.float32)})


def _open(model: _Model, layout: str) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.log_severity_level = 3
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    # With any other cache mode, its times are erratic.
    chosen = {"storageBufferCacheMode": "simple", "preferredLayout": layout}
    options.add_provider_for_devices([_device()], chosen)
    session = ort.InferenceSession(model.proto.SerializeToString(), options)
    elsewhere = [
        node.op_type
        for part in session.get_provider_graph_assignment_info()
        if part.ep_name != webgpu.get_ep_name()
        for node in part.get_nodes()
    ]
    if elsewhere:
        raise NotComparableError(f"{', '.join(dict.fromkeys(elsewhere))} falls back to the CPU")
    return session


@cache
def _device() -> ort.OrtEpDevice:
    # Else the provider hides where it finds no display device, as in a container. It still takes
    # the best adapter that there is.
    os.environ.setdefault("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1")
    ort.register_execution_provider_library("webgpu", webgpu.get_library_path())
    for device in ort.get_ep_devices():
        if device.ep_name == webgpu.get_ep_name():
            return device
    raise NotComparableError("its WebGPU provider finds no adapter")
