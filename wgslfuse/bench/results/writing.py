"""A run's results, as a document."""

import math

from msgspec.structs import asdict, replace

from wgslfuse.bench.results.model import (
    FORMAT,
    AdapterEntry,
    CaseEntry,
    Document,
    Figures,
    KernelTimes,
    ShaderEntry,
    Times,
)
from wgslfuse.bench.results.outcomes import CaseResult, PlanResult, Results, ShaderResult
from wgslfuse.bench.timing.sampling import Measurement
from wgslfuse.plan.manifest import SavedPlan, saved_plan
from wgslfuse.plan.target import WEB
from wgslfuse.support.version import __version__


def as_document(results: Results) -> Document:
    """With an origin, it holds all that a later gate needs."""
    target, origin = results.target, results.origin
    shaders: dict[str, str] = {}
    parts = (part for case in results.cases for part in case.gated)
    plans = {part.name: saved_plan(part.plan, shaders) for part in parts if origin and part.plan}
    document = Document(
        format=FORMAT,
        version=__version__,
        adapter=AdapterEntry(**results.adapter.to_json()),
        target=target.name,
        features=tuple(sorted(target.features)) if target.name == WEB.name else (),
        f16_form=target.f16_form,
        timer=results.timer,
        copy_gbps=results.copy_gbps,
        cache=results.cache,
        cases=tuple(_case(result, plans) for result in results.cases),
    )
    if not origin:
        return document
    return replace(
        document,
        date=origin.date,
        commit=origin.commit,
        dirty=origin.dirty,
        shard=str(origin.shard),
        partial=False,
        shaders=shaders,
        fingerprints=results.fingerprints,
    )


def _case(result: CaseResult, plans: dict[str, SavedPlan]) -> CaseEntry:
    figures = {name: _figures(plan) for name, plan in result.plans.items()}
    return CaseEntry(
        result.case.spec,
        result.case.size,
        result.case.dtype,
        *result.overall,
        failed_shaders=result.failed_shaders,
        warnings=tuple(result.warnings),
        description=result.description,
        speedup=result.speedup,
        floor_bytes=result.floor_bytes,
        fused=figures.get("fused"),
        unfused=figures.get("unfused"),
        plan=plans.get(result.name),
        shaders={name: _shader(shader, plans) for name, shader in result.shaders.items()},
    )


def _shader(result: ShaderResult, plans: dict[str, SavedPlan]) -> ShaderEntry:
    figures = asdict(_figures(result.figures)) if result.figures else {}
    return ShaderEntry(
        status=result.status, reason=result.reason or None, plan=plans.get(result.name), **figures
    )


def _figures(result: PlanResult) -> Figures:
    return Figures(
        **asdict(_times(result.measured) if result.measured else Times(bytes=result.bytes)),
        dispatches=result.dispatches,
        tuned_kernels=result.tuned_kernels,
        tile_flops=result.tile_flops,
        max_error=_if_finite(result.max_error),
        rounding_error=_if_finite(result.rounding_error),
        kernels=tuple(KernelTimes(file, **asdict(_times(alone))) for file, alone in result.kernels),
    )


def _if_finite(error: float) -> float | None:
    return error if math.isfinite(error) else None


def _times(measured: Measurement) -> Times:
    timing = measured.timing
    return Times(
        bytes=measured.bytes,
        median_us=timing.median_us,
        spread=timing.spread,
        blocks=len(timing.samples_us),
        gbps=measured.gbps,
        samples_us=tuple(float(f"{sample:.5g}") for sample in timing.samples_us),
    )
