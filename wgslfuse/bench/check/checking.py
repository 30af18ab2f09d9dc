"""Runs a case's plans once, and holds them to the reference."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from wgslfuse.bench.check.accuracy import Deviation, Reference
from wgslfuse.bench.check.data import generate_inputs
from wgslfuse.bench.check.footprint import reference_bytes, stored_bytes
from wgslfuse.bench.results.outcomes import CaseResult, PlanResult, ShaderResult
from wgslfuse.compiler.pipeline import compile_graph
from wgslfuse.compiler.program import Program
from wgslfuse.frontend.yaml.shaders import HandwrittenShader
from wgslfuse.frontend.yaml.spec import Spec
from wgslfuse.graph.graph import Graph
from wgslfuse.handwritten.features import check_features
from wgslfuse.handwritten.planning import plan_handwritten
from wgslfuse.plan.limits import check_plan
from wgslfuse.plan.plan import Case
from wgslfuse.plan.target import Target
from wgslfuse.runtime.device import Device
from wgslfuse.runtime.executor import run_plan
from wgslfuse.support.arrays import Array
from wgslfuse.support.host_memory import check_host_memory

_UNTRIED = "its case's generated plans did not pass"


@dataclass(frozen=True)
class Trial:
    """A case's two programs and its hand-written shaders, and the data that all run on."""

    case: Case
    graph: Graph
    target: Target
    programs: dict[str, Program]
    inputs: dict[str, Array]
    tolerance: float | None
    shaders: list[HandwrittenShader]

    @cached_property
    def unrounded_reference(self) -> Reference:
        """For a single kernel, which stores nothing but its outputs."""
        return Reference(self.graph, self.inputs, {}, self.case.dtype, self.tolerance)


def prepare(device: Device, target: Target, spec: Spec, case: Case) -> Trial:
    device.gpu.check_alive()
    graph = spec.graph(case)
    programs = {
        "fused": compile_graph(graph, case, target),
        "unfused": compile_graph(graph, case, target, fused=False),
    }
    for program in programs.values():
        check_plan(program.plan, device.adapter.target)
    buffers = max(sum(b.bytes for b in program.plan.buffers) for program in programs.values())
    # The buffers are freed before the reference is computed.
    work = max(buffers if device.adapter.uses_host_memory else 0, reference_bytes(graph))
    check_host_memory(stored_bytes([*graph.inputs, *graph.outputs]) + work, "checking it")
    shaders = [shader.at(graph, case.dims) for shader in spec.shaders]
    return Trial(case, graph, target, programs, generate_inputs(graph), spec.tolerance, shaders)


def blank_result(spec: Spec, case: Case) -> CaseResult:
    untried = {
        shader.name: ShaderResult(case, "skipped", _UNTRIED, shader=shader.name)
        for shader in spec.shaders
    }
    return CaseResult(case, description=spec.description, shaders=untried)


def check_case(device: Device, target: Target, spec: Spec, case: Case) -> CaseResult:
    result = blank_result(spec, case)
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
    else:
        result.shaders = {s.name: _check_shader(device, trial, s) for s in trial.shaders}


def _check_shader(device: Device, trial: Trial, shader: HandwrittenShader) -> ShaderResult:
    result = ShaderResult(trial.case, shader=shader.name)
    with result.catching():
        program = plan_handwritten(shader, trial.graph, trial.case, trial.target)
        check_features(program.plan.required_features, device.adapter.target)
        with program.blamed():
            device.pipelines.get(program.dispatch)
        outputs = run_plan(device, program.plan, trial.inputs, poison=True)
        deviations = trial.unrounded_reference.compare(outputs)
        worst = max(deviation.error for deviation in deviations)
        flops = trial.programs["fused"].tile_flops
        result.plan = program.plan
        result.figures = PlanResult(1, program.plan.bytes_moved, worst, 0, flops)
        if faults := [str(deviation) for deviation in deviations if deviation.is_wrong]:
            result.status, result.reason = "wrong", "; ".join(faults)
    return result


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
