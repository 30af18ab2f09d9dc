"""Runs a case's plans once, and holds them to the reference."""

from collections.abc import Mapping
from dataclasses import dataclass

from wgslfuse.bench.accuracy import Deviation, Reference
from wgslfuse.bench.data import generate_inputs
from wgslfuse.bench.results import CaseResult, PlanResult
from wgslfuse.compiler.program import Program, compile_graph
from wgslfuse.core.arrays import Array
from wgslfuse.core.limits import check_plan
from wgslfuse.core.plan import Case
from wgslfuse.core.target import Target
from wgslfuse.frontend.spec import Spec
from wgslfuse.runtime.device import Device
from wgslfuse.runtime.executor import check_memory, run_plan


@dataclass(frozen=True)
class Trial:
    """A case's two programs, and the data that both run on."""

    programs: dict[str, Program]
    inputs: dict[str, Array]
    tolerance: float | None


def prepare(device: Device, target: Target, spec: Spec, case: Case) -> Trial:
    graph = spec.graph(case)
    programs = {
        "fused": compile_graph(graph, case, target),
        "unfused": compile_graph(graph, case, target, fused=False),
    }
    for program in programs.values():
        check_plan(program.plan, device.adapter.target)
        check_memory(device, sum(buffer.bytes for buffer in program.plan.buffers))
    return Trial(programs, generate_inputs(graph), spec.tolerance)


def check_case(device: Device, target: Target, spec: Spec, case: Case) -> CaseResult:
    result = CaseResult(case, description=spec.description)
    with result.catching():
        check_trial(device, prepare(device, target, spec, case), result)
    return result


def check_trial(device: Device, trial: Trial, result: CaseResult) -> None:
    result.plan, faults = trial.programs["fused"].plan, []
    for name, program in trial.programs.items():
        deviations = check_program(device, program, trial.inputs, trial.tolerance)
        worst = max(deviation.error for deviation in deviations)
        plan = program.plan
        result.plans[name] = PlanResult(
            len(plan.dispatches), plan.bytes_moved, worst, program.tuned_kernels, program.tile_flops
        )
        faults += [f"{name}: {deviation}" for deviation in deviations if deviation.is_wrong]
    if faults:
        result.status, result.reason = "wrong", "; ".join(faults)


def check_program(
    device: Device, program: Program, inputs: Mapping[str, Array], tolerance: float | None = None
) -> list[Deviation]:
    outputs = run_plan(device, program.plan, inputs, poison=True)
    return reference_for(program, inputs, tolerance).compare(outputs)


def reference_for(
    program: Program, inputs: Mapping[str, Array], tolerance: float | None = None
) -> Reference:
    fusion = program.fusion
    return Reference(fusion.graph, inputs, fusion.rounding, program.plan.case.dtype, tolerance)
