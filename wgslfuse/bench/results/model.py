"""The results document: what `bench --json`, `bench --save` and `check --json` give."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal

from msgspec import UNSET, Meta, UnsetType, field

from wgslfuse.plan.manifest import CaseDType, SavedPlan, SizeLabel, SpecName, TargetName
from wgslfuse.plan.outcome import Status, name_of
from wgslfuse.plan.plan import Case
from wgslfuse.runtime.cache_stats import CacheStats
from wgslfuse.runtime.engines import DEFAULT_ENGINE, ENGINES
from wgslfuse.support.models import Amount, Count, Positive, PositiveCount, Record, about, requires

FORMAT = 1

_Reason = Annotated[str | None, about("Why the status is not ok.")]
_MaxError = Annotated[
    Amount | UnsetType | None, about("Against the reference; null if it is not finite.")
]
_RoundingError = Annotated[
    Amount | UnsetType | None,
    about(
        "Against a reference with no rounding of temporaries or operands; null if it is not finite."
    ),
]
_NEEDS_A_REASON = requires("status", ["skipped", "wrong", "error"], "reason")


class Times(Record, frozen=True, kw_only=True):
    """Of what was not timed, only `bytes` is written, and `median_us` reads as 0."""

    bytes: Annotated[PositiveCount, about("What one run reads and writes.")]
    median_us: Annotated[Positive, about("The time of one run, in microseconds.")] = 0
    spread: Annotated[Amount | None, about("The relative spread between blocks.")] = None
    blocks: Annotated[Count | None, about("How many blocks of runs were timed.")] = None
    gbps: Annotated[Amount | None, about("The bytes over the time.")] = None
    samples_us: Annotated[tuple[Amount, ...], about("The time of one run, from each block.")] = ()


class KernelTimes(Times, frozen=True):
    """One dispatch, timed alone."""

    file: str


class Figures(Times, frozen=True, kw_only=True):
    """Of one plan. It has times only if it was right, and only from `bench`."""

    dispatches: Annotated[Count, about("The kernels in one run.")]
    tuned_kernels: Annotated[Count | None, about("How many of them have tuned settings.")] = None
    tile_flops: Annotated[
        Count | None, about("The multiplications and additions of tiled matmuls and convolutions.")
    ] = None
    max_error: _MaxError
    rounding_error: _RoundingError = UNSET
    kernels: Annotated[
        tuple[KernelTimes, ...], about("With --kernels, one for each dispatch, in order.")
    ] = ()


class ShaderEntry(Figures, frozen=True, kw_only=True):
    """A hand-written shader. It has figures only if it ran, and times only if it is ok."""

    bytes: Annotated[PositiveCount, about("What one run reads and writes.")] = 0
    dispatches: Count = 0
    max_error: _MaxError = UNSET
    status: Status
    reason: _Reason = None
    plan: SavedPlan | None = None


class CaseEntry(Record, frozen=True):
    """One spec at one size and one dtype."""

    spec: SpecName
    size: SizeLabel
    dtype: CaseDType
    status: Status
    reason: _Reason = None
    failed_shaders: Annotated[
        tuple[str, ...],
        about("The shaders that gave the case its status, where its generated plans were right."),
    ] = ()
    warnings: Annotated[
        tuple[str, ...], about("Where a plan's code is right, and its storage costs accuracy.")
    ] = ()
    description: Annotated[str | None, about("The spec's.")] = None
    speedup: Annotated[Amount | None, about("The unfused time over the fused.")] = None
    floor_bytes: Annotated[
        PositiveCount | None, about("The least that it could move: each input and output once.")
    ] = None
    fused: Figures | None = None
    unfused: Figures | None = None
    plan: Annotated[SavedPlan | None, about("The fused plan.")] = None
    shaders: Annotated[
        dict[str, Annotated[ShaderEntry, _NEEDS_A_REASON]], about("Hand-written ones, by name.")
    ] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if (self.status == "ok" or self.failed_shaders) and not (self.fused and self.unfused):
            raise ValueError("A case whose plans were right needs `fused` and `unfused`")

    @property
    def case(self) -> Case:
        return Case(self.spec, self.size, self.dtype)


class Verdict(StrEnum):
    """What the gate found."""

    UNCHANGED = "unchanged"
    NO_SLOWER = "no slower"
    FASTER = "faster"
    REGRESSION = "regression"
    INCONCLUSIVE = "inconclusive"
    WRONG = "wrong"
    ERROR = "error"
    NEW = "new"
    REMOVED = "removed"
    RESHAPED = "reshaped"
    SKIPPED = "skipped"
    NEWLY_SKIPPED = "newly skipped"
    NO_BASELINE = "no baseline"
    NOT_SELECTED = "not selected"


class FindingEntry(Record, frozen=True, kw_only=True):
    """Of one plan against its baseline."""

    verdict: Verdict
    fails: Annotated[bool, about("Whether it fails the gate.")]
    reason: str | None
    ratio: Annotated[Amount | UnsetType | None, about("The median of `ratios`.")] = UNSET
    ratios: Annotated[
        tuple[Amount, ...] | None, about("The new time over the old, from each process.")
    ] = None


class GatedCase(FindingEntry, frozen=True):
    """The finding for a case's fused plan."""

    spec: SpecName
    size: SizeLabel
    dtype: CaseDType
    shaders: Annotated[dict[str, FindingEntry], about("Hand-written ones, by name.")] = field(
        default_factory=dict
    )


class GateEntry(Record, frozen=True, kw_only=True):
    baseline: Annotated[str | None, about("The saved run's file.")] = None
    threshold: Annotated[
        Amount | None, about("The slowdown that is a regression, as a fraction.")
    ] = None
    exit_code: Count | None = None
    cases: tuple[GatedCase, ...]

    @property
    def findings(self) -> dict[str, FindingEntry]:
        """Of cases and of shaders, by their full names."""
        return {
            name_of(Case(entry.spec, entry.size, entry.dtype), shader): finding
            for entry in self.cases
            for shader, finding in {"": entry, **entry.shaders}.items()
        }


class AdapterEntry(Record, frozen=True):
    device: str
    backend: str
    type: str
    driver: str
    engine: Annotated[str, about("Absent means wgpu.", enum=list(ENGINES))] = DEFAULT_ENGINE


class Document(Record, frozen=True, kw_only=True):
    """The results of `bench`, or of `check`, which gives no times, origin or plans."""

    format: Annotated[PositiveCount, about("Refuse one that you do not know.", const=FORMAT)]
    version: Annotated[str | None, about("Of wgslfuse.")] = None
    date: Annotated[
        Annotated[datetime, Meta(tz=True)] | None, about("When the run began, in UTC.")
    ] = None
    commit: Annotated[
        str | UnsetType | None, about("The working folder's git commit, or null.")
    ] = UNSET
    dirty: Annotated[bool | None, about("Whether tracked files differed from that commit.")] = None
    shard: Annotated[str | None, about("I/N.", pattern="^[0-9]+/[0-9]+$")] = None
    partial: Annotated[bool | None, about("Whether the run was cut short.")] = None
    adapter: AdapterEntry
    target: TargetName | None = None
    features: Annotated[
        tuple[str, ...], about("Those that a web run opted into with --feature, if any.")
    ] = ()
    f16_form: Annotated[
        str | None, about("How kernels load and store f16.", enum=["shader-f16", "packed"])
    ] = None
    timer: Literal["timestamp", "wall"] | None = None
    copy_gbps: Annotated[
        Positive | None,
        about("The rate of a WGSL copy in this run, counting bytes read and written."),
    ] = None
    cache: CacheStats
    cases: tuple[
        Annotated[CaseEntry, _NEEDS_A_REASON, requires("status", ["ok"], "fused", "unfused")], ...
    ]
    shaders: Annotated[
        dict[str, str] | None,
        about("The WGSL of the plans, by key. Code that differs only in comments is stored once."),
    ] = None
    fingerprints: Annotated[
        dict[str, str], about("A hash of each selected case, run or not, for --changed-from.")
    ] = field(default_factory=dict)
    gate: Annotated[GateEntry | None, about("With --against, the verdicts.")] = None
