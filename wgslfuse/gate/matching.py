"""What can be said of a case and its baseline with no timing."""

from wgslfuse.bench.results.model import Verdict
from wgslfuse.bench.results.outcomes import CaseResult, ShaderResult
from wgslfuse.bench.results.reading import SavedCase
from wgslfuse.plan.limits import check_plan
from wgslfuse.plan.plan import GIVEN_ROLES, Buffer, Plan
from wgslfuse.plan.source import code_key
from wgslfuse.runtime.adapters import Adapter
from wgslfuse.support.errors import LimitError
from wgslfuse.symbolic.shapes import show_shape

MAX_MORE_BYTES = 0.05


def judge_untimed(
    result: CaseResult | ShaderResult, saved: SavedCase | None, adapter: Adapter
) -> tuple[Verdict, str] | None:
    """None if only a race can tell."""
    if result.status == "skipped" and saved and saved.status == "ok":
        return Verdict.NEWLY_SKIPPED, result.reason or ""
    if result.status != "ok":
        return Verdict(result.status), result.reason or ""
    if saved is None:
        return Verdict.NEW, ""
    if saved.status != "ok":
        return Verdict.NO_BASELINE, f"its status there is {saved.status}"
    if saved.plan is None:
        return Verdict.NO_BASELINE, "the baseline stores no plan for it"
    old, new = saved.plan, result.plan
    assert new is not None
    if difference := _reshaping(old, new):
        return Verdict.RESHAPED, difference
    if _work(old) == _work(new):
        return Verdict.UNCHANGED, ""
    try:
        check_plan(old, adapter.target)
    except LimitError as error:
        return Verdict.NO_BASELINE, f"its plan cannot run here: {error.message}"
    # A software adapter's times say little of what these cost on a GPU.
    if adapter.is_software and (growth := _growth(old, new)):
        return Verdict.REGRESSION, growth
    return None


def _work(plan: Plan) -> list[object]:
    """All that a device sees of a plan, so neither names nor comments."""
    buffers = {buffer.name: buffer for buffer in plan.buffers}
    used = list(dict.fromkeys(b.buffer for d in plan.dispatches for b in d.bindings))
    dispatches = [
        (
            code_key(dispatch.source),
            dispatch.entry_point,
            dispatch.workgroups,
            dict(dispatch.overrides),
            dispatch.slots,
            [(used.index(b.buffer), b.access, b.size) for b in dispatch.bindings],
        )
        for dispatch in plan.dispatches
    ]
    return [dispatches, [_contents(buffers[name]) for name in used]]


def _contents(buffer: Buffer) -> object:
    """A struct's members may steer a shader as much as its code does."""
    members = buffer.preset if buffer.members else b""
    return buffer.bytes, buffer.offset, members, buffer.zeroed, bool(buffer.copy_of)


def _reshaping(old: Plan, new: Plan) -> str | None:
    """Renaming or adding a tensor, or making a dim dynamic, leaves the case's job the same."""
    for name, was in old.case.dims.items():
        if (now := new.case.dims.get(name, was)) != was:
            return f"{name} was {was:,}, and is {now:,}"
    tensors = {b.name: b for b in new.buffers if b.role in (*GIVEN_ROLES, "output")}
    for buffer in old.buffers:
        if _describe(current := tensors.get(buffer.name, buffer)) != _describe(buffer):
            return f"'{buffer.name}' was {_describe(buffer)}, and is {_describe(current)}"
    return None


def _describe(buffer: Buffer) -> str:
    return f"the {buffer.role} {buffer.dtype}{show_shape(buffer.shape)}"


def _growth(old: Plan, new: Plan) -> str | None:
    if len(new.dispatches) > len(old.dispatches):
        return f"{len(new.dispatches)} dispatches, up from {len(old.dispatches)}"
    if new.bytes_moved > old.bytes_moved * (1 + MAX_MORE_BYTES):
        return f"moves {new.bytes_moved:,} bytes, up from {old.bytes_moved:,}"
    return None
