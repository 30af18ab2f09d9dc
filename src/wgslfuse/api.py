"""The Python API."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from numpy.typing import ArrayLike

from wgslfuse.compiler.program import compile_graph
from wgslfuse.core.arrays import Array
from wgslfuse.core.errors import InputError
from wgslfuse.core.tuning import find_tuning
from wgslfuse.frontend.arguments import bind_arguments
from wgslfuse.frontend.reader import load_spec
from wgslfuse.frontend.spec import Spec

__all__ = ["Spec", "load", "run"]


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
    adapter: str | None = None,
    tuning: str | PathLike[str] | bool = True,
) -> dict[str, Array]:
    """Runs `spec` on `inputs`, and gives its outputs by name.

    Dims come from the arrays' shapes, then from `dims`, then from the spec's first size.
    `params` replace the spec's defaults.
    `dtype` is how tensors are stored: "f32" unless the spec lacks it. With `fuse=False`, each op
    is a kernel of its own. `adapter` is part of an adapter's name or back end. `tuning` is a
    tuning file, True for the one that `wgslfuse tune` keeps by default, or False for none.
    """
    from wgslfuse.runtime.device import open_device
    from wgslfuse.runtime.executor import run_plan

    if not isinstance(spec, Spec):
        raise InputError(f"expected a Spec, not {type(spec).__name__}", hint="use wgslfuse.load")
    call = bind_arguments(spec, inputs, dtype, dims or {}, params)
    device = open_device(adapter)
    target = device.adapter.target
    if tuning is not False:
        target = device.adapter.tuned_target(find_tuning(None if tuning is True else tuning))
    program = compile_graph(call.graph, call.case, target, fused=fuse)
    return run_plan(device, program.plan.at(call.values), call.inputs)
