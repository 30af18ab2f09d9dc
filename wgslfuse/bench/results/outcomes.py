"""What `check` and `bench` find, and its JSON form."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any

from wgslfuse import __version__
from wgslfuse.bench.results.origin import Origin
from wgslfuse.bench.results.reading import FORMAT
from wgslfuse.bench.timing.sampling import Timing
from wgslfuse.plan.manifest import stored_plan
from wgslfuse.plan.outcome import Outcome
from wgslfuse.plan.plan import Plan
from wgslfuse.plan.target import WEB, Target
from wgslfuse.runtime.adapters import Adapter
from wgslfuse.runtime.pipelines import CacheStats
from wgslfuse.runtime.timing import Clock


@dataclass(frozen=True)
class Measurement:
    """Of a whole plan, or of one of its kernels."""

    bytes: int
    timing: Timing

    @property
    def gbps(self) -> float:
        return self.bytes / self.timing.median_us / 1e3

    def to_json(self) -> dict[str, Any]:
        return {
            "bytes": self.bytes,
            "median_us": self.timing.median_us,
            "spread": self.timing.spread,
            "blocks": len(self.timing.samples_us),
            "gbps": self.gbps,
            "samples_us": [float(f"{sample:.5g}") for sample in self.timing.samples_us],
        }


@dataclass
class PlanResult:
    dispatches: int
    bytes: int
    max_error: float
    tuned_kernels: int
    tile_flops: int
    measured: Measurement | None = None
    kernels: list[tuple[str, Measurement]] = field(default_factory=list)
    """The file of each dispatch, in order, and its time alone. Dispatches may share a file."""

    def to_json(self) -> dict[str, Any]:
        entry = {
            "dispatches": self.dispatches,
            "tuned_kernels": self.tuned_kernels,
            "bytes": self.bytes,
            "tile_flops": self.tile_flops,
            "max_error": self.max_error if math.isfinite(self.max_error) else None,
            **(self.measured.to_json() if self.measured else {}),
        }
        if self.kernels:
            entry["kernels"] = [{"file": file, **m.to_json()} for file, m in self.kernels]
        return entry


@dataclass
class ShaderResult(Outcome):
    """Of a hand-written shader."""

    figures: PlanResult | None = None
    plan: Plan | None = None

    def to_json(self) -> dict[str, Any]:
        return {**super().to_json(), **(self.figures.to_json() if self.figures else {})}


@dataclass
class CaseResult(Outcome):
    plans: dict[str, PlanResult] = field(default_factory=dict)
    """Under `fused` and `unfused`."""
    description: str = ""
    plan: Plan | None = None
    """The fused one."""
    shaders: dict[str, ShaderResult] = field(default_factory=dict, kw_only=True)

    @property
    def gated(self) -> "list[CaseResult | ShaderResult]":
        """What a saved run keeps the plan of."""
        return [self, *self.shaders.values()]

    @property
    def speedup(self) -> float | None:
        if self.status != "ok":
            return None
        fused, unfused = self.plans["fused"].measured, self.plans["unfused"].measured
        return unfused.timing.median_us / fused.timing.median_us if fused and unfused else None

    def to_json(self) -> dict[str, Any]:
        speedup = {"speedup": self.speedup} if self.speedup else {}
        plans = {name: plan.to_json() for name, plan in self.plans.items()}
        return {**super().to_json(), "description": self.description, **speedup, **plans}


@dataclass
class Results:
    adapter: Adapter
    target: Target
    cache: CacheStats
    cases: list[CaseResult]
    timer: Clock | None = None
    copy_gbps: float | None = None
    origin: Origin | None = None
    """With one, the document holds all that a later gate needs."""

    def to_json(self) -> dict[str, Any]:
        shaders: dict[str, str] = {}
        cases = [case.to_json() for case in self.cases]
        for entry, case in zip(cases, self.cases, strict=True):
            for part in case.gated:
                if self.origin and part.plan:
                    holder = entry["shaders"][part.shader] if part.shader else entry
                    holder["plan"] = stored_plan(part.plan, shaders)
        features = sorted(self.target.features)
        return {
            "format": FORMAT,
            "version": __version__,
            **({**self.origin.to_json(), "partial": False} if self.origin else {}),
            "adapter": self.adapter.to_json(),
            "target": self.target.name,
            **({"features": features} if features and self.target.name == WEB.name else {}),
            "f16_form": self.target.f16_form,
            **({"timer": self.timer, "copy_gbps": self.copy_gbps} if self.timer else {}),
            "cache": asdict(self.cache),
            "cases": cases,
            **({"shaders": shaders} if self.origin else {}),
        }
