"""Runs a case's plans once, and holds them to the reference."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from wgslfuse.bench.check.accuracy import Deviation, Reference
from wgslfuse.bench.check.data import generate_inputs, weights_for
from wgslfuse.bench.check.footprint import reference_bytes, stored_bytes
from wgslfuse.bench.check.models import check_model
from wgslfuse.bench.check.stepwise import Stepwise
from wgslfuse.bench.results.outcomes import CaseResult, PlanResult, ShaderResult
from wgslfuse.compiler.pipeline import compile_graph
from wgslfuse.compiler.program import Program
from wgslfuse.frontend.weights import StoredWeights, with_weights
from wgslfuse.frontend.yaml.shaders import HandwrittenShader
from wgslfuse.frontend.yaml.spec import Spec
from wgslfuse.graph.graph import Graph
from wgslfuse.graph.reference import Use, evaluate_op_by_op
from wgslfuse.handwritten.features import check_features
from wgslfuse.handwritten.planning import plan_handwritten
from wgslfuse.plan.limits import check_plan
from wgslfuse.plan.plan import Case, Plan
from wgslfuse.plan.target import Target
from wgslfuse.runtime.device import Device
from wgslfuse.runtime.executor import Memory, run_in, run_plan
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import LimitError
from wgslfuse.support.host_memory import check_host_memory

Judge = Callable[[Plan, Memory, int | None], list[Deviation]]
"""Runs a plan in that memory. It may be told the one kernel that is in doubt."""

_UNTRIED = "its case's generated plans did not pass"
_UNFUSED_SCORES = "as the op `attention`, it stores no scores in either plan"
_REMEDIES = {
    False: "`temporaries` can keep values in f32 between kernels",
    True: "an operand that is pinned to f32 keeps a product off subgroup matrices",
}
"""For rounding, by whether it is of an operand."""


@dataclass(frozen=True)
class Trial:
    """A case's two programs and its hand-written shaders, and the data that all run on."""

    case: Case
    graph: Graph
    target: Target
    programs: dict[str, Program]
    given: dict[str, Array]
    """Its inputs and its state."""
    weights: StoredWeights
    tolerance: float | None
    shaders: list[HandwrittenShader]

    @property
    def inputs(self) -> Mapping[str, Array]:
        return with_weights(self.given, self.weights)

    @cached_property
    def end_to_end(self) -> dict[str, Array]:
        """A model's results, from the steps and the weights as they are written."""
        assert self.graph.as_written
        inputs = with_weights(self.given, self.weights.declared)
        return evaluate_op_by_op(self.graph.as_written, inputs)

    @cached_property
    def unrounded_reference(self) -> Reference:
        """With no rounding between kernels."""
        return Reference(self.graph, self.inputs, {}, self.case.dtype, self.tolerance)


def prepare(
    device: Device,
    target: Target,
    spec: Spec,
    case: Case,
    given: Mapping[str, Array] | None = None,
) -> Trial:
    """The inputs that are not `given` are seeded."""
    device.gpu.check_alive()
    graph = spec.graph(case)
    programs = {"fused": compile_graph(graph, case, target)}
    check_plan(programs["fused"].plan, device.adapter.target)
    try:
        programs["unfused"] = compile_graph(graph, case, target, fused=False)
        check_plan(programs["unfused"].plan, device.adapter.target)
    except LimitError as error:
        is_spelled_out = any(programs["fused"].fusion.inside.values())
        hint = _UNFUSED_SCORES if is_spelled_out else error.hint
        raise LimitError(f"in the unfused plan, {error.message}", hint=hint) from None
    check_host_memory(_host_bytes(device, graph, programs.values()), "checking it")
    shaders, weights = spec.shaders_at(graph, case.dims), weights_for(spec, case, graph)
    inputs = generate_inputs(graph, given=given)
    return Trial(case, graph, target, programs, inputs, weights, spec.tolerance, shaders)


def _host_bytes(device: Device, graph: Graph, programs: Iterable[Program]) -> int:
    """A model's references are small, and each asks for itself."""
    buffers = max(sum(b.bytes for b in program.plan.buffers) for program in programs)
    # The buffers are freed before the reference is computed.
    reference = 0 if graph.as_written else reference_bytes(graph)
    work = max(buffers if device.adapter.uses_host_memory else 0, reference)
    given = (item for item in graph.inputs if item.role != "weight")
    return work + stored_bytes(given) + 2 * stored_bytes(graph.results)


def blank_result(spec: Spec, case: Case) -> CaseResult:
    names = spec.shader_names(case)
    untried = {name: ShaderResult(case, "skipped", _UNTRIED, shader=name) for name in names}
    return CaseResult(case, description=spec.description, shaders=untried)


def check_case(
    device: Device,
    target: Target,
    spec: Spec,
    case: Case,
    given: Mapping[str, Array] | None = None,
) -> CaseResult:
    result = blank_result(spec, case)
    with result.catching():
        check_trial(device, prepare(device, target, spec, case, given), result)
    return result


def check_trial(device: Device, trial: Trial, result: CaseResult) -> None:
    result.plan, faults = trial.programs["fused"].plan, []
    result.floor_bytes = trial.programs["fused"].floor_bytes
    for name, program in trial.programs.items():
        deviations, drift = _check_plan(device, trial, program)
        result.plans[name] = PlanResult(
            dispatches=len(program.plan.dispatches),
            bytes=program.plan.bytes_moved,
            max_error=_worst(deviations),
            rounding_error=_worst_gross(drift),
            tuned_kernels=program.tuned_kernels,
            tile_flops=program.tile_flops,
        )
        if wrong := faults_of(name, deviations):
            faults += wrong
        elif warning := _warning(name, program, deviations, drift):
            result.warnings.append(warning)
    if not trial.graph.as_written:
        result.warnings += trial.unrounded_reference.range_warnings()
    if faults:
        result.status, result.reason = "wrong", "; ".join(faults)
    else:
        result.shaders = {s.name: _check_shader(device, trial, s) for s in trial.shaders}


def faults_of(plan: str, deviations: Sequence[Deviation]) -> list[str]:
    """The unfused plan is there to be compared with, so only its code can be at fault."""
    wrong = [d for d in deviations if d.is_wrong and not (d.storage_fault and plan == "unfused")]
    return [f"{plan}: {deviation}" for deviation in wrong]


def _check_plan(
    device: Device, trial: Trial, program: Program
) -> tuple[list[Deviation], list[Deviation]]:
    """Against a reference that rounds where the plan does, and against one that does not."""
    if trial.graph.as_written:
        return check_model(device, program, trial.inputs, trial.end_to_end, trial.tolerance)
    outputs = run_plan(device, program.plan, trial.inputs, poison=True)
    if not program.fusion.rounding:
        deviations = trial.unrounded_reference.compare(outputs)
        return deviations, deviations
    deviations = reference_for(program, trial.inputs, trial.tolerance).compare(outputs)
    return deviations, trial.unrounded_reference.measure(outputs)


def _warning(
    plan: str, program: Program, deviations: Sequence[Deviation], drift: Sequence[Deviation]
) -> str | None:
    """For a plan whose code is right."""
    if excused := next((deviation for deviation in deviations if deviation.is_wrong), None):
        return f"{plan}: {excused}"
    if not (moved := next((d for d in drift if d.gross_error > d.tolerance), None)):
        return None
    if moved.is_wrong:
        remedies = (_REMEDIES[isinstance(rounded, Use)] for rounded in program.fusion.rounding)
        cause = ", and ".join(dict.fromkeys(remedies)) or _REMEDIES[False]
    elif plan == "fused":
        cause = "the spec magnifies f32's own rounding"
    else:
        return None  # It is true of any plan, so once is enough.
    figures = f"rounding_error {moved.gross_error:.2g}, above {moved.tolerance:g}"
    return f"{plan}: '{moved.output}' has {figures}: {cause}"


def _worst(deviations: Sequence[Deviation]) -> float:
    return max(deviation.error for deviation in deviations)


def _worst_gross(deviations: Sequence[Deviation]) -> float:
    return max((deviation.gross_error for deviation in deviations), default=0)


def _check_shader(device: Device, trial: Trial, shader: HandwrittenShader) -> ShaderResult:
    result = ShaderResult(trial.case, shader=shader.name)
    with result.catching():
        program = plan_handwritten(shader, trial.graph, trial.case, trial.target)
        check_features(program.plan.required_features, device.adapter.target)
        program.compile(device.pipelines)
        outputs = run_plan(device, program.plan, trial.inputs, poison=True)
        deviations = trial.unrounded_reference.compare(outputs)
        errors = _worst(deviations), _worst_gross(deviations)
        flops = trial.programs["fused"].tile_flops
        result.plan = plan = program.plan
        result.figures = PlanResult(len(plan.dispatches), plan.bytes_moved, *errors, 0, flops)
        if faults := [str(deviation) for deviation in deviations if deviation.is_wrong]:
            result.status, result.reason = "wrong", "; ".join(faults)
    return result


def check_program(
    device: Device, program: Program, inputs: Mapping[str, Array], tolerance: float | None = None
) -> list[Deviation]:
    outputs = run_plan(device, program.plan, inputs, poison=True)
    return reference_for(program, inputs, tolerance).compare(outputs)


def judge_for(device: Device, trial: Trial, program: Program) -> Judge:
    """For the plans that differ from `program`'s only in their kernels' settings."""
    if trial.graph.as_written:
        return partial(Stepwise(program, trial.inputs, trial.tolerance).run, device)
    reference = reference_for(program, trial.inputs, trial.tolerance)
    return lambda plan, memory, _: reference.compare(run_in(device, plan, memory, poison=True))


def reference_for(
    program: Program, inputs: Mapping[str, Array], tolerance: float | None = None
) -> Reference:
    fusion = program.fusion
    return Reference(fusion.graph, inputs, fusion.rounding, program.plan.case.dtype, tolerance)
