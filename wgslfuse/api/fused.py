"""`@fuse`: a Python function, run as fused kernels."""

import functools
import inspect
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from types import MethodType
from typing import Any, overload

from wgslfuse.api.placement import TuningChoice, choose_device, target_for, tuning_file
from wgslfuse.compiler.pipeline import compile_graph
from wgslfuse.frontend.host_arrays import parse_case_dtype, stored
from wgslfuse.frontend.tracing.dynamic import DEFAULT_LARGEST, DynamicAxes, Marks
from wgslfuse.frontend.tracing.export import to_yaml
from wgslfuse.frontend.tracing.recorder import current_recorder
from wgslfuse.frontend.tracing.trace import Results, inline, trace
from wgslfuse.frontend.tracing.trees import Arguments
from wgslfuse.plan.arrays import DeviceArray
from wgslfuse.plan.plan import Buffer, Case, Plan
from wgslfuse.plan.quantization import SCALES_DTYPE
from wgslfuse.runtime.device import Device, WgpuDevice
from wgslfuse.runtime.launcher import Launcher
from wgslfuse.runtime.lru import Lru
from wgslfuse.runtime.tensor import Tensor, parts_of, upload
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import InputError

MAX_TRACES = 128

_POSITIONAL = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD


@dataclass(frozen=True)
class _Compiled:
    plan: Plan
    order: list[str]
    """Of the plan's inputs."""
    arguments: list[tuple[Buffer, int]]
    """Each input that a call gives, and the position of its array."""
    captured: dict[str, Tensor]
    results: Results
    launchers: Lru[Hashable, Launcher] = field(default_factory=lambda: Lru(MAX_TRACES))
    """By the values of the dynamic dims."""


class Fused:
    """A function under `wgslfuse.fuse`."""

    def __init__(
        self,
        function: Callable[..., object],
        dtype: str | None = None,
        device: WgpuDevice | None = None,
        adapter: str | None = None,
        tuning: TuningChoice = True,
        engine: str | None = None,
        dynamic: Marks | None = None,
        largest: int | Mapping[str, int] = DEFAULT_LARGEST,
    ) -> None:
        if not callable(function):
            raise InputError(
                f"expected a function, not {type(function).__name__}",
                hint='options go by keyword, as in @wgslfuse.fuse(dtype="f16")',
            )
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._name = getattr(function, "__name__", "traced")
        self.__signature__ = self._signature = _signature_of(function)
        self._is_positional = all(
            parameter.kind in _POSITIONAL for parameter in self._signature.parameters.values()
        )
        self._dtype = parse_case_dtype(dtype)
        self._dynamic = DynamicAxes.of(dynamic, largest, list(self._signature.parameters))
        self._choice = device, adapter, engine
        self._device: Device | None = None
        self._tuning = tuning
        self._compiled: Lru[Hashable, _Compiled] = Lru(MAX_TRACES)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        values = self._bind(args, kwargs)
        if recorder := current_recorder():
            return inline(recorder, self._invoke, values)
        arguments = Arguments(values, self._dynamic)
        arrays = arguments.arrays
        device = self._choose_device(arrays)
        key = device, arguments.key
        compiled, _ = self._compiled.get(key, lambda: self._compile(arguments, device))
        launcher, _ = compiled.launchers.get(
            tuple(arguments.dims.values()), lambda: _launcher(device, compiled.plan, arguments)
        )
        inputs = dict(compiled.captured)
        for buffer, position in compiled.arguments:
            inputs[buffer.name] = _on(device, arrays[position], buffer)
        outputs = launcher.launch(list(map(inputs.__getitem__, compiled.order)))
        if any(isinstance(array, Tensor) for array in arrays):
            return compiled.results.filled(outputs)
        return compiled.results.filled([output.numpy() for output in outputs])

    def to_yaml(self, /, *args: Any, **kwargs: Any) -> str:
        """The spec of a call with these arguments. It runs nothing, and opens no device."""
        traced = trace(
            self._invoke, Arguments(self._bind(args, kwargs), self._dynamic), self._dtype
        )
        summary = (inspect.getdoc(self._function) or "").partition("\n")[0]
        return to_yaml(traced, self._name, summary if hasattr(self._function, "__name__") else "")

    def cache_clear(self) -> None:
        """Forgets its traces, so that the next call runs the Python function again."""
        self._compiled.clear()

    def __get__(self, instance: object, _: type | None = None) -> Callable[..., Any]:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<fused function {self._name}>"

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        names = self._signature.parameters
        if self._is_positional and not kwargs and len(args) == len(names):
            return dict(zip(names, args, strict=True))
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self._name}(): {error}") from None
        bound.apply_defaults()
        return bound.arguments

    def _invoke(self, values: dict[str, Any]) -> object:
        bound = self._signature.bind_partial()
        bound.arguments.update(values)
        return self._function(*bound.args, **bound.kwargs)

    def _choose_device(self, arrays: list[Array | DeviceArray]) -> Device:
        if self._device and not self._device.gpu.is_lost:
            return self._device
        device = choose_device(*self._choice, arrays)
        if any(choice is not None for choice in self._choice):
            self._device = device
        return device

    def _compile(self, arguments: Arguments, device: Device) -> _Compiled:
        traced = trace(self._invoke, arguments, self._dtype)
        target = target_for(device, tuning_file(self._tuning))
        plan = compile_graph(traced.graph, Case(self._name, "traced", traced.dtype), target).plan
        inputs, count = plan.with_role("input"), len(arguments.arrays)
        sources = list(zip(inputs, traced.sources, strict=True))
        given = [(buffer, position) for buffer, position in sources if position < count]
        captured = {
            b.name: _on(device, traced.captured[i - count], b) for b, i in sources if i >= count
        }
        return _Compiled(plan, [buffer.name for buffer in inputs], given, captured, traced.results)


def _launcher(device: Device, plan: Plan, arguments: Arguments) -> Launcher:
    arguments.dynamic.fields_at(arguments.dims)  # Checks their ranges.
    return Launcher(device, plan.at(arguments.dims))


def _signature_of(function: Callable[..., object]) -> inspect.Signature:
    try:
        # A wrapper need not take the arguments of what it wraps.
        return inspect.signature(function, follow_wrapped=False)
    except ValueError:  # Some built-in functions do not tell theirs.
        return inspect.signature(lambda *args, **kwargs: None)


def _on(device: Device, array: Array | DeviceArray, buffer: Buffer) -> Tensor:
    if isinstance(array, Tensor):
        return parts_of(array)[-1 if buffer.dtype is SCALES_DTYPE else 0]
    assert not isinstance(array, DeviceArray)
    return upload(device, stored(f"'{buffer.name}'", array, buffer.dtype), buffer.dtype)


@overload
def fuse(
    function: Callable[..., object],
    /,
    *,
    dtype: str | None = None,
    device: WgpuDevice | None = None,
    adapter: str | None = None,
    engine: str | None = None,
    tuning: TuningChoice = True,
    dynamic: Marks | None = None,
    largest: int | Mapping[str, int] = DEFAULT_LARGEST,
) -> Fused: ...
@overload
def fuse(
    *,
    dtype: str | None = None,
    device: WgpuDevice | None = None,
    adapter: str | None = None,
    engine: str | None = None,
    tuning: TuningChoice = True,
    dynamic: Marks | None = None,
    largest: int | Mapping[str, int] = DEFAULT_LARGEST,
) -> Callable[[Callable[..., object]], Fused]: ...
def fuse(
    function: Callable[..., object] | None = None,
    /,
    *,
    dtype: str | None = None,
    device: WgpuDevice | None = None,
    adapter: str | None = None,
    engine: str | None = None,
    tuning: TuningChoice = True,
    dynamic: Marks | None = None,
    largest: int | Mapping[str, int] = DEFAULT_LARGEST,
) -> Fused | Callable[[Callable[..., object]], Fused]:
    """Makes a function over `wgslfuse.ops` and the operators run as fused kernels.

    It is traced once for each set of shapes, dtypes and scalar arguments. It gives NumPy arrays,
    or Tensors if any argument is one. With `dtype`, results and NumPy arguments are stored as
    that. `device`, `adapter`, `engine` and `tuning` are as for `run`.

    `dynamic` names axes that need no new trace, as in `{"x": {0: "batch"}}`. They may go up to
    `largest`: one number, or one for each name.
    """
    decorate = functools.partial(
        Fused,
        dtype=dtype,
        device=device,
        adapter=adapter,
        engine=engine,
        tuning=tuning,
        dynamic=dynamic,
        largest=largest,
    )
    return decorate if function is None else decorate(function)
