"""Checks a plan of a model: kernel by kernel, and then how far it drifts from end to end."""

import math
from collections.abc import Mapping
from dataclasses import replace

from wgslfuse.bench.check.accuracy import Deviation, default_tolerance
from wgslfuse.bench.check.error import max_error
from wgslfuse.bench.check.stepwise import Stepwise
from wgslfuse.compiler.program import Program
from wgslfuse.runtime.device import Device
from wgslfuse.runtime.executor import allocate, read_results, write_inputs
from wgslfuse.support.arrays import Array


def check_model(
    device: Device,
    program: Program,
    inputs: Mapping[str, Array],
    exact: Mapping[str, Array],
    tolerance: float | None,
) -> tuple[list[Deviation], list[Deviation]]:
    """For each kernel's stores; and for each float result, from `exact`, which nothing rounded."""
    plan, stepwise = program.plan, Stepwise(program, inputs, tolerance)
    with allocate(device, dict.fromkeys(plan.buffers, 1)) as memory:
        write_inputs(memory, inputs)
        deviations = stepwise.run(device, plan, memory)
        results = read_results(plan, memory)
    drift = []
    for result in (r for r in program.fusion.graph.results if not r.dtype.is_integer):
        own = default_tolerance(plan.case.dtype, result.dtype) if tolerance is None else tolerance
        error = max_error(results[result.name], exact[result.name], result.dtype)
        # The kernels' errors are independent, so they add up as a random walk does.
        drift.append(Deviation(result.name, error, own * math.sqrt(len(plan.dispatches))))
    moved = next((deviation for deviation in drift if deviation.is_wrong), None)
    if moved and stepwise.saturated and not any(deviation.is_wrong for deviation in deviations):
        deviations.append(replace(moved, storage_fault=stepwise.saturated))
    return deviations, drift
