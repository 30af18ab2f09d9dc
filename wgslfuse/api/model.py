"""`Model`: a spec whose weights and state stay on the device."""

import threading
from collections.abc import Iterator, Mapping
from os import PathLike
from typing import Any

from numpy.typing import ArrayLike

from wgslfuse.api.placement import TuningChoice, choose_device, target_for, tuning_file
from wgslfuse.api.specs import check_tensors, load, split_inputs
from wgslfuse.compiler.pipeline import compile_graph
from wgslfuse.frontend.arguments import choose_dtype
from wgslfuse.frontend.checkpoints import WeightsChoice
from wgslfuse.frontend.host_arrays import parse_dtype
from wgslfuse.frontend.model_calls import CallBinder
from wgslfuse.frontend.weights import checkpoint_for, weights_from
from wgslfuse.frontend.yaml.spec import Spec
from wgslfuse.plan.limits import check_plan
from wgslfuse.plan.plan import Buffer
from wgslfuse.runtime.blocks import Block, create_block
from wgslfuse.runtime.device import Device, WgpuDevice
from wgslfuse.runtime.replay import Replay
from wgslfuse.runtime.transfers import read_array, write_array
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import InputError


class Model:
    """Loads a spec's weights once, and compiles each of its sizes but the test sizes.

    `spec` is a Spec or a path. `weights` replaces its `checkpoint`: a .safetensors file, a folder
    of them, or a mapping of names to arrays. The other arguments are as for `run`.
    """

    def __init__(
        self,
        spec: Spec | str | PathLike[str],
        weights: WeightsChoice | None = None,
        dtype: str | None = None,
        *,
        device: WgpuDevice | None = None,
        adapter: str | None = None,
        engine: str | None = None,
        tuning: TuningChoice = True,
    ) -> None:
        if not isinstance(spec, Spec | str | PathLike):
            raise InputError(f"expected a Spec or a path, not {type(spec).__name__}")
        self.spec = spec = spec if isinstance(spec, Spec) else load(spec)
        self.dtype = choose_dtype(spec, parse_dtype(dtype))
        cases = [spec.case(size, self.dtype) for size in spec.real_sizes]
        graphs = spec.real_graphs(self.dtype)
        self._binder = CallBinder(spec, cases, graphs)
        arrays = weights_from(checkpoint_for(spec, weights), graphs[0])

        self._device = home = choose_device(device, adapter, engine)
        target = target_for(home, tuning_file(tuning))
        plans = [compile_graph(*pair, target).plan for pair in zip(graphs, cases, strict=True)]
        check_plan(plans[0], home.adapter.target)
        lasting = {}
        for buffer in plans[0].with_role("weight", "state"):
            lasting[buffer.name] = block = create_block(home.gpu, buffer.name, buffer.bytes)
            if buffer.role == "weight":
                write_array(home.gpu, block.buffer, [0], arrays[buffer.name], buffer.dtype)
                home.gpu.drain()
        self._replays = [Replay(home, plan, lasting) for plan in plans]
        self._lock = threading.Lock()
        self._state = {b.name: (b, lasting[b.name]) for b in plans[0].with_role("state")}

    def __call__(
        self,
        inputs: Mapping[str, ArrayLike],
        *,
        dims: Mapping[str, int] | None = None,
        params: Mapping[str, float] | None = None,
    ) -> dict[str, Any]:
        """Its outputs by name: NumPy arrays, or Tensors if any input is one.

        Dims come from the arrays' shapes and from `dims`, and choose the size that runs.
        A call that is refused leaves the state as it was.
        """
        given, tensors = split_inputs(inputs)
        size, call = self._binder.bind(given, dims or {}, params or {}, on_device=tensors)
        check_tensors(call.graph, tensors, given)
        with self._lock:
            if tensors:
                return self._replays[size].launch(call.fields, call.inputs, tensors)
            return self._replays[size].run(call.fields, call.inputs)

    @property
    def state(self) -> Mapping[str, Array]:
        """By name. Each look-up gives a copy, after all the calls so far."""
        return _State(self._device, self._state)

    def reset(self) -> None:
        """Sets all state back to zeros."""
        with self._lock, self._device.gpu.commands() as encoder:
            for _, block in self._state.values():
                encoder.clear_buffer(block.buffer)

    def __repr__(self) -> str:
        return f"<Model {self.spec.name} in {self.dtype} on {self._device.adapter}>"


class _State(Mapping[str, Array]):
    def __init__(self, device: Device, tensors: Mapping[str, tuple[Buffer, Block]]) -> None:
        self._device = device
        self._tensors = tensors

    def __getitem__(self, name: str) -> Array:
        buffer, block = self._tensors[name]
        return read_array(self._device.gpu, block.buffer, 0, buffer.shape, buffer.dtype)

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)
