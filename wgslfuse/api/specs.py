"""Loading and running specs."""

from collections.abc import Container, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from wgslfuse.api.placement import TuningChoice, choose_device, tuning_file
from wgslfuse.api.plans import plan_for, stand_in
from wgslfuse.frontend.arguments import bind_arguments
from wgslfuse.frontend.checkpoints import WeightsChoice
from wgslfuse.frontend.host_arrays import parse_dtype
from wgslfuse.frontend.weights import checkpoint_for, weights_from, with_weights
from wgslfuse.frontend.yaml.reader import load_spec
from wgslfuse.frontend.yaml.spec import Spec
from wgslfuse.graph.graph import Graph
from wgslfuse.plan.quantization import scales_name
from wgslfuse.runtime.device import WgpuDevice
from wgslfuse.runtime.launcher import Launcher
from wgslfuse.runtime.tensor import Tensor, parts_of, upload
from wgslfuse.support.errors import InputError


def load(path: str | PathLike[str]) -> Spec:
    """Reads and validates a spec. Raises `SpecError`, with the file, line and column."""
    return load_spec(Path(path))


def run(
    spec: Spec,
    inputs: Mapping[str, ArrayLike],
    dtype: str | None = None,
    fuse: bool = True,
    params: Mapping[str, float] | None = None,
    *,
    dims: Mapping[str, int] | None = None,
    weights: WeightsChoice | None = None,
    device: WgpuDevice | None = None,
    adapter: str | None = None,
    engine: str | None = None,
    tuning: TuningChoice = True,
) -> dict[str, Any]:
    """Runs `spec`, and gives its outputs by name: NumPy arrays, or Tensors if any input is one.

    State is among the inputs, or else starts as zeros, and a copy comes back among the outputs.
    Dims come from the arrays' shapes, then from `dims`, then from the spec's first size.
    `params` replace the spec's defaults. `dtype` is how tensors are stored: "f32" unless the spec
    lacks it. With `fuse=False`, each op is a kernel of its own.
    `weights` are as for `Model`, which loads them once where this does so at every call.

    `device` is a wgpu device of your own; `adapter` is part of an adapter's name or back end;
    `engine` is "wgpu" or "dawn".
    `tuning` is a tuning file, True for the one that `wgslfuse tune` keeps, or False for none.
    """
    if not isinstance(spec, Spec):
        raise InputError(f"expected a Spec, not {type(spec).__name__}", hint="use wgslfuse.load")
    given, tensors = split_inputs(inputs)
    call = bind_arguments(spec, given, parse_dtype(dtype), dims or {}, params, on_device=tensors)
    check_tensors(call.graph, tensors, given)
    arrays = with_weights(call.inputs, weights_from(checkpoint_for(spec, weights), call.graph))
    home = choose_device(device, adapter, engine, tensors.values())
    plan = plan_for(spec, call.case, home, tuning_file(tuning), fuse).at(call.values)
    launcher = Launcher(home, plan)
    uploads = (b for b in plan.buffers if b.name in arrays)
    held = tensors | {b.name: upload(home, arrays[b.name], b.dtype) for b in uploads}
    state = [held.get(buffer.name) for buffer in plan.with_role("state")]
    results = launcher.launch([held[b.name] for b in plan.with_role("input", "weight")], state)
    named = zip(plan.results, results, strict=True)
    return {buffer.tensor: result if tensors else result.numpy() for buffer, result in named}


def split_inputs(inputs: Mapping[str, ArrayLike]) -> tuple[dict[str, ArrayLike], dict[str, Tensor]]:
    """All of them, with a stand-in for each that is on a device; and those, by buffer."""
    if not hasattr(inputs, "items"):
        raise InputError(f"`inputs` maps names to arrays, and is no {type(inputs).__name__}")
    tensors = _by_buffer({name: v for name, v in inputs.items() if isinstance(v, Tensor)})
    blanks = {name: stand_in(tensor.shape, tensor.dtype) for name, tensor in tensors.items()}
    return {**inputs, **blanks}, tensors


def check_tensors(graph: Graph, tensors: Mapping[str, Tensor], given: Container[str]) -> None:
    for item in (item for item in graph.inputs if item.name in tensors):
        is_whole = item.quantized and scales_name(item.name) not in given
        if (found := tensors[item.name].dtype) != item.dtype or is_whole:
            raise InputError(
                f"{item.role} '{item.name}' is {found} on the device, "
                f"and must be {item.quantized or item.dtype}",
                hint="pass dtype=, or convert it with wgslfuse.to_device",
            )


def _by_buffer(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {
        buffer: part
        for name, tensor in tensors.items()
        for buffer, part in zip((name, scales_name(name)), parts_of(tensor), strict=False)
    }
