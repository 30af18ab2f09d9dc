"""What `check` and `bench` find, while they run."""

from dataclasses import dataclass, field

from wgslfuse.bench.results.origin import Origin
from wgslfuse.bench.timing.sampling import Measurement
from wgslfuse.plan.outcome import Outcome
from wgslfuse.plan.plan import Plan
from wgslfuse.plan.target import Target
from wgslfuse.runtime.adapters import Adapter
from wgslfuse.runtime.cache_stats import CacheStats
from wgslfuse.runtime.timing import Clock


@dataclass
class PlanResult:
    dispatches: int
    bytes: int
    max_error: float
    rounding_error: float
    tuned_kernels: int
    tile_flops: int
    measured: Measurement | None = None
    kernels: list[tuple[str, Measurement]] = field(default_factory=list)
    """The file of each dispatch, in order, and its time alone. Dispatches may share a file."""


@dataclass
class ShaderResult(Outcome):
    """Of a hand-written shader."""

    figures: PlanResult | None = None
    plan: Plan | None = None


@dataclass
class CaseResult(Outcome):
    plans: dict[str, PlanResult] = field(default_factory=dict)
    """Under `fused` and `unfused`."""
    description: str = ""
    plan: Plan | None = None
    """The fused one."""
    shaders: dict[str, ShaderResult] = field(default_factory=dict, kw_only=True)
    warnings: list[str] = field(default_factory=list, kw_only=True)
    floor_bytes: int | None = field(default=None, kw_only=True)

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


@dataclass
class Results:
    adapter: Adapter
    target: Target
    cache: CacheStats
    cases: list[CaseResult]
    timer: Clock | None = None
    copy_gbps: float | None = None
    origin: Origin | None = None
    fingerprints: dict[str, str] = field(default_factory=dict)
