"""Times the plans of a case against each other, once they have been checked."""

from collections.abc import Mapping

from wgslfuse.bench.check.checking import blank_result, check_trial, prepare
from wgslfuse.bench.results.outcomes import CaseResult
from wgslfuse.bench.timing.rig import Loaded, Rig, rotation_copies
from wgslfuse.bench.timing.sampling import Measurement
from wgslfuse.frontend.yaml.spec import Spec
from wgslfuse.plan.plan import Case, Plan
from wgslfuse.plan.target import Target
from wgslfuse.runtime.executor import BoundPlan, allocate, write_inputs
from wgslfuse.support.arrays import Array
from wgslfuse.support.progress import tracked


def bench_case(
    rig: Rig, target: Target, spec: Spec, case: Case, *, each_kernel: bool = False
) -> CaseResult:
    result = blank_result(spec, case)
    with result.catching():
        trial = prepare(rig.device, target, spec, case)
        check_trial(rig.device, trial, result)
        if result.status != "ok":
            return result
        entries = list(result.plans.values())
        plans = [program.plan for program in trial.programs.values()]
        for shader in result.shaders.values():
            if shader.status == "ok" and shader.figures and shader.plan:
                entries.append(shader.figures)
                plans.append(shader.plan)
        with rig.load(plans, trial.inputs) as loaded:
            timings = rig.race(list(map(Loaded.bind, loaded, plans)))
        for entry, plan, timing in zip(entries, plans, timings, strict=True):
            entry.measured = Measurement(plan.bytes_moved, timing)
        for name, program in trial.programs.items() if each_kernel else ():
            result.plans[name].kernels = _each_kernel(rig, program.plan, trial.inputs)
    return result


def _each_kernel(
    rig: Rig, plan: Plan, inputs: Mapping[str, Array]
) -> list[tuple[str, Measurement]]:
    """Each dispatch alone, and equal ones once. In order, so each reads what it would."""
    device, buffers = rig.device, {buffer.name: buffer for buffer in plan.buffers}
    copies = max(
        rotation_copies([buffers[b.buffer] for b in dispatch.bindings], device.adapter)
        for dispatch in plan.dispatches
    )
    rotated = {b: min(copies, rotation_copies([b], device.adapter)) for b in plan.buffers}
    times: dict[tuple[str, int], Measurement] = {}
    with allocate(device, rotated) as memory:
        write_inputs(memory, inputs)
        for dispatch in tracked(plan.dispatches, "timing kernel"):
            alone = BoundPlan(device, [dispatch], memory, copies)
            for _ in range(copies):
                alone.run()
            if (work := (dispatch.file, dispatch.bytes_moved)) not in times:
                times[work] = Measurement(dispatch.bytes_moved, *rig.race([alone]))
    return [(d.file, times[d.file, d.bytes_moved]) for d in plan.dispatches]
