"""A Graph on ONNX Runtime's WebGPU provider, in each form that may be its fastest."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from itertools import product
from pathlib import Path

import numpy as np
import onnxruntime as ort
import onnxruntime_ep_webgpu as webgpu
from peer import Entrant, NotComparableError
from peer_forms import weights_of, with_fused_attention
from peer_models import with_growing_caches
from peer_onnx_file import ModelFile, forms_of
from peer_onnx_model import Model

from wgslfuse.graph.graph import Graph, Input, Output
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.ops import call
from wgslfuse.plan.dtypes import DType
from wgslfuse.support.arrays import Array

VERSIONS = {"onnxruntime": ort.__version__, "onnxruntime-ep-webgpu": version(webgpu.__name__)}

_MIN_RUNS = 20
_MIN_SECONDS = 0.02
_RUNS_TO_CAPTURE = 3


def enter(
    graph: Graph, inputs: Mapping[str, Array], dtype: DType, file: Path | None = None
) -> Entrant:
    """`file` is the model that the Graph was imported from. It then runs in the Graph's place."""
    if graph.weights and graph.writes:
        graph, inputs = with_growing_caches(graph, inputs)
    entrants, reasons = [], []
    for form, model, layout in (
        forms_of(file, graph, dtype) if file else _forms(graph, inputs, dtype)
    ):
        for is_captured in (True, False):  # Some graphs cannot be captured.
            try:
                session = _Session(model, inputs, layout, is_captured)
            except Exception as error:  # Its errors have no common base.
                reasons.append(error)
                continue
            name = ", ".join([*form, *["captured"] * is_captured]) or Entrant.form
            entrants.append(Entrant(session.outputs(), [session.seconds], name))
            break
    if not entrants:
        raise reasons[-1]
    return replace(entrants[0], alternatives=entrants[1:])


def _forms(
    graph: Graph, inputs: Mapping[str, Array], dtype: DType
) -> Iterator[tuple[list[str], Model, str]]:
    """Each one's name in parts, its model, and its layout of images."""
    arrays = {item.node: inputs[item.name] for item in graph.inputs}
    weights = {node: arrays[node] for node in sorted(weights_of(graph), key=list(arrays).index)}
    ops = {node.op_name for node in graph.nodes()}
    graphs = [([], graph)]
    if fused := with_fused_attention(graph):
        graphs.append((["MultiHeadAttention"], fused))
    if "dequantize" in ops:  # At level 4 it may round the other operand to bytes.
        for level in (0, 4):
            yield [f"MatMulNBits at accuracy {level}"], Model(graph, dtype, weights, level), "NHWC"
        return
    constants = [(["constant weights"], weights)] if weights else []
    # These are other ops with constant weights. A model's are always constant.
    if not weights or (ops & {"linear", "matvec"} and not graph.weights):
        constants.append(([], {}))
    for (fusing, stated), (folding, held) in product(graphs, constants):
        model = Model(stated, dtype, held)
        for layout in ("NHWC", "NCHW") if "conv2d" in ops else ("NHWC",):
            yield [*fusing, *folding, *[layout] * ("conv2d" in ops)], model, layout


class _Session:
    def __init__(
        self, model: Model | ModelFile, inputs: Mapping[str, Array], layout: str, is_captured: bool
    ) -> None:
        self._session = session = _open(model, layout, is_captured)
        self._names = [output.name for output in model.outputs.values()]
        self._binding = binding = session.io_binding()
        self._seconds_a_run = float("inf")
        values = {}
        for name, item in model.inputs.items():
            array = inputs[item.name]
            value = values[name] = session.create_ortvalue_from_shape_and_type(
                array.shape, array.dtype, "webgpu"
            )
            value.update_inplace(array)
            binding.bind_ortvalue_input(name, value)
        for name, output in model.outputs.items():
            shape, dtype = output.node.shape, np.dtype(output.dtype.numpy)
            value = session.create_ortvalue_from_shape_and_type(shape, dtype, "webgpu")
            binding.bind_ortvalue_output(name, value)
        for present, past in model.in_place.items():
            binding.bind_ortvalue_output(present, values[past])
        for _ in range(_RUNS_TO_CAPTURE):
            session.run_with_iobinding(binding)

    def outputs(self) -> dict[str, Array]:
        return dict(zip(self._names, self._binding.copy_outputs_to_cpu(), strict=False))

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
    model = Model(graph, DType.F32, {})
    session = _open(model, "NHWC", is_captured=False)
    return lambda: session.run(None, dict.fromkeys(model.inputs, np.ones(x.shape, np.float32)))


def _open(model: Model | ModelFile, layout: str, is_captured: bool) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    # With any other cache mode, its times are erratic.
    chosen = {"storageBufferCacheMode": "simple", "preferredLayout": layout}
    chosen["enableGraphCapture"] = str(int(is_captured))
    options.add_provider_for_devices([_device()], chosen)
    session = ort.InferenceSession(model.serialized(), options)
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
