"""What the gate finds."""

import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import asdict

from wgslfuse.bench.results.model import FindingEntry, GatedCase, GateEntry, Verdict
from wgslfuse.plan.outcome import name_of
from wgslfuse.plan.plan import Case

FAILED, REGRESSED = 1, 3
"""Exit codes."""

_COMPARED = {
    Verdict.UNCHANGED,
    Verdict.NO_SLOWER,
    Verdict.FASTER,
    Verdict.REGRESSION,
    Verdict.INCONCLUSIVE,
}


@dataclass
class Finding:
    case: Case
    verdict: Verdict
    reason: str = ""
    ratios: list[float] = field(default_factory=list)
    """The new time over the old, from each worker process."""
    shader: str = ""
    """The hand-written one that it is about, or none for the fused plan."""

    @property
    def name(self) -> str:
        return name_of(self.case, self.shader)

    @property
    def ratio(self) -> float | None:
        return statistics.median(self.ratios) if self.ratios else None


@dataclass(frozen=True)
class GateResult:
    baseline: Path
    threshold: float
    strict: bool
    findings: list[Finding]
    may_be_empty: bool
    """A shard of a small suite may hold no case, on either side."""

    @property
    def compared(self) -> int:
        return sum(finding.verdict in _COMPARED for finding in self.findings)

    @property
    def is_vacuous(self) -> bool:
        is_empty = all(finding.verdict is Verdict.NOT_SELECTED for finding in self.findings)
        return not self.compared and not (is_empty and self.may_be_empty)

    def exit_code_of(self, finding: Finding) -> int:
        if finding.verdict in (Verdict.WRONG, Verdict.ERROR):
            return FAILED
        is_doubted = self.strict and finding.verdict is Verdict.INCONCLUSIVE
        return REGRESSED if is_doubted or finding.verdict is Verdict.REGRESSION else 0

    @property
    def exit_code(self) -> int:
        codes = set(map(self.exit_code_of, self.findings))
        return FAILED if FAILED in codes or self.is_vacuous else max(codes, default=0)

    def to_entry(self) -> GateEntry:
        shaders: dict[str, dict[str, FindingEntry]] = defaultdict(dict)
        for finding in self.findings:
            if finding.shader:
                shaders[str(finding.case)][finding.shader] = self._entry(finding)
        cases = tuple(
            GatedCase(
                f.case.spec, f.case.size, f.case.dtype, shaders[f.name], **asdict(self._entry(f))
            )
            for f in self.findings
            if not f.shader
        )
        return GateEntry(
            baseline=str(self.baseline),
            threshold=self.threshold,
            exit_code=self.exit_code,
            cases=cases,
        )

    def _entry(self, finding: Finding) -> FindingEntry:
        return FindingEntry(
            verdict=finding.verdict,
            fails=bool(self.exit_code_of(finding)),
            reason=finding.reason or None,
            ratio=finding.ratio,
            ratios=tuple(finding.ratios),
        )
